//! Go has no `.eh_frame`, and changes stacks. Its own tables give whole stacks and names all the same.

use support::{FRONTS, Front, Host};

use crate::layered::MODES;

fn go_host(program: &str, build_flags: &str, linker_flags: &str) -> Host {
    let host = Host::empty();
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/go");
    let linking = format!("{linker_flags} -linkmode external -extldflags '{}'", host.embedding());
    host.folder.run(&format!(
        r#"cd $TESTS/native_programs/programs/{program}
        GOCACHE={cache} CGO_LDFLAGS=-Wl,--unresolved-symbols=ignore-in-object-files \
            go build -buildvcs=false {build_flags} -ldflags "{linking}" -o "$OLDPWD/host""#
    ));
    host
}

#[test]
fn go_with_cgo_runs_on_its_small_stacks() {
    go_host("cgo", "", "").survives("");
}

fn assert_whole_stacks(host: &Host) {
    for (front, (options, clock)) in FRONTS.into_iter().flat_map(|it| MODES.map(|m| (it, m))) {
        let run = host.run(front, options, "");
        let stacks = run.stacks(clock);
        let mut expected = vec![
            ("main.leaf", "main.callsLeaf;main.leaf"),
            ("spin_in_c", "main.callsC;"),
            (
                "runtime.ReadMemStats.func1",
                "main.readsStatistics;runtime.ReadMemStats;runtime.systemstack;",
            ),
        ];
        if (front, clock) == (Front::Record, "wall") {
            expected.push(("sleep_in_c", "main.sleepsInC;"));
        }
        for (function, callers) in expected {
            let is_whole = |stack: &str| {
                stack.starts_with(";runtime.goexit;")
                    && stack.contains(&format!(";main.main;{callers}"))
                    && stack.contains(&format!(";{function};"))
            };
            let (whole, all) = (stacks.matching(is_whole), stacks.under(function));
            assert!(
                whole > 0.02 && whole >= 0.95 * all,
                "{}: {function} in {stacks:#?}",
                run.title
            );
        }
    }
}

#[test]
fn stacks_go_through_leaves_the_system_stack_and_c() {
    assert_whole_stacks(&go_host("go_stacks", "", ""));
}

#[test]
fn a_position_independent_build_with_no_dwarf_has_the_same_stacks() {
    assert_whole_stacks(&go_host("go_stacks", "-buildmode=pie", "-w"));
}
