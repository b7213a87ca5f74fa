//! Profiles so large that their trees are copied and weighed in the ways that save memory.

use std::collections::BTreeMap;

use support::assert_holds;
use support::synthetic::Recording;

/// About 600,000 nodes in 300 threads, and each stack's milliseconds by thread.
fn bushy() -> (Recording, BTreeMap<(u64, String), u64>) {
    let (mut recording, mut truth) = (Recording::cpu(), BTreeMap::new());
    let (mut state, mut frames) = (1_u64, Vec::new());
    let mut below = |limit: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) % limit
    };
    for _ in 0..70_000 {
        frames.truncate(below(frames.len() as u64 + 1) as usize);
        frames.extend(
            (0..below(20).max(frames.is_empty().into())).map(|_| format!("f{}", below(30))),
        );
        let (thread, stack) = (1 + below(300), frames.join(";"));
        recording.thread(thread, thread as u32, format!("t{thread}")).samples(1, &stack);
        // Some samples come out of order.
        recording.time_ns -= below(3) * 1_000_000;
        recording.time_ns += 1_000_000;
        *truth.entry((thread, stack)).or_default() += 1;
    }
    (recording, truth)
}

#[test]
fn every_stack_keeps_its_weight() {
    let (mut recording, truth) = bushy();
    let folder = recording.saved();
    let expected = |root: fn(u64) -> String| {
        let mut sums = BTreeMap::<String, u64>::new();
        truth.iter().for_each(|((thread, stack), ms)| {
            *sums.entry(root(*thread) + stack).or_default() += ms
        });
        let mut lines = Vec::from_iter(sums.iter().map(|(stack, ms)| format!("{stack} {ms}000")));
        lines.sort();
        lines
    };
    assert!(folder.folded("t.sbt") == expected(|_| String::new()));
    assert!(folder.folded("t.sbt --by-thread") == expected(|id| format!("t{id};")));
    assert!(
        folder.folded("t.sbt --thread-parts")
            == expected(|id| format!("t{id} (pid 100, tid {id});"))
    );

    let sum = |holds: fn(&str) -> bool| {
        truth.iter().filter(|it| holds(&it.0.1)).map(|it| *it.1).sum::<u64>() as f64
    };
    let own = sum(|stack| stack.rsplit(';').next() == Some("f7"));
    let total = sum(|stack| stack.split(';').any(|name| name == "f7"));
    let row = format!("{:.3} s {:.1}% {:.3} s f7 ", own / 1e3, total / 700.0, total / 1e3);
    assert_holds(&folder.run("stackbeat report t.sbt").stdout, &row);

    let terminal = "TERM=xterm script -qc 'stackbeat report t.sbt -o out' /dev/null";
    assert_holds(&folder.run(terminal).stdout, "Adding up [");
}
