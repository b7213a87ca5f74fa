//! A recorder that is root follows changes of user. What no recorder can reach is named at once.

use support::assert_holds;

use crate::site::{Site, User, is_root};

const RECORD: &str = "stackbeat record -o trace.sbt";

/// The command prints the same under `record` as without it, and that many of its processes are sampled.
#[track_caller]
fn assert_is_followed(site: &Site, command: &str, workers: usize) {
    let plain = site.run(User::Own, command);
    let recorded = site.run(User::Own, &format!("{RECORD} -q --arguments -- {command}"));
    assert_holds(&plain.stdout, "user 65534 has");
    assert_eq!((recorded.stdout, recorded.stderr), (plain.stdout, plain.stderr), "{command}");
    let trace = site.folder.trace("trace.sbt");
    let is_sampled = |process| {
        trace.samples.iter().any(|sample| trace.threads[&sample.thread].process == process)
    };
    let is_worker = |command: &[u8]| command.starts_with(b"./ways work");
    let sampled = trace.processes.values().filter(|it| is_worker(&it.command) && is_sampled(it.id));
    assert_eq!(sampled.count(), workers, "{command}");
    assert!(site.seconds_under("main;serve") > 0.0, "{command}");
}

#[test]
fn the_tools_that_change_user_are_followed_and_leave_nothing_to_see() {
    if !is_root() {
        return eprintln!("only root can change user");
    }
    let site = Site::new().with_program("ways");
    for command in [
        "runuser -u nobody -- ./ways work 0.05",
        "setpriv --reuid=65534 --regid=65534 --clear-groups --no-new-privs ./ways work 0.05",
        "su -s /bin/sh nobody -c 'ulimit -n 20; env ./ways work 0.05'",
    ] {
        assert_is_followed(&site, command, 1);
    }
}

#[test]
fn every_way_to_start_a_program_is_followed_after_setuid() {
    if !is_root() {
        return eprintln!("only root can change user");
    }
    let ways = "missing fork vfork spawn spawn-actions spawn-close spawn-closefrom system popen";
    assert_is_followed(&Site::new().with_program("ways"), &format!("./ways 65534 {ways}"), 8);
}

#[test]
fn a_program_that_its_user_cannot_read_is_named_and_inherits_nothing() {
    if !is_root() {
        return eprintln!("only root can change user");
    }
    let site = Site::new().with_program("ways -static");
    let script = format!(
        "chmod 711 ways; run() {{ $1 runuser -u nobody -- ./ways work 0 | grep -o 'has[ 0-9]*'; }}
        run >plain; run '{RECORD} -q --' | diff plain -"
    );
    assert_holds(&site.run(User::Own, &script).stderr, "cannot be read by its user; make it");
}

#[test]
fn a_third_user_gets_nothing_from_the_recorder() {
    if !is_root() {
        return eprintln!("only root can change user");
    }
    let site = Site::new();
    site.folder.run("cp $TESTS/services/programs/stranger.py .");
    let script = format!(
        r#"{RECORD} -q -- runuser -u nobody -- sh -c 'touch ready; until [ -e stop ]; do sleep 0.01; done' &
        wait_until test -e ready
        find /proc/$!/fd -lname 'socket:*' -printf '%l\n' 2>/dev/null | tr -cd '0-9\n' >inodes || true
        grep -wf inodes /proc/net/unix >sockets
        chmod a+r sockets
        setpriv --reuid=65533 --regid=65533 --clear-groups /usr/bin/python3 stranger.py $!
        touch stop; wait $!"#
    );
    assert_eq!(site.run(User::Own, &script).stdout, "no descriptors\nfiles []\n");
}

#[test]
fn with_the_recorder_stopped_or_killed_another_users_programs_run_undisturbed() {
    if !is_root() {
        return eprintln!("only root can change user");
    }
    let site = Site::new();
    let descriptors = site.run(User::Own, "ls /proc/self/fd").stdout;
    for signal in ["STOP", "KILL"] {
        let script = format!(
            r#"mkfifo -m 666 go{signal}; mkdir tmp{signal}
            TMPDIR=tmp{signal} {RECORD} -q -- runuser -u nobody -- sh -c ': >ready; read _ <go{signal}; ls /proc/self/fd; : >done' >said 2>&1 &
            wait_until test -e ready; kill -{signal} $!
            has_halted() {{ has_ended $1 || grep 'State:.T' /proc/$1/status; }}; wait_until has_halted $!
            echo >go{signal}; wait_until test -e done
            cat said; ls -A tmp{signal}; rm ready done trace.sbt"#
        );
        assert_eq!(site.run(User::Own, &script).stdout, descriptors, "{signal}");
    }
}

#[test]
fn a_program_out_of_reach_is_named_at_once_with_a_remedy() {
    let site = Site::new().with_program("ways -static");
    for (command, expected) in [
        ("./ways work 0", "./ways is statically linked; link the Stackbeat library"),
        ("su --version", "su is setuid; put `stackbeat record` after the change of user"),
        ("unshare -rn true", "true runs in a sandbox with its own root, /proc or network; run"),
        ("(ulimit -v 16000; exec sleep 1000) & :", "in sleep; raise its `ulimit -v`"),
    ] {
        // In an ordinary user's namespace, root's files seem to be nobody's.
        if command.starts_with("su ") && !is_root() {
            continue;
        }
        let script = format!(
            "{RECORD} -q -- sh -c '{command}; exec sleep 1000' 2>said &
            wait_until grep 'not sampled' said; cat said; kill $!; wait $! || rm said"
        );
        assert_holds(&site.run(User::Ordinary, &script).stdout, expected);
    }
}

#[test]
fn many_programs_out_of_reach_do_not_flood_the_terminal() {
    let site = Site::new().with_program("ways -static");
    let script = format!(
        "for name in {{1..30}}; do ln -s ways $name; done
        {RECORD} -q -- bash -c 'for name in {{1..30}} {{1..30}}; do ./$name work 0; done'"
    );
    let said = site.run(User::Ordinary, &script).stderr;
    assert!(said.lines().count() == 11 && said.contains("further programs"), "{said}");
    assert_holds(&site.folder.run("stackbeat info trace.sbt").stderr, "./30 is statically linked");
}
