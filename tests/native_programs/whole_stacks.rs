//! Stacks are whole, and the same as another unwinder's.

use std::collections::BTreeSet;

use stackbeat_format::read::{Frame, Sample, Trace};
use stackbeat_format::{Clock, Outcome, ThreadState};
use support::{Folder, weight_of};

/// None of them is built with frame pointers.
const DISTRO_PROGRAMS: [&str; 8] = [
    "/usr/bin/python3 $TESTS/workloads/busy.py 40",
    "/usr/bin/sqlite3 < $TESTS/workloads/busy.sql",
    "/usr/bin/xz -2 -T2 --block-size=1M -c < /usr/lib/$(uname -m)-linux-gnu/libc.so.6",
    "/usr/bin/perl -e 'my %h; $h{$_ % 5000} .= sprintf q(%x), $_ for 1..1500000; sort values %h'",
    "/usr/bin/gawk 'BEGIN { for (i = 0; i < 350000; i++) { s = i; gsub(/[1-5]/, 0, s) } }'",
    "/usr/bin/openssl dgst -sha512 <(head -c 150M /dev/zero)",
    // It tests the Mersenne prime of 2,203 bits.
    "/usr/bin/openssl prime -hex 7$(printf 'F%.0s' {1..550})",
    "/usr/bin/bash -c 'f() { (( $1 )) && f $(( $1 - 1 )); }; for i in {1..4000}; do f 20; done; true'",
];

#[test]
fn distro_programs_have_whole_stacks() {
    let copied = DISTRO_PROGRAMS[..3].iter().map(|&program| ("copy", program));
    for (unwind, program) in
        DISTRO_PROGRAMS.map(|program| ("auto", program)).into_iter().chain(copied)
    {
        let folder = Folder::new();
        folder.run(&format!(
            "stackbeat record --precise --rate 2000 --unwind {unwind} -- {program} >/dev/null"
        ));
        let trace = folder.trace("stackbeat.sbt");
        let folded = folder.folded("stackbeat.sbt");
        // A sample can be in the entry point itself.
        let roots = ["_start;", "_start ", "clone3;", "__libc_start_main;"];
        let cut = weight_of(&folded, "[truncated]") / weight_of(&folded, "");
        let rooted =
            folded.iter().filter(|line| roots.iter().any(|root| line.contains(root))).cloned();
        let sampled = weight_of(&folded, "") - weight_of(&folded, "[unsampled]");
        let rooted = weight_of(&rooted.collect::<Vec<_>>(), "") / sampled;
        println!("{unwind} {program}: {} samples, {cut} cut, {rooted} rooted", trace.samples.len());
        assert!(
            trace.samples.len() >= 40 && cut <= 0.01 && rooted >= 0.99,
            "{unwind} {program}: {folded:#?}"
        );
    }
}

/// Runs a command with `second_opinion.c` preloaded, and compares the two stacks of each sample.
fn compare_with_libgcc(folder: &Folder, command: &str) -> Trace {
    folder.build("cc -shared -fPIC $TESTS/native_programs/programs/second_opinion.c -lstackbeat -o opinion.so");
    folder.run(&format!("LD_PRELOAD=./opinion.so {command} >/dev/null"));
    let trace = folder.trace("both.sbt");
    // A file that is known by two paths is two modules with one build id, and has one mapping.
    let bias = |module: u64| {
        let build_id = |module| &trace.modules[&module].build_id;
        let same_file = trace.mappings.iter().filter(|it| build_id(it.module) == build_id(module));
        same_file.max_by_key(|it| it.module == module).expect("a module has no mapping").bias
    };
    let address = |frame: &Frame| match *frame {
        Frame::Native { module: Some(module), address, .. } => address + bias(module),
        Frame::Native { address, .. } | Frame::Foreign { id: address, .. } => address,
        other => panic!("{other:?}"),
    };
    let mut compared = 0;
    // A wall signal that comes very late stands for time that was not seen, and has no stack.
    let is_seen =
        |sample: &&Sample| sample.clock == Clock::Cpu || sample.state != ThreadState::Unknown;
    let samples = Vec::from_iter(trace.samples.iter().filter(is_seen));
    for sample in &samples {
        let [ours, theirs] = trace.stacks(sample) else { panic!("{command}: {sample:?}") };
        let addresses =
            [ours, theirs].map(|stack| Vec::from_iter(trace.frames_of(stack).map(address)));
        // libgcc stops at the first frame with no CFI, where we go on. It faults where the CFI is
        // wrong, as in OpenSSL's `bn_gather5`.
        if matches!(theirs.outcome, Outcome::Truncated | Outcome::Faulted) {
            assert!(addresses[0].starts_with(&addresses[1]), "{command}: {addresses:x?}");
        } else {
            assert_eq!(addresses[0], addresses[1], "{command}: {:x?}", trace.mappings);
            assert_eq!(ours.outcome, Outcome::Complete, "{command}");
            compared += 1;
        }
    }
    let total = samples.len();
    assert!(compared >= 100 && compared * 100 >= total * 99, "{command}: {compared} of {total}");
    trace
}

#[test]
fn frames_match_libgcc_address_by_address() {
    for program in DISTRO_PROGRAMS {
        compare_with_libgcc(&Folder::new(), program);
    }
}

#[test]
fn frames_of_copies_match_libgcc_too() {
    for program in &DISTRO_PROGRAMS[..3] {
        compare_with_libgcc(&Folder::new(), &format!("COPIES=1 {program}"));
    }
}

#[test]
fn odd_frames_match_libgcc_and_lead_to_main() {
    let folder = Folder::new();
    folder.run(
        r#"cc -fno-builtin -fno-omit-frame-pointer "$TESTS/native_programs/programs/odd_frames.c" -o odd_frames"#
    );
    compare_with_libgcc(&folder, "./odd_frames");
    folder.run("stackbeat record --clock wall --wall timers --rate 5000 -- ./odd_frames");
    let folded = folder.folded("stackbeat.sbt");
    for path in [
        "main;through_the_plt;labs@plt",
        "main;in_the_vdso;clock_gettime;",
        "main;frame_in_rbx;clobber_rbx",
        "main;frame_by_expression;clobber_rbx",
        "main;without_cfi;clobber_rbx",
        "main;calls_a_bare_leaf;bare_leaf",
        "main;in_a_late_library;",
        ";on_alarm;clobber_rbx",
    ] {
        assert!(weight_of(&folded, path) > 0.0, "no {path} in {folded:#?}");
    }
    assert_eq!(weight_of(&folded, "main;bare_leaf"), 0.0, "{folded:#?}");
    let in_handlers = folded.iter().filter(|line| line.contains(";on_alarm"));
    assert!(in_handlers.clone().all(|line| line.contains("main;in_a_handler;")), "{folded:#?}");
    assert!(weight_of(&folded, "[truncated]") < 0.01 * weight_of(&folded, ""), "{folded:#?}");
}

#[test]
fn frame_pointers_give_the_same_frames_until_code_that_has_none() {
    let folder = Folder::new();
    folder.run(r#"make -sC "$TESTS/workloads" OUT="$PWD" "$PWD/shares""#);
    let [auto, fp] = ["auto", "fp"].map(|unwind| {
        folder.run(&format!(
            "stackbeat record --precise --rate 1000 --unwind {unwind} -- ./shares 0.6"
        ));
        let trace = folder.trace("stackbeat.sbt");
        let is_ours = |frame: &Frame| {
            trace.modules[&frame.symbol_key().unwrap().0].path.ends_with(b"/shares")
        };
        let mut callers = BTreeSet::new();
        for stack in trace.samples.iter().map(|sample| &trace.stacks(sample)[0]) {
            let frames = Vec::from_iter(trace.frames_of(stack));
            // The workers' loop: `work`, then `share_N`, and then libc.
            if frames.len() > 2 && frames.iter().position(|frame| !is_ours(frame)) == Some(2) {
                callers.insert([1, 2].map(|depth| frames[depth].symbol_key().unwrap().1));
                let expected = if unwind == "fp" { Outcome::Truncated } else { Outcome::Complete };
                assert_eq!(stack.outcome, expected);
            }
        }
        callers
    });
    assert_eq!(auto.len(), 4);
    assert_eq!(auto, fp);
}
