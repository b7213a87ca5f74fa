//! Real recordings of the programs in `programs/`, from `record` to the names.

use crate::diff::{NOTHING, assert_first};
use support::readers::{self, assert_agrees};
use support::{Folder, assert_holds};

const STAGES: &str = "gcc -O2 -g $ROOT/cli/tests/programs/stages.c -o stages";

/// The stacks of a folded report, without their weights.
fn stacks(folder: &Folder, arguments: &str) -> Vec<String> {
    folder.folded(arguments).iter().map(|line| line.rsplit_once(' ').unwrap().0.into()).collect()
}

#[track_caller]
fn assert_named(folder: &Folder, arguments: &str, build: &str) {
    let stacks = stacks(folder, arguments);
    for stage in ["main;decode", "main;filter", "main;encode"] {
        assert!(stacks.iter().any(|stack| stack.ends_with(stage)), "{build}: {stacks:#?}");
    }
}

#[test]
fn names_are_right_with_every_linker_and_load_address() {
    let folder = Folder::new();
    for linker in ["bfd", "gold", "lld"] {
        for layout in ["-pie", "-no-pie", "-pie -Wl,-z,max-page-size=16384"] {
            let build = format!("{STAGES} -Wl,--build-id -fuse-ld={linker} {layout}");
            folder.run(&format!("{build}; stackbeat record -o t.sbt -- ./stages 80 80 80"));
            assert_named(&folder, "t.sbt", &build);
            folder.run("mkdir -p debug; objcopy --only-keep-debug stages debug/stages; rm stages");
            assert_named(&folder, "t.sbt --symbols debug", &build);
        }
    }
}

#[test]
fn a_call_that_never_returns_gets_no_frame_of_its_neighbour() {
    let folder = Folder::new();
    folder.run(
        "cp $ROOT/cli/tests/programs/no_return.c .
         gcc -O1 -g -fno-toplevel-reorder -I$TESTS/workloads no_return.c -o no_return
         stackbeat record -o t.sbt -- ./no_return",
    );
    let trace = folder.trace("t.sbt");
    let program = trace.modules.values().find(|module| module.path.ends_with(b"/no_return"));
    let in_program = trace.frames.iter().filter_map(|frame| frame.symbol_key());
    let after_calls = in_program.filter(|key| key.0 == program.unwrap().id);
    let addresses =
        String::from_iter(after_calls.map(|(_, address)| format!(" {:x}", address + 1)));
    let naive = folder.run(&format!("addr2line -fie no_return {addresses}")).stdout;
    assert_holds(&naive, "phantom_inlined");
    assert_holds(&naive, "phantom_neighbour");

    let stacks = stacks(&folder, "t.sbt").join("\n");
    assert_holds(&stacks, "main;ends_in_call;spin_and_exit");
    assert!(!stacks.contains("phantom"), "{stacks}");
    let line = folder.run("grep -n '^ *ends_in_call();' no_return.c | cut -d: -f1").stdout;
    let callers = folder.run("stackbeat report t.sbt --function ends_in_call").stdout;
    assert_holds(&callers, &format!("no_return.c:{line}"));
}

#[test]
fn a_rebuilt_binary_gives_no_names_and_says_why() {
    for (id, cause) in [("sha1", "build id mismatch"), ("none", "has changed since the recording")]
    {
        let folder = Folder::new();
        let build = format!("{STAGES} -Wl,--build-id={id}");
        folder.run(&format!(
            "{build}; stackbeat record -o t.sbt -- ./stages 80 80 80
             mkdir kept; mv stages kept
             {build} -Ddecode=rebuilt_a -Dfilter=rebuilt_b -Dencode=rebuilt_c"
        ));
        let outcome = folder.run("stackbeat report t.sbt");
        assert_holds(&outcome.stdout, cause);
        assert_holds(&outcome.stdout, "stages+0x");
        assert!(!outcome.stdout.contains("rebuilt"), "{}", outcome.stdout);
        assert_named(&folder, "t.sbt --symbols kept", &build);
    }
}

#[test]
fn diff_ranks_a_planted_slowdown_first_and_finds_nothing_between_equal_runs() {
    let folder = Folder::new();
    folder.run(&format!(
        "{STAGES}
         stackbeat record -o first.sbt -- ./stages 1200 900 600
         stackbeat record -o second.sbt -- ./stages 1200 900 600
         stackbeat record -o slow.sbt -- ./stages 1200 1080 600"
    ));
    assert_holds(&folder.run("stackbeat diff first.sbt second.sbt").stdout, NOTHING);
    assert_first(
        &folder.run("stackbeat diff first.sbt slow.sbt").stdout,
        "all that it calls",
        "slower filter",
    );
}

#[test]
fn pprof_callgrind_and_perfetto_agree_on_a_recording() {
    let folder = Folder::new();
    folder.run(&format!("{STAGES}; stackbeat record -o t.sbt -- ./stages 100 300 100"));
    for read in [readers::pprof, readers::callgrind, readers::perfetto] {
        assert_agrees(&folder, &read(&folder), 0.0);
    }
}
