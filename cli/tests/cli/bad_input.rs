//! Files that are damaged, foreign or too large, and outputs that cannot be written.

use crate::exports::FORMATS;
use crate::support::{Folder, assert_holds};
use crate::synthetic::{Recording, typical};

/// Several chunks of one stack.
fn long() -> Folder {
    Recording::cpu().samples(20_000, "main;spin").saved()
}

fn weight_us(folded: &str) -> u64 {
    folded.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
}

#[test]
fn a_cut_trace_yields_its_start_with_a_warning() {
    let outcome = long().run("head -c 50000 t.sbt > cut; stackbeat report cut --format folded");
    assert!((5_000_000..10_000_000).contains(&weight_us(&outcome.stdout)), "{}", outcome.stdout);
    assert_holds(&outcome.stderr, "cut: the trace is cut");
}

#[test]
fn a_damaged_byte_costs_only_its_chunk_and_symbolize_keeps_the_warning() {
    let folder = long();
    let mut bytes = folder.read("t.sbt");
    bytes[100_000] ^= 1;
    folder.write("t.sbt", bytes);
    let outcome = folder.run(
        "stackbeat symbolize t.sbt -o named 2>/dev/null; stackbeat report named --format folded",
    );
    assert!((16_000_000..20_000_000).contains(&weight_us(&outcome.stdout)), "{}", outcome.stdout);
    assert_holds(&outcome.stderr, "damaged bytes skipped");
}

#[test]
fn what_is_not_a_trace_is_named_by_every_command() {
    let folder = typical().saved();
    let mut newer = folder.read("t.sbt");
    newer[12] = 9;
    folder.write("newer", newer);
    folder.write("empty", "");
    folder.write("text", "main;parse 20\n");
    for (file, cause) in [
        ("newer", "newer: the trace has format version 9"),
        ("empty", "empty: the file is empty"),
        ("text", "text: the file is not a Stackbeat trace"),
        ("absent", "absent: No such file"),
        (".", "Is a directory"),
    ] {
        for command in ["report t.sbt", "info", "diff t.sbt", "symbolize -o out"] {
            folder.refuses(&format!("stackbeat {command} {file}"), cause);
        }
    }
    assert!(!folder.path("out").exists());
}

#[test]
fn the_deepest_stack_is_written_in_every_format_and_a_deeper_one_is_refused() {
    let folder = Recording::cpu().samples(1, &("down;".repeat(65_535) + "bottom")).saved();
    for format in FORMATS {
        folder
            .run(&format!("stackbeat report t.sbt --format {format} -o out; zgrep -ac bottom out"));
    }
    Recording::cpu().samples(1, &("down;".repeat(65_536) + "bottom")).save(&folder, "t.sbt");
    folder.refuses("stackbeat report t.sbt", "more than 65536 frames");
}

#[test]
fn weights_that_would_overflow_are_refused() {
    let mut recording = Recording::cpu();
    recording.weight_ns = u64::MAX / 2;
    recording.samples(3, "main").saved().refuses("stackbeat report t.sbt", "146 years");
}

#[test]
fn a_failed_export_leaves_the_old_file_whole() {
    let folder = long();
    folder.write("out", "precious");
    for command in
        ["report t.sbt --format perfetto", "diff t.sbt t.sbt --format html", "symbolize t.sbt"]
    {
        let line = format!("trap '' XFSZ; ulimit -f 8; stackbeat {command} -o out");
        folder.refuses(&line, "cannot write out: File too large");
    }
    folder.refuses("stackbeat report absent -o out", "No such file");
    assert_eq!(folder.read("out"), b"precious");
    assert_eq!(folder.run("ls -A").stdout, "out\nt.sbt\n");
    folder.refuses("stackbeat report t.sbt -o ./t.sbt", "would replace the input");
    folder.refuses("stackbeat report t.sbt -o no/out", "cannot write no/out");
    folder.refuses("stackbeat report t.sbt --format pprof >/dev/full", "No space left");
}

#[test]
fn a_warning_that_many_traces_share_is_given_once() {
    let told = long().run("head -c 50000 t.sbt > cut; stackbeat report cut cut cut -o out").stderr;
    assert_eq!(told.matches("the trace is cut").count(), 1, "{told}");
    assert_holds(&told, "(and 2 more times)");
}
