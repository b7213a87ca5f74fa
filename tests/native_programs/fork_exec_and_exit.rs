//! The host forks, executes programs, closes descriptors and exits as it would without us.

use support::{DEFAULT, FRONTS, Front, Host, STORM, sized};

use crate::layered::MODES;

#[test]
fn a_large_process_gets_through_its_forks() {
    let host = Host::new("forks.c");
    for front in FRONTS {
        for options in ["--clock cpu", "--clock wall --wall timers", STORM] {
            host.run(front, options, &format!("{} large", sized(256, 2048))).has_samples(10);
        }
    }
}

#[test]
fn children_start_stop_and_exit_and_the_parents_trace_is_whole() {
    let host = Host::new("forks.c");
    for front in FRONTS {
        let run = host.run(front, DEFAULT, "0 state");
        run.is_whole().finds("parents_work");
        let children = run.stacks("cpu").under("childs_work");
        assert_eq!(children > 0.0, front == Front::Record, "{}: {children} s", run.title);
    }
    assert!(host.folder.json("stackbeat info child.sbt --json")["cut"] == false);
}

#[test]
fn exec_from_a_sampled_thread_kills_no_program() {
    Host::new("forks.c").survives(&format!("0 exec {}", sized(200, 1000)));
}

#[test]
fn exec_with_the_signal_pending_kills_no_program() {
    let host = Host::new("forks.c");
    for (front, options) in [
        (Front::Record, "--precise"),
        (Front::Record, STORM),
        (Front::Embedded, "--clock both --wall timers --sigprof"),
        (Front::Embedded, "--precise"),
    ] {
        host.run(front, options, "0 pending").has_samples(10);
    }
}

#[test]
fn exec_after_fork_kills_no_child() {
    Host::new("fork_exec.c").survives("1");
}

#[test]
fn descriptors_closed_or_replaced_stay_the_hosts() {
    let host = Host::new("daemon.c");
    let cases = [(DEFAULT, "close", 0.0), ("--precise", "replace", 0.25), ("", "replace", 0.0)];
    for (options, words, bias) in cases {
        for front in FRONTS {
            let run = host.run(front, options, words);
            run.is_whole().finds_but_for("before", bias).finds_but_for("after", bias);
        }
    }
}

#[test]
fn the_process_ends_with_its_last_thread() {
    let host = Host::new("lingering.c");
    for front in FRONTS {
        let run = host.run(front, STORM, "exit");
        assert_eq!(run.has_samples(200).is_whole().outcome.stdout, "flushed at exit\n");
    }
}

#[test]
fn without_proc_the_process_still_ends_with_its_last_thread() {
    let host = Host::new("lingering.c");
    let line = r#"unshare -rm bash -ec "mount -t tmpfs none /proc; PROFILED ./host exit""#;
    let run = host.shell(Front::Embedded, DEFAULT, line).ends_with(0);
    assert_eq!(run.notes("cannot be listed").is_whole().outcome.stdout, "flushed at exit\n");
    run.reconciles(2, 0.05);
}

#[test]
fn no_thread_of_ours_takes_signals_or_holds_up_setuid_and_unshare() {
    let host = Host::new("lingering.c");
    for words in ["sigwait", "signalfd", "setuid", "unshare"] {
        host.survives(words);
    }
}

#[test]
fn the_kernels_time_in_fork_is_forks_own() {
    let host = Host::new("large_forks.c");
    for (front, (options, clock)) in FRONTS.into_iter().flat_map(|it| MODES.map(|m| (it, m))) {
        let run = host.run(front, options, "");
        let stacks = run.stacks(clock);
        let own = stacks.matching(|stack| stack.ends_with(";main;forks;fork;"));
        let in_handlers = stacks.matching(|stack| stack.contains("fork_handlers;"));
        assert!(own > 0.1 && in_handlers < 0.2 * own, "{}: {stacks:#?}", run.title);
    }
}
