//! The page, in Chromium and in Firefox. The scenarios are in `../readers/page/`, and each also fails on
//! any request. A browser is slow to start, so each test plays many.

use support::Folder;
use support::synthetic::{self, AWKWARD_SHOWN, Recording};

use crate::traces;

/// Makes `NAME.sbt` and `NAME.html` for each recording.
fn pages<const N: usize>(recordings: [(&str, Recording); N]) -> Folder {
    let folder = Folder::new();
    for (name, mut recording) in recordings {
        recording.save(&folder, &format!("{name}.sbt"));
        folder.run(&format!("stackbeat report {name}.sbt --format html -o {name}.html"));
    }
    folder
}

#[track_caller]
fn play(folder: &Folder, browser: &str, groups: &str) {
    folder.write("name", AWKWARD_SHOWN);
    let line = format!("NAME=$(<name) node $ROOT/cli/tests/readers/page/run.js {browser} {groups}");
    print!("{}", folder.run(&line).stdout);
}

fn play_graph_and_table(browser: &str) {
    let folder = pages([
        ("typical", synthetic::typical()),
        ("names", traces::long_names()),
        ("haystack", traces::haystack()),
        ("calls", traces::calls()),
    ]);
    for (name, [mut before, mut after]) in
        [("diff", traces::changed()), ("slower", traces::slower())]
    {
        before.save(&folder, "before.sbt");
        after.save(&folder, "after.sbt");
        folder.run(&format!("stackbeat diff before.sbt after.sbt --format html -o {name}.html"));
    }
    play(&folder, browser, "graph functions comparison");
}

fn play_timeline_and_address(browser: &str) {
    let folder = pages([
        ("typical", synthetic::typical()),
        ("annotated", synthetic::annotated()),
        ("awkward", synthetic::awkward()),
        ("processes", traces::two_processes()),
        ("both", traces::both_clocks()),
    ]);
    play(&folder, browser, "timeline address");
}

fn play_extremes(browser: &str) {
    let folder = pages([
        ("lossy", synthetic::lossy()),
        ("awkward", synthetic::awkward()),
        ("empty", Recording::cpu()),
        ("deep", traces::deepest_stack()),
        ("large", traces::hundred_thousand_stacks()),
    ]);
    play(&folder, browser, "extremes large");
}

#[test]
fn the_graph_and_the_table_work_in_chromium() {
    play_graph_and_table("chromium");
}

#[test]
fn the_graph_and_the_table_work_in_firefox() {
    play_graph_and_table("firefox");
}

#[test]
fn the_timeline_and_the_address_work_in_chromium() {
    play_timeline_and_address("chromium");
}

#[test]
fn the_timeline_and_the_address_work_in_firefox() {
    play_timeline_and_address("firefox");
}

#[test]
fn large_and_odd_profiles_work_in_chromium() {
    play_extremes("chromium");
}

#[test]
fn large_and_odd_profiles_work_in_firefox() {
    play_extremes("firefox");
}
