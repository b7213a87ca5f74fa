//! Checks a run of `tests/java/programs/Namesakes.java`, which HotSpot's and ART's tests share.

use std::collections::BTreeSet;

use stackbeat_format::Clock;

use crate::Folder;

/// The wall clock must have sampled just the threads that the program listed, and later all.
#[track_caller]
pub fn assert_listed(folder: &Folder, command: &str) {
    let sampled = |name| -> BTreeSet<u32> {
        let trace = folder.trace(name);
        let samples = trace.samples.iter().filter(|sample| sample.clock == Clock::Wall);
        samples.map(|sample| trace.threads[&sample.thread].tid).collect()
    };
    let printed = folder.run(command).stdout;
    let tids = |line: &str| line.split(' ').map(|tid| tid.parse().expect(&printed)).collect();
    let [listed, some]: [BTreeSet<u32>; 2] =
        Vec::from_iter(printed.lines().map(tids)).try_into().expect(&printed);
    assert_eq!(sampled("listed.sbt"), listed, "{command}");
    let all = sampled("all.sbt");
    assert!(all.is_superset(&(&listed | &some)), "{command}: {all:?} lacks some of {printed}");
}
