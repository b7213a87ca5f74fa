//! `stackbeat diff`, on samples drawn at random from known shares.

use std::collections::BTreeSet;

use stackbeat_format::Clock;

use support::synthetic::{MS, Recording};
use support::{Folder, assert_holds};

pub const NOTHING: &str = "No function changed beyond noise";
const ONLY_THE_RUN: &str = "The time moved with the run, and no function stands out";

/// A run that spends these milliseconds in these stacks, sampled at random once a millisecond.
fn sampled(seed: u64, times: &[(String, u64)]) -> Recording {
    let whole: u64 = times.iter().map(|(_, ms)| ms).sum();
    let mut recording = Recording::cpu();
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    for _ in 0..whole {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let mut at = (state >> 33) % whole;
        let found =
            times.iter().find(|(_, ms)| at.checked_sub(*ms).map(|rest| at = rest).is_none());
        recording.samples(1, &found.unwrap().0);
    }
    recording
}

/// One large function, a middling `parse`, and thirty small ones.
fn program(parse_percent: u64, machine_percent: u64) -> Vec<(String, u64)> {
    let large = [("main;hash".into(), 9000), ("main;parse".into(), 60 * parse_percent)];
    let times = large.into_iter().chain((0..30).map(|n| (format!("main;small{n}"), 200)));
    times.map(|(stack, ms)| (stack, ms * machine_percent / 100)).collect()
}

fn compare(before: &mut Recording, after: &mut Recording) -> String {
    let folder = before.saved();
    after.save(&folder, "after.sbt");
    folder.run("stackbeat diff t.sbt after.sbt").stdout
}

#[track_caller]
pub fn assert_first(report: &str, heading: &str, ending: &str) {
    let row = report.lines().skip_while(|line| !line.ends_with(heading)).nth(1).unwrap_or_default();
    let words = Vec::from_iter(row.split_whitespace()).join(" ");
    assert!(words.ends_with(ending), "expected {ending:?} first in:\n{report}");
}

#[test]
fn a_slowdown_of_a_fifth_ranks_first_and_alone() {
    for seed in 0..10 {
        let mut before = sampled(seed, &program(100, 100));
        let report = compare(&mut before, &mut sampled(seed + 100, &program(120, 100)));
        assert_first(&report, "own time", "slower parse");
        assert_holds(&report, "1 function slower, 0 faster");
    }
}

#[test]
fn chance_and_a_slower_machine_are_no_finding() {
    for (seed, machine_percent) in (0..20).zip([100, 130].into_iter().cycle()) {
        let mut before = sampled(seed, &program(100, 100));
        let report = compare(&mut before, &mut sampled(seed + 100, &program(100, machine_percent)));
        assert_holds(&report, if machine_percent > 100 { ONLY_THE_RUN } else { NOTHING });
        assert_eq!(report.contains("A busy machine"), machine_percent > 100, "{report}");
    }
}

#[test]
fn a_caller_that_calls_more_is_found_by_its_total() {
    let run = |ms| {
        let mut recording = Recording::cpu();
        recording.samples(ms, "main;load;copy").samples(5000, "main;save;copy");
        recording
    };
    assert_first(&compare(&mut run(6000), &mut run(5000)), "all that it calls", "faster load");
}

#[test]
fn a_change_in_one_stretch_is_doubtful_until_it_is_large() {
    let run = |ms| {
        let mut recording = Recording::cpu();
        recording.samples(300, "main;hash").samples(ms, "main;parse");
        recording
    };
    assert_holds(&compare(&mut run(200), &mut run(215)), NOTHING);
    let report = compare(&mut run(200), &mut run(240));
    assert_first(&report, "own time", "maybe slower parse");
    assert_holds(&report, "+8.0%. 1 function maybe slower.\n");
    assert_holds(&compare(&mut run(200), &mut run(500)), "1 function slower, 0 faster");
}

#[test]
fn a_change_in_the_function_that_is_most_of_the_run_is_found() {
    for (seed, rest_ms) in (0..12).zip([0, 4, 20, 150].into_iter().cycle()) {
        let run =
            |seed, ms| sampled(seed, &[("main;parse".into(), ms), ("main;render".into(), rest_ms)]);
        for (after_ms, verdict, headline) in [
            (1600, "slower", "1 function slower, 0 faster."),
            (400, "faster", "0 functions slower, 1 faster."),
        ] {
            let report = compare(&mut run(seed, 800), &mut run(seed + 100, after_ms));
            assert_first(&report, "own time", &format!("ms {verdict} parse"));
            assert_holds(&report, headline);
        }
    }
    let run = |ms| sampled(0, &[("main;parse".into(), ms)]);
    assert_holds(&compare(&mut run(800), &mut run(1000)), "+25.0%. 1 function maybe slower.");
}

#[test]
fn a_doubling_is_found_though_the_rest_moves_a_little_or_it_is_spread_over_callees() {
    let run = |seed, parse, rest| {
        sampled(seed, &[("main;parse".into(), parse), ("main;rest".into(), rest)])
    };
    let report = compare(&mut run(1, 8000, 400), &mut run(2, 16_000, 560));
    assert_first(&report, "own time", "ms slower parse");

    let run = |seed, ms| {
        let leaves = (0..200).map(|n| (format!("main;handle;leaf{n}"), ms));
        sampled(seed, &Vec::from_iter(leaves.chain([("main;rest".into(), 8)])))
    };
    let report = compare(&mut run(1, 4), &mut run(2, 8));
    assert_first(&report, "all that it calls", "ms slower handle");
    let report = compare(&mut run(1, 4), &mut run(2, 5));
    assert_holds(&report, ONLY_THE_RUN);
    assert_holds(&report, "with the run handle");
}

#[test]
fn the_headline_counts_what_the_tables_show() {
    for seed in 0..40 {
        let stacks = ["main;a", "main;a;b", "main;a;b;c", "main;d", "main;d;c", "main;e"];
        let run = |seed: u64| {
            let time = |at: u32| 100 << (seed.wrapping_mul(0x9e37_79b9) >> (2 * at) & 3);
            sampled(seed, &Vec::from_iter((0..).zip(stacks).map(|(at, it)| (it.into(), time(at)))))
        };
        let report = compare(&mut run(seed), &mut run(seed + 100));
        let rows = |verdict: &str| {
            let rows = report.lines().filter_map(|line| line.split_once(&format!("  {verdict}  ")));
            BTreeSet::from_iter(rows.map(|(_, name)| name.trim())).len()
        };
        let headline = report.lines().find(|line| line.starts_with("Whole run")).unwrap();
        match (rows("slower"), rows("faster")) {
            (0, 0) => assert!(!headline.contains("slower, "), "{report}"),
            (1, faster) => assert_holds(headline, &format!(" 1 function slower, {faster} faster.")),
            (slower, faster) => {
                assert_holds(headline, &format!(" {slower} functions slower, {faster} faster."))
            }
        }
        let is_all_noise = !["slower", "faster", "maybe slower", "maybe faster", "with the run"]
            .iter()
            .any(|it| rows(it) > 0);
        assert!(is_all_noise || !headline.contains(NOTHING), "{report}");
    }
}

/// Saves a folder of runs, in which `parse` takes these milliseconds.
fn save_runs(folder: &Folder, name: &str, parse_ms: &[u64]) {
    folder.run(&format!("mkdir {name}; echo notes >{name}/README"));
    for (at, &ms) in parse_ms.iter().enumerate() {
        let mut recording = Recording::cpu();
        recording.samples(3000, "main;hash").samples(ms, "main;parse");
        recording.save(folder, &format!("{name}/{at}.sbt"));
    }
}

#[test]
fn with_several_traces_their_spread_is_the_noise() {
    let folder = Folder::new();
    save_runs(&folder, "steady", &[990, 1000, 1010, 995, 1005]);
    save_runs(&folder, "steady-slower", &[1090, 1100, 1110, 1100]);
    save_runs(&folder, "jumpy", &[600, 1500, 900, 1300, 700]);
    save_runs(&folder, "jumpy-again", &[1600, 800, 1400, 1000, 1450]);
    let diff = |sides| folder.run(&format!("stackbeat diff {sides}")).stdout;

    let report = diff("steady steady-slower");
    assert_holds(
        &report,
        "Before: 4.000 s of CPU time in the mean of 5 traces, from 3.990 s to 4.010 s",
    );
    assert_first(&report, "own time", "1.000 s 1.100 s +100.0 ms +10.0% 50.0 ms slower parse");
    assert_holds(&diff("steady steady-slower/1.sbt"), "1 function slower");
    assert_holds(&diff("steady/1.sbt steady-slower/1.sbt"), NOTHING);

    assert_holds(&diff("jumpy/0.sbt jumpy-again/0.sbt"), "1 function slower");
    assert_holds(&diff("jumpy jumpy-again"), NOTHING);

    save_runs(&folder, "two", &[980, 1020]);
    assert_holds(&diff("two jumpy-again/0.sbt"), "1 function maybe slower");

    folder.refuses("mkdir none; stackbeat diff steady none", "none has no .sbt files");
    folder.refuses("stackbeat diff steady jumpy -o jumpy/1.sbt", "would replace the input");
    folder.refuses(
        "echo text >jumpy/bad.sbt; stackbeat diff steady jumpy",
        "jumpy/bad.sbt: the file is not",
    );
}

#[test]
fn builds_at_other_paths_match_by_name() {
    let mut after = Recording::cpu();
    (after.module.path, after.module.build_id) = (b"/new/demo2".into(), vec![1; 20]);
    after.samples(500, "main;hash").samples(100, "main;log");
    let report = compare(Recording::cpu().samples(500, "main;hash"), &mut after);
    assert_first(&report, "own time", "slower log");
    assert_holds(&report, "0 100.0 ms +100.0 ms new");
    assert_holds(&report, "within noise hash");
}

#[test]
fn one_heavy_sample_is_not_a_finding() {
    let mut after = Recording::cpu();
    after.samples(5000, "main;hash").weight_ns = 300 * MS;
    after.samples(1, "main;stalled");
    assert_holds(&compare(Recording::cpu().samples(5000, "main;hash"), &mut after), ONLY_THE_RUN);
}

#[test]
fn what_cannot_be_compared_is_refused() {
    let folder = Folder::new();
    Recording::cpu().save(&folder, "idle");
    Recording::cpu().samples(1, "main").save(&folder, "cpu");
    Recording::new(&[Clock::Wall]).samples(1, "main").save(&folder, "wall");
    folder.refuses("stackbeat diff cpu idle", "idle has no samples");
    folder.refuses("stackbeat diff cpu wall", "cannot compare CPU time with wall time");
}
