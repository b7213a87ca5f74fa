//! A sample has the name that its thread had at that moment.

use support::{FRONTS, Host, assert_holds, weight_of};

use crate::layered::MODES;

#[test]
fn a_renamed_thread_has_its_time_under_each_name() {
    let host = Host::new("renames.c");
    for (front, (options, clock)) in FRONTS.into_iter().flat_map(|it| MODES.map(|m| (it, m))) {
        let run = host.run(front, options, "");
        let by_thread = host.folder.folded("trace.sbt --by-thread");
        for (word, name) in [("first", "first"), ("second", "second (2) "), ("third", "third")] {
            let function = format!("as_{word}");
            let chosen = host.folder.folded(&format!("trace.sbt --thread '{name}'"));
            let named = by_thread.iter().filter(|line| line.starts_with(&format!("{name};")));
            let weights = [&by_thread, &chosen, &named.cloned().collect()];
            let [all, chosen, named] = weights.map(|folded| weight_of(folded, &function));
            let is_right = all > 50_000.0 && chosen == all && named == all;
            assert!(is_right, "{}: {function} on the {clock} clock in {by_thread:#?}", run.title);
        }
        assert_holds(&host.folder.run("stackbeat report trace.sbt").stdout, "from 1 thread");
    }
}
