//! What `--from` and `--to` keep of wall time, and what the warnings then count.

use stackbeat_format::write::Entry;
use stackbeat_format::{Clock, Loss, Outcome, ThreadState};

use support::synthetic::{MS, Recording};
use support::{Folder, assert_holds, weight_of};

#[test]
fn a_wall_sample_counts_for_its_part_inside_the_range() {
    let mut recording = Recording::new(&[Clock::Wall]);
    recording.weight_ns = 50 * MS;
    for stack in ["first", "second", "third"] {
        recording.samples(1, stack).time_ns += 49 * MS;
    }
    let folder = recording.saved();
    for (range, expected) in [
        ("--from 0.01 --to 0.03", &["first 20000"][..]),
        ("--from 0.04 --to 0.08", &["first 10000", "second 30000"]),
        ("--to 0.05", &["first 50000"]),
        ("--from 0.1", &["third 50000"]),
        ("--from 0", &["first 50000", "second 50000", "third 50000"]),
    ] {
        assert_eq!(folder.folded(&format!("t.sbt {range}")), expected, "{range}");
    }
}

#[test]
fn time_in_two_states_that_was_logged_at_one_moment_does_not_overlap() {
    let mut recording = Recording::new(&[Clock::Wall]);
    recording.weight_ns = 10 * MS;
    for _ in 0..5 {
        recording.state = ThreadState::Runnable;
        recording.samples(1, "queue").time_ns -= MS;
        recording.state = ThreadState::Running;
        recording.samples(1, "spin").time_ns += 19 * MS;
    }
    let folder = recording.saved();
    assert_eq!(folder.folded("t.sbt --from 0.03 --to 0.04"), ["spin 10000"]);
    assert_eq!(folder.folded("t.sbt --from 0.04 --to 0.05"), ["queue 10000"]);
    assert_eq!(folder.folded("t.sbt --from 0.035 --to 0.05 --state runnable"), ["queue 10000"]);
    folder.refuses(
        "stackbeat report t.sbt --from 0.03 --to 0.04 --state runnable",
        "the range has none",
    );
}

#[test]
fn no_range_of_one_thread_holds_more_than_its_length() {
    let mut recording = Recording::new(&[Clock::Wall]);
    recording.weight_ns = 90 * MS;
    let folder = recording.samples(4, "early").saved();
    for range in ["--to 0.02", "--from 0.08 --to 0.1", "--from 0.34"] {
        assert_eq!(folder.folded(&format!("t.sbt {range}")), ["early 20000"], "{range}");
    }
}

#[test]
fn any_range_of_a_real_sleep_holds_its_own_length() {
    let folder = Folder::new();
    folder.run("stackbeat record --clock wall --rate 20 -o t.sbt -- sleep 2");
    for range in ["--from 1.003 --to 1.023", "--from 1.027 --to 1.047", "--from 1.211 --to 1.231"] {
        let stacks = folder.folded(&format!("t.sbt {range}"));
        assert!((weight_of(&stacks, "") - 20_000.0).abs() <= 2.0, "{range}: {stacks:#?}");
    }
}

#[test]
fn warnings_count_the_samples_that_are_shown() {
    let mut recording = Recording::new(&[Clock::Cpu, Clock::Wall]);
    recording.samples(10, "main").thread(2, 101, "cut").samples(1, "main").outcome =
        Outcome::Truncated;
    recording.samples(3, "hash").clock = Clock::Wall;
    recording.encoder.write(&Entry::Lost { time_ns: 0, kind: Loss::SlotMisses, count: 7 });
    let folder = recording.samples(6, "hash").saved();
    let report = |options| folder.run(&format!("stackbeat report t.sbt {options}")).stdout;
    assert_holds(&report(""), "3 of 14 samples (21.4%) did not reach");
    assert_holds(&report("--clock wall"), "6 of 6 samples (100.0%) did not reach");
    assert_holds(&report("--thread cut"), "3 of 4 samples (75.0%) did not reach");
    let whole = report("--thread main");
    assert!(!whole.contains("did not reach"), "{whole}");
    assert_holds(&whole, "7 stacks dropped because no slot was free, in the whole recording");
}
