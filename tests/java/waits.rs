//! The wall clock in a JVM: every thread's waits, and the whitelist.

use std::collections::BTreeSet;

use stackbeat_format::Clock;
use support::Folder;
use support::namesakes::assert_listed;

use crate::compiled;
use crate::service::scenario;

/// The names of the threads that have wall samples.
fn wall_threads(folder: &Folder, trace: &str) -> BTreeSet<String> {
    let trace = folder.trace(trace);
    let samples = trace.samples.iter().filter(|sample| sample.clock == Clock::Wall);
    samples.map(|it| String::from_utf8_lossy(&trace.threads[&it.thread].name).into()).collect()
}

/// `start` begins to record into `all.sbt`.
fn assert_sees_both_pools_and_wakes_neither(serve: &str, start: &str) {
    let (folder, _) = scenario(&format!(
        "{serve}; tell pool early 300; {start}; tell pool late 100
        await 400 count_idle all.sbt
        expect 0 ask woken
        finish"
    ));
    let threads = wall_threads(&folder, "all.sbt");
    assert!(threads.contains("VM Thread"), "{threads:?}");
}

#[test]
fn the_agent_sees_every_threads_waits_and_wakes_none() {
    assert_sees_both_pools_and_wakes_neither("serve_with file=all.sbt,clock=wall", ":");
}

#[test]
fn an_attach_sees_every_threads_waits_and_wakes_none() {
    assert_sees_both_pools_and_wakes_neither("serve", "expect 0 load file=all.sbt,clock=both");
}

#[test]
fn the_api_sees_every_threads_waits_and_wakes_none() {
    assert_sees_both_pools_and_wakes_neither("serve", "tell startAll all.sbt 3");
}

#[test]
fn the_portable_tracer_names_more_waits_than_there_are_slots() {
    assert_sees_both_pools_and_wakes_neither("serve", "tell startAll all.sbt 9");
}

#[test]
fn under_the_agent_a_thread_can_leave_the_whitelist_and_come_back() {
    let (folder, _) = scenario(
        "serve_with file=all.sbt,clock=wall; tell pool worker 3; expect new ask session
        tell unlist worker-0; tell unlist worker-1; tell list worker-1
        tell flush; tell attach after.sbt
        await 2 count_idle after.sbt
        finish",
    );
    let threads = wall_threads(&folder, "after.sbt");
    let has = |name| threads.contains(name);
    assert_eq!(["worker-0", "worker-1", "worker-2"].map(has), [false, true, true], "{threads:?}");
}

#[test]
fn an_attach_can_sample_only_the_threads_that_were_listed_before_or_after_it() {
    let (folder, _) = scenario(
        "serve; tell pool worker 4; tell list worker-0; tell list worker-1; tell unlist worker-1
        expect 0 load file=some.sbt,clock=wall,wall_all_threads=false
        tell list worker-2; expect new ask session; tell flush; tell attach after.sbt
        await 2 count_idle after.sbt
        finish",
    );
    assert_eq!(Vec::from_iter(wall_threads(&folder, "after.sbt")), ["worker-0", "worker-2"]);
}

#[test]
fn the_whitelist_finds_a_thread_among_its_namesakes() {
    let folder = compiled("$TESTS/java/programs/Namesakes.java");
    assert_listed(&folder, "java -Xcheck:jni dev.stackbeat.Namesakes");
}
