//! `record` as the main process of a service, and as the first process of a container.
//!
//! The clients are libsystemd's. The supervisor is a script that, like systemd, asks the kernel who sent each message.

use support::assert_holds;

use crate::daemons::AWAIT_DAEMON;
use crate::site::{Site, User, free_port};

const SUPERVISED: &str = "/usr/bin/python3 supervisor.py stackbeat record -q -o trace.sbt --";

fn supervised_site() -> Site {
    let site = Site::new();
    site.folder.run("cp $TESTS/services/programs/{supervisor,service}.py .");
    site
}

/// What the supervisor hears in a scene of `service.py`.
#[track_caller]
fn heard_in(scene: &str) -> String {
    let site = supervised_site();
    let outcome =
        site.run(User::Ordinary, &format!("{SUPERVISED} /usr/bin/python3 service.py {scene}"));
    assert_eq!(outcome.stderr, "");
    site.sampled_and_counted();
    outcome.stdout
}

#[test]
fn every_kind_of_message_comes_from_the_main_process_and_the_variables_name_the_service() {
    let expected = "main: READY=1 STATUS=sockets 1 watchdog 1\nmain: WATCHDOG=1\nmain: RELOADING=1\n\
        main: FDSTORE=1 /dev/null\nmain: STOPPING=1\nstatus 3\n";
    assert_eq!(heard_in("whole_life"), expected);
}

#[test]
fn a_worker_is_not_taken_for_the_main_process_and_a_stranger_is_not_heard() {
    let expected = "other: READY=1\nother: WATCHDOG=1\nmain: STATUS=last\nstatus 0\n";
    assert_eq!(heard_in("others"), expected);
}

#[test]
fn a_successor_that_the_command_names_takes_its_place() {
    assert_eq!(heard_in("successor"), "main: READY=1\nmain: STOPPING=1\nstatus 4\n");
}

#[test]
fn a_request_to_end_that_the_command_got_reaches_a_successor_that_it_names_later() {
    assert_eq!(heard_in("late_successor"), "main: STOPPING=1\nstatus 5\n");
}

#[test]
fn a_successors_failure_ends_the_service_though_its_worker_is_left() {
    let command = SUPERVISED.replace("-q", "--follow");
    let script = format!("{command} /usr/bin/python3 service.py failing_successor");
    let heard = supervised_site().run(User::Ordinary, &script).stdout;
    assert_eq!(heard, "main: STOPPING=1\nstatus 9\n");
}

#[test]
fn a_strangers_lingering_socket_holds_up_no_message() {
    assert_eq!(heard_in("lingering"), "main: WATCHDOG=1\nstatus 0\n");
}

/// Runs `record --follow` under each kind of supervisor that has no socket. `$recorder` is its pid.
fn under_each_supervisor(options: &str, script: &str, expected: &str) {
    let in_container = "unshare --map-current-user -pf --mount-proc";
    for supervisor in [
        r#"sh -c 'export SYSTEMD_EXEC_PID=$$; exec "$@"' -"#,
        r#"env INVOCATION_ID=1 ./systemd -c '"$@"; exit' -"#,
        &format!(r#"{in_container} ./tini -c '"$@"; exit' -"#),
        in_container,
    ] {
        let script = format!(
            "ln -s /bin/sh systemd; ln -s /bin/sh tini
            {supervisor} env --default-signal stackbeat record -o trace.sbt --follow {options} \
                sh -c './daemon 0; true' 2>said &
            {AWAIT_DAEMON}; daemon=$(pgrep -x daemon); recorder=$(($(ps -o ppid= -p $daemon)))
            has_no_command() {{ ! pgrep -x -P $recorder sh; }}; wait_until has_no_command
            {script}"
        );
        let site = Site::new().with_program("daemon");
        assert_eq!(site.run(User::Ordinary, &script).stdout, expected, "{supervisor}");
        site.sampled_and_counted();
    }
}

#[test]
fn under_a_supervisor_the_recorder_outlasts_the_duration_and_passes_on_an_interrupt() {
    let script = "wait_until grep wrote said
        kill -INT $recorder; wait_until grep I signals
        kill $recorder; wait_until grep T signals
        touch stop; wait $!; cat signals";
    under_each_supervisor("--duration 1s", script, "IT");
}

#[test]
fn a_supervisor_learns_that_its_daemon_has_crashed() {
    // The answer to a signal shows that the recorder has found the daemon.
    let script = "kill -HUP $recorder; wait_until grep H signals
        kill -KILL $daemon; wait $! || echo $?";
    under_each_supervisor("", script, "137\n");
}

#[test]
fn redis_reports_that_it_is_ready_and_stops_with_a_complete_trace() {
    let (site, port) = (supervised_site(), free_port());
    let script = format!(
        "{SUPERVISED} redis-server --supervised systemd --bind 127.0.0.1 --port {port} --save '' --logfile log >heard &
        wait_until grep 'main: READY=1' heard
        redis-cli -p {port} eval 'for i = 1, 2e7 do end' 0 >/dev/null
        kill $(pgrep -P $!); wait $!; cat heard"
    );
    assert_holds(&site.run(User::Ordinary, &script).stdout, "main: STOPPING=1\nstatus 0\n");
    site.sampled_and_counted();
    assert!(site.seconds_under(";aeMain;") > 0.0);
}
