//! Generated code has the name that it had when it ran.

use std::collections::BTreeMap;

use stackbeat_format::read::Frame;
use stackbeat_format::{Loss, Outcome};
use support::{Folder, assert_holds};

use crate::profile::Profile;
use crate::{INSTRUMENT, RECORD, STACKBEAT_LIBRARY, compile_line, truth};

fn folder_with_jit() -> Folder {
    let flags = format!("-O2 -finstrument-functions {STACKBEAT_LIBRARY}");
    Folder::built_by(&compile_line("gcc", &format!("jit.c {flags} -o jit")))
}

/// Each distinct `CALLER>NAME` of the samples in generated code. Their stacks must be whole.
fn sampled(profile: &Profile) -> String {
    let mut pairs = BTreeMap::<String, u32>::new();
    for stack in profile.0.samples.iter().flat_map(|sample| profile.0.stacks(sample)) {
        let frames = Vec::from_iter(profile.0.frames_of(stack));
        if let [leaf @ (Frame::Foreign { .. } | Frame::Native { module: None, .. }), rest @ ..] =
            &frames[..]
        {
            assert_eq!(stack.outcome, Outcome::Complete);
            let pair = format!("{}>{}", profile.name_of(rest[0]), profile.name_of(leaf));
            *pairs.entry(pair).or_default() += 1;
        }
    }
    println!("{pairs:?}");
    Vec::from_iter(pairs.into_keys()).join(" ").replace("expects_", "")
}

/// Runs a program that leaves a map, and removes that.
fn run_with_map(folder: &Folder, line: &str) -> Profile {
    let pid = truth(&folder.run(&format!("{RECORD} {line}")), "pid");
    folder.run(&format!("rm -f /tmp/perf-{pid}.map /tmp/perf-{pid}.real"));
    Profile::read(folder, "trace.sbt")
}

#[test]
fn every_sample_of_a_jit_has_the_name_of_its_moment() {
    let folder = folder_with_jit();
    folder.run("EMBED=1 ./jit");
    let sampled_in = |file| sampled(&Profile::read(&folder, file));
    let expected = "early>early first>first moved>moved nothing> second>second";
    assert_eq!(sampled_in("trace.sbt"), expected);
    assert_eq!(sampled_in("child.sbt"), "inherited>inherited");
    folder.run(&format!("{RECORD} ./jit"));
    assert_eq!(sampled_in("trace.sbt"), expected.replace("moved>", "inherited>inherited moved>"));
}

#[track_caller]
fn assert_calls_have_the_name_of_their_moment(profile: &Profile) {
    let pairs = profile
        .edges_into("callback")
        .map(|edge| format!("{}>{}", profile.name(edge.caller), profile.name(edge.call_site)));
    let pairs = Vec::from_iter(std::collections::BTreeSet::from_iter(pairs)).join(" ");
    assert_eq!(
        pairs.replace("expects_", ""),
        "early>early first>first inherited>inherited moved>moved nothing> second>second"
    );
}

#[test]
fn calls_from_generated_code_have_the_name_of_their_moment() {
    let folder = folder_with_jit();
    folder.run(&format!("{INSTRUMENT} ./jit"));
    assert_calls_have_the_name_of_their_moment(&Profile::read(&folder, "trace.sbt"));
}

#[test]
fn a_command_that_runs_ahead_of_the_recorder_keeps_its_first_names_and_times() {
    let folder = folder_with_jit();
    folder.run(&compile_line("gcc", "slow_parent.c -shared -fPIC -o slow_parent.so"));
    folder.run(&format!("LD_PRELOAD=$PWD/slow_parent.so {INSTRUMENT} ./jit"));
    let profile = Profile::read(&folder, "trace.sbt");
    assert_calls_have_the_name_of_their_moment(&profile);
    let times_ns = Vec::from_iter(profile.0.samples.iter().map(|sample| sample.time_ns));
    let began_ns = profile.0.session.start_ns;
    assert!(
        times_ns.len() > 10 && times_ns.iter().all(|&it| it > began_ns),
        "{began_ns}: {times_ns:?}"
    );
}

#[test]
fn a_perf_map_is_read_as_it_grows_and_however_it_was_saved() {
    let folder = folder_with_jit();
    let bad = format!(
        "no numbers\n1 1 a\r2 1 b\n10 0 empty\n10 10\nffffffffffffffff 2 wraps\n{}\n",
        "x".repeat(9000)
    );
    let cases = [
        (format!("@ 40 first\n{bad}"), "grows", "first>first second>second", 6),
        (
            "\u{feff}0x@\t0X40  a name; with spaces\r\n\r\n".into(),
            "plain",
            "first>a name; with spaces",
            0,
        ),
        ("\n1 1 other\n@ 40 no line feed".into(), "plain", "first>no line feed", 0),
    ];
    for (lines, oddity, expected, bad_lines) in cases {
        folder.write("lines", lines);
        let profile = run_with_map(&folder, &format!("./jit lines {oddity}"));
        assert_eq!(sampled(&profile), expected);
        assert_eq!(profile.lost(Loss::BadMapLines), bad_lines, "{expected}");
    }
}

#[test]
fn a_perf_map_that_another_user_could_have_planted_is_refused() {
    let folder = folder_with_jit();
    folder.write("lines", "@ 40 planted\n");
    // Only root can give a file away.
    let is_root = folder.run("id -u").stdout.trim() == "0";
    let cases = [("link", "it is a symbolic link"), ("foreign", "it belongs to user 12345")];
    for (oddity, cause) in &cases[..1 + usize::from(is_root)] {
        let profile = run_with_map(&folder, &format!("./jit lines {oddity}"));
        assert_eq!(sampled(&profile), "first>");
        assert_holds(&String::from_utf8_lossy(&profile.0.notes[0].text), cause);
    }
}
