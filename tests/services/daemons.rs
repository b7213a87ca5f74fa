//! Processes that outlive the command, and the ways in which a recording of them ends.

use support::{around, assert_at_least, assert_holds, stretch_error};

use crate::site::{Site, User};
use crate::traces::without_chance_losses;

const RECORD: &str = "stackbeat record -o trace.sbt";
/// Waits until the daemon has done its work, and its starters have been reaped.
pub const AWAIT_DAEMON: &str = "wait_until test -e ready
    is_alone() { test $(pgrep -cx daemon) = 1; }; wait_until is_alone";

#[track_caller]
fn assert_shows_work(site: &Site, seconds: f64) {
    let (found, [_, counted]) = (site.seconds_under(";serve"), site.sampled_and_counted());
    // The work ends with a whole step, which can take 20 ms.
    let allowed = around(seconds, stretch_error(0.001) + 0.03);
    assert!(allowed.contains(&found), "{found} s sampled, and not {allowed:?}");
    assert!((seconds..seconds + 0.15).contains(&counted), "{counted} s counted, not {seconds}");
}

#[test]
fn a_daemon_is_followed_to_its_end_and_the_status_is_the_commands() {
    let site = Site::new().with_program("daemon");
    let outcome =
        site.attempt(User::Ordinary, &format!("touch stop; {RECORD} --follow ./daemon 0.3"));
    let said = without_chance_losses(&outcome.stderr);
    assert_eq!((outcome.code, said.lines().count()), (Some(7), 1), "{said}");
    assert_shows_work(&site, 0.3);
}

#[test]
fn a_daemon_that_cannot_be_sampled_is_waited_for_and_its_time_counted() {
    let site = Site::new().with_program("daemon -static");
    site.run(
        User::Ordinary,
        &format!("touch stop; {RECORD} --follow sh -c './daemon 0.3; true'; test -e ready"),
    );
    let [sampled, counted] = site.sampled_and_counted();
    assert!(sampled < 0.1 && (0.3..0.45).contains(&counted), "{sampled} s of {counted} s");
}

#[test]
fn what_is_left_running_always_gets_a_warning_and_its_loader_stays_silent() {
    let site = Site::new().with_program("daemon -static");
    site.folder.run("mv daemon static");
    let site = site.with_program("daemon");
    for command in [
        "./daemon 0",
        "sh -c 'exec ./static 0'",
        "sh -c '(for i in 1 2 3 4 5 6; do sleep 0; done; ./daemon 0) &'",
    ] {
        let script = format!(
            "for run in {{1..20}}; do {RECORD} -q -- {command} 2>>said || true; done
            touch stop; has_none() {{ ! pgrep -x 'daemon|static|sleep|sh'; }}; wait_until has_none
            grep -v 'statically linked' said; rm stop said"
        );
        let said = site.run(User::Ordinary, &script).stdout;
        let is_warning = |line: &str| line.contains("still running") && line.contains("--follow");
        assert!(said.lines().count() == 20 && said.lines().all(is_warning), "{command}: {said}");
    }
}

#[test]
fn children_from_before_the_recording_are_neither_warned_of_nor_waited_for() {
    let script = format!(
        "for flag in --quiet '--quiet --follow'; do (sleep 1000 & exec {RECORD} $flag true); done"
    );
    assert_eq!(Site::new().run(User::Ordinary, &script).stderr, "");
}

#[test]
fn ctrl_c_completes_the_trace_and_spares_the_daemon() {
    let site = Site::new().with_program("daemon");
    site.folder.run("cp $TESTS/services/programs/keyboard.py .");
    let script = format!(
        "/usr/bin/python3 keyboard.py {RECORD} --follow ./daemon 0.3 &
        {AWAIT_DAEMON}; touch type; wait $!
        kill -HUP $(<ready); wait_until test -s signals; cat signals"
    );
    assert_eq!(site.run(User::Ordinary, &script).stdout, "status 7\nH");
    assert_shows_work(&site, 0.3);
}

#[test]
fn a_supervisors_signals_reach_the_daemon() {
    let site = Site::new().with_program("daemon");
    let script = format!(
        "{RECORD} --follow ./daemon 0 &
        {AWAIT_DAEMON}
        kill -HUP $!; wait_until grep H signals
        kill -TTIN $!; wait_until grep '?' signals
        kill -TERM $!; wait_until grep T signals
        touch stop; wait $! || echo $?; cat signals"
    );
    assert_eq!(site.run(User::Ordinary, &script).stdout, "7\nH?T");
}

#[test]
fn a_request_to_end_reaches_what_the_command_leaves_behind() {
    let site = Site::new().with_program("daemon");
    let script = format!(
        "{RECORD} --follow sh -c './daemon 0; exec sleep 1000' &
        {AWAIT_DAEMON}; kill $!; wait_until grep T signals
        touch stop; wait $! || echo $?; cat signals"
    );
    assert_eq!(site.run(User::Ordinary, &script).stdout, "143\nT");
}

#[test]
fn an_orphans_signal_to_its_parent_does_not_reach_the_command() {
    let site = Site::new();
    site.folder.write(
        "orphan.sh",
        r#"until [ "$(ps -o ppid= -p $$)" -eq $1 ]; do sleep 0.01; done; kill -USR1 $1; touch sent"#,
    );
    // The recorder passes signals on in order, so the command's last one shows that it has had the first.
    let script = format!(
        r#"{RECORD} -q sh -c 'trap "exit 0" TERM; (sh orphan.sh $PPID &); while :; do sleep 0.01; done' &
        wait_until test -e sent; kill -TERM $!; wait $!"#
    );
    site.run(User::Ordinary, &script);
}

#[test]
fn at_the_end_of_the_duration_the_trace_is_complete_and_the_command_runs_on_unsampled() {
    let site = Site::new();
    let script = format!(
        r#"{RECORD} --duration 1s bash -c 'trap "exit 9" TERM; echo $$ >pid; while :; do :; done' 2>said &
        wait_until grep wrote said; cp trace.sbt early.sbt
        kill $!; wait $! || echo $?
        cmp trace.sbt early.sbt; cat said"#
    );
    let said = without_chance_losses(&site.run(User::Ordinary, &script).stdout);
    assert!(said.starts_with("9\n") && !said.contains("warning"), "{said}");
    assert_holds(&said, "run on unsampled: bash");
    let [sampled, counted] = site.sampled_and_counted();
    assert!(sampled > 0.0 && counted - sampled < 0.1, "{sampled} s of {counted} s");
}

#[test]
fn at_the_end_of_the_duration_the_timers_stop() {
    // Until then, wall timers wake a sleeping thread at every sample.
    let script = format!(
        r#"{RECORD} --duration 1s --clock wall --wall timers sleep 1000 2>said &
        wait_until grep wrote said; sleeper=$(pgrep -x -P $! sleep)
        wakeups() {{ awk '/^voluntary/ {{ print $2 }}' /proc/$sleeper/status; }}
        is_left_asleep() {{ local before=$(wakeups); sleep 0.2; (($(wakeups) == before)); }}
        wait_until is_left_asleep; echo "truth wakeups $(wakeups)""#
    );
    assert_at_least(Site::new().run(User::Ordinary, &script).truth("wakeups"), 5.0);
}

#[test]
fn the_duration_ends_the_wait_for_a_daemon() {
    let site = Site::new().with_program("daemon");
    let script = format!(
        "{RECORD} --follow --duration 1s ./daemon 0 || echo $?
        wait_until test -e ready; kill -HUP $(<ready); wait_until test -s signals; cat signals"
    );
    assert_eq!(site.run(User::Ordinary, &script).stdout, "7\nH");
    site.sampled_and_counted();
}

#[test]
fn the_kernels_figure_has_what_a_process_that_runs_on_has_reaped() {
    let site = Site::new().with_program("ways -static");
    let script = format!(
        "{RECORD} --follow sh -c '(./ways work 0.3; touch ready; sleep 1000) & echo $$ >pid' &
        wait_until test -e ready; wait_until has_ended $(<pid); kill -INT $!; wait $!"
    );
    site.run(User::Ordinary, &script);
    let [_, counted] = site.sampled_and_counted();
    // The kernel gives that time in hundredths of a second, for user and system time apart.
    assert!((0.28..0.45).contains(&counted), "{counted} s");
}
