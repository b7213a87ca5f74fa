//! Labels, markers, thread states and changes of interval.

use serde_json::json;
use stackbeat_format::write::Entry;
use stackbeat_format::{Clock, Loss, ThreadState};

use support::readers;
use support::synthetic::{MS, Recording, annotated};
use support::{Folder, assert_holds};

#[test]
fn a_label_filter_needs_every_key_and_any_of_its_values() {
    let folder = annotated().saved();
    assert_eq!(folder.folded("t.sbt"), ["main;boot 10000", "main;draw 100000"]);
    for (filter, ms) in [
        ("--label screen=home", 70),
        ("--label 'screen=*'", 100),
        ("--label screen=home --label screen=cart", 100),
        ("--label 'screen=*' --label thread=vip", 30),
    ] {
        assert_eq!(folder.folded(&format!("t.sbt {filter}")), [format!("main;draw {ms}000")]);
    }
    folder.refuses(
        "stackbeat report t.sbt --label screen=hom",
        "the samples have 'screen=home', 'screen=cart'",
    );
    folder.refuses("stackbeat report t.sbt --label screen", "KEY=VALUE");
}

#[test]
fn grouping_by_label_keeps_all_the_time() {
    let folder = annotated().saved();
    assert_eq!(
        folder.folded("t.sbt --by-label screen --by-thread"),
        [
            "main;[no screen];main;boot 10000",
            "main;screen=cart;main;draw 30000",
            "main;screen=home;main;draw 70000"
        ]
    );
    let top = folder.run("stackbeat report t.sbt --by-label screen").stdout;
    assert_holds(&top, "110 samples from 1 thread");
    assert_holds(&top, "screen=home: 70.0 ms, 63.6% of all");
    assert_holds(&top, "[no screen]: 10.0 ms");
    folder.refuses("stackbeat report t.sbt --by-label scren", "no sample has the label scren");
}

#[test]
fn info_lists_labels_markers_changes_of_interval_and_statistics() {
    let mut recording = annotated();
    recording.encoder.write(&Entry::Interval { time_ns: 20 * MS, interval_ns: 4 * MS });
    recording.encoder.write(&Entry::Lost { time_ns: 0, kind: Loss::MapRereads, count: 3 });
    let folder = recording.marker("frame", 70, Some(80)).saved();
    let info = folder.json("stackbeat info t.sbt --json");
    let home =
        json!({"key": "screen", "value": "home", "samples": 70, "cpu_ns": 70 * MS, "wall_ns": 0});
    assert_eq!(info["labels"][0], home);
    let frames = json!({"name": "frame", "count": 2, "total_ns": 50 * MS, "longest_ns": 40 * MS});
    assert_eq!(info["markers"][0], frames);
    assert_eq!(info["interval_changes"], json!([{"time_ns": 20 * MS, "interval_ns": 4 * MS}]));
    assert_eq!(info["statistics"], json!({"map_rereads": 3}));
    let text = folder.run("stackbeat info t.sbt");
    for expected in ["Label screen:\n 70.0 ms CPU 0 wall home", "1 tap", "to 4.0 ms", "3 re-reads"]
    {
        assert_holds(&text.stdout, expected);
    }
    assert_eq!(text.stderr + &folder.run("stackbeat report t.sbt").stderr, "");
}

/// 202 is `futex` on x86_64 and `accept` on aarch64.
fn waiting(arch: &str) -> Folder {
    let mut recording = Recording::new(&[Clock::Cpu, Clock::Wall]);
    recording.samples(1, "main;spin").clock = Clock::Wall;
    recording.session.arch = arch.into();
    for (count, state, stack) in [
        (2, ThreadState::Running, "main;spin"),
        (5, ThreadState::Blocked { system_call: Some(202) }, "main;wait"),
        (2, ThreadState::Blocked { system_call: None }, "main;fault"),
        (1, ThreadState::Blocked { system_call: Some(9999) }, "main;wait"),
    ] {
        recording.state = state;
        recording.samples(count, stack);
    }
    recording.saved()
}

#[test]
fn wall_samples_are_shown_and_chosen_by_state() {
    let folder = waiting("x86_64");
    assert_eq!(
        folder.folded("t.sbt --clock wall"),
        ["main;fault 2000", "main;spin 2000", "main;wait 6000"]
    );
    assert_eq!(folder.folded("t.sbt --state running"), ["main;spin 2000"]);
    assert_eq!(folder.folded("t.sbt --state blocked"), ["main;fault 2000", "main;wait 6000"]);
    assert_holds(
        &folder.run("stackbeat report t.sbt --clock wall").stdout,
        "50.0% 5.0 ms blocked in futex\n 20.0% 2.0 ms running\n 20.0% 2.0 ms blocked\n 10.0% 1.0 ms blocked in system call 9999",
    );
    let waits = "stackbeat report t.sbt --clock wall --format pprof -o p; go tool pprof -top -tagfocus=system_call=futex p";
    assert_holds(&folder.run(waits).stdout, "accounting for 5ms");
    let heaviest = &waiting("aarch64").json("stackbeat info t.sbt --json")["states"][0];
    assert_eq!(*heaviest, json!({"state": "blocked", "system_call": "accept", "wall_ns": 5 * MS}));
}

#[test]
fn runnable_and_stopped_time_reach_filters_exports_and_the_page() {
    let mut recording = Recording::new(&[Clock::Wall]);
    for (count, state) in
        [(1, ThreadState::Running), (3, ThreadState::Runnable), (4, ThreadState::Stopped)]
    {
        recording.state = state;
        recording.samples(count, "main;spin");
    }
    let folder = recording.saved();
    for (state, ms) in [("running", 1), ("runnable", 3), ("stopped", 4)] {
        assert_eq!(
            folder.folded(&format!("t.sbt --state {state}")),
            [format!("main;spin {ms}000")]
        );
        let table = readers::pprof_prints(&folder, &format!("-top -tagfocus=state={state}"));
        assert_holds(&table, &format!("accounting for {ms}ms"));
    }
    let states = &folder.json("stackbeat info t.sbt --json")["states"];
    assert_eq!([&states[0]["state"], &states[1]["state"]], ["stopped", "runnable"]);
    let page = folder.run("stackbeat report t.sbt --format html -o p.html; cat p.html").stdout;
    assert_holds(&page, "By state: 4.0 ms stopped, 3.0 ms runnable, 1.0 ms running");
}

#[test]
fn pprof_has_labels_apart_from_its_own() {
    let folder = annotated().saved();
    for (tag, ms) in [("screen=home", 70), ("label.thread=vip", 30), ("thread=main", 110)] {
        let table = readers::pprof_prints(&folder, &format!("-top -tagfocus={tag}"));
        assert_holds(&table, &format!("accounting for {ms}ms"));
    }
}

#[test]
fn perfetto_has_markers_that_overlap_and_labels_as_slices() {
    let span = |track, name, start: u64, end: u64| json!({"thread": "main", "track": track, "name": name, "start": start * MS, "end": end * MS});
    assert_eq!(
        readers::perfetto_decodes(&annotated().saved())["slices"],
        json!([
            {"thread": "input", "track": "Markers", "name": "tap", "start": 5 * MS},
            span("Markers", "frame", 10, 50),
            span("Labels", "screen=home", 10, 79),
            span("Markers", "fetch", 40, 60),
            span("Labels", "screen=cart, thread=vip", 80, 109),
        ])
    );
}
