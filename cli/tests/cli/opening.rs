//! `--open`, with a script for a browser.

use support::synthetic::typical;
use support::{Folder, assert_holds};

/// It tells what it was given, once all of that is written.
const BROWSER: &str = r#"#!/bin/bash
{ echo "$# $1"; head -n 1 "$1"; echo "preload: ${LD_PRELOAD-none}"; grep SigBlk /proc/self/status; } >draft
mv draft opened
"#;

fn opened(folder: &Folder, command: &str) -> String {
    folder.write("xdg-open", BROWSER);
    let line = format!(
        "chmod +x xdg-open; rm -f opened; unset BROWSER; PATH=$PWD:$PATH
         {command}
         until [[ -e opened ]]; do sleep 0.02; done; cat opened"
    );
    folder.run(&line).stdout
}

#[test]
fn report_writes_a_private_page_beside_the_trace_and_opens_it() {
    let folder = typical().saved();
    let shown =
        opened(&folder, "cp t.sbt './-a $(b).sbt'; stackbeat report --open -- '-a $(b).sbt'");
    assert!(
        shown.starts_with("1 /") && shown.contains("/-a $(b).html\n<!doctype html>"),
        "{shown}"
    );
    assert_eq!(folder.run("stat -c %a ./-a*.html").stdout, "600\n");
    let named = "mv xdg-open other; BROWSER=other stackbeat report t.sbt --open -o named.html";
    assert_holds(&opened(&folder, named), "/named.html\n");
}

#[test]
fn record_opens_a_browser_that_is_not_recorded_and_keeps_the_commands_status() {
    let shown =
        opened(&Folder::new(), "stackbeat record --open -- sh -c 'exit 3' || echo status $?");
    assert_holds(&shown, "status 3\n");
    assert_holds(
        &shown,
        "/stackbeat.html\n<!doctype html>\npreload: none\nSigBlk:\t0000000000000000",
    );
}

#[test]
fn the_page_opens_when_the_time_is_over_while_the_command_runs_on() {
    let command =
        "stackbeat record --open --duration 2s -- sh -c 'until [ -e opened ]; do sleep 0.05; done'";
    assert_holds(&opened(&Folder::new(), command), "/stackbeat.html\n<!doctype html>");
}

#[test]
fn a_browser_that_fails_while_the_command_runs_on_is_told_of_and_does_no_harm() {
    let folder = Folder::new();
    let command = "sh -c 'until grep -q open told; do sleep 0.02; done; exit 3'";
    for browser in ["./absent", "false"].repeat(3) {
        let line =
            format!("BROWSER={browser} stackbeat record --open --duration 1s -- {command} 2>told");
        assert_eq!(folder.attempt(&line).code, Some(3));
        assert_holds(&folder.run("cat told").stdout, &format!("cannot open it with {browser}"));
    }
}

#[test]
fn a_service_that_runs_on_gets_no_browser_for_a_daemon() {
    let folder = Folder::new();
    let service = r#"sh -c 'export SYSTEMD_EXEC_PID=$$; exec "$@"' - stackbeat record --follow"#;
    let command = "sh -c 'until grep -q html told; do sleep 0.02; done'";
    folder.run(&format!("BROWSER=false {service} --open --duration 1s -- {command} 2>told"));
    assert_holds(
        &folder.run("cat told").stdout,
        "wrote stackbeat.html; a service starts no browser",
    );
}

#[test]
fn with_no_browser_the_page_is_named() {
    let folder = typical().saved();
    let outcome = folder.run("BROWSER=./absent stackbeat report t.sbt --open");
    assert_holds(&outcome.stderr, "wrote t.html, but cannot open it with ./absent: No such file");
}

#[test]
fn opening_replaces_no_other_file_and_takes_only_a_page() {
    let folder = typical().saved();
    folder.write("t.html", "mine");
    folder.refuses(
        "BROWSER=true stackbeat report t.sbt --open",
        "t.html: it exists and is not a Stackbeat report",
    );
    assert_eq!(folder.read("t.html"), b"mine");
    folder
        .refuses("stackbeat report t.sbt --open --format tree", "--open shows only --format html");
    folder
        .refuses("stackbeat record --open -o /dev/null -- true", "--open needs -o to name a file");
}
