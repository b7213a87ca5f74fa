//! The host behaves as it would without us: sleeps, errno, fork, exec, descriptors and exit.

use crate::harness::{DEFAULT, FRONTS, Front, Host, STORM, measure_both, sized};
use crate::support::assert_holds;

#[test]
fn eintr_cpu_mode_ends_no_sleep_early() {
    let host = Host::new("brief_sleeps.c");
    for front in FRONTS {
        for options in ["--rate 10000", "--rate 10000 --precise"] {
            host.run(front, options, "").has_samples(5);
        }
    }
}

#[test]
fn idle_wakeups_parked_threads_are_neither_woken_nor_charged() {
    let host = Host::new("sleepers.c");
    for front in FRONTS {
        let run = host.run(front, "--rate 10000", "500");
        assert_eq!(run.truth("interruptions"), 0.0, "{}", run.title);
        // Going to sleep and waking at the end do take some microseconds in poll.
        let asleep = run.stacks("cpu").matching(|stack| stack.contains("poll;"));
        run.within("the CPU time of 500 sleeps", asleep, 0.0, 0.05).unwrap();
    }
}

#[test]
fn idle_wakeups_by_wall_timers_do_not_look_busy() {
    let host = Host::new("crowd.c");
    for front in FRONTS {
        let run = host.run(front, "--rate 1000 --clock both --wall timers", "500 0 1");
        let stacks = run.stacks("cpu");
        // Nearly all of the process's time goes to these wake-ups. A little is in going back to sleep.
        let asleep = stacks.matching(|stack| stack.contains("clock_nanosleep;"));
        run.within("the part in sleeps", asleep / stacks.matching(|_| true), 0.0, 0.2).unwrap();
    }
}

#[test]
fn errno_is_kept() {
    Host::new("errno.c").survives("");
}

#[test]
fn errno_is_kept_and_silent_loss_counted_with_no_free_slot() {
    let host = Host::new("errno.c");
    for front in FRONTS {
        let run = host.run(front, STORM, "stall");
        assert!(run.lost("slot_misses") > 1000, "{}: {:#}", run.title, run.info());
        assert!(run.stacks("cpu").under("[unsampled]") > 0.1, "{}", run.title);
        let report = host.folder.run("stackbeat report trace.sbt >&2");
        assert_holds(&report.stderr, "stacks dropped because no slot was free");
    }
}

#[test]
fn fork_livelock_a_large_process_forks() {
    let host = Host::new("forks.c");
    for front in FRONTS {
        for options in ["--clock cpu", "--clock wall --wall timers", STORM] {
            host.run(front, options, &format!("{} large", sized(256, 2048))).has_samples(10);
        }
    }
}

#[test]
fn fork_state_children_start_stop_and_exit_and_the_parents_trace_is_whole() {
    let host = Host::new("forks.c");
    for front in FRONTS {
        let run = host.run(front, DEFAULT, "0 state");
        run.is_whole().finds("parents_work", 0.3).unwrap();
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
    for (options, words) in [(DEFAULT, "close"), ("--precise", "replace"), ("", "replace")] {
        measure_both(|front| {
            let run = host.run(front, options, words);
            run.is_whole().finds("before", 0.25).and(run.finds("after", 0.25))
        });
    }
}

#[test]
fn lingering_the_process_ends_with_its_last_thread() {
    let host = Host::new("lingering.c");
    for front in FRONTS {
        let run = host.run(front, STORM, "exit");
        assert_eq!(run.has_samples(200).is_whole().outcome.stdout, "flushed at exit\n");
    }
}

#[test]
fn lingering_without_proc_the_process_still_ends_with_its_last_thread() {
    let host = Host::new("lingering.c");
    let line = r#"unshare -rm bash -ec "mount -t tmpfs none /proc; PROFILED ./host exit""#;
    let run = host.shell(Front::Embedded, DEFAULT, line).ends_with(0);
    assert_eq!(run.notes("cannot be listed").is_whole().outcome.stdout, "flushed at exit\n");
    run.within("the sampled part", run.sampled_part(), 0.6, 1.2).unwrap();
}

#[test]
fn lingering_no_thread_takes_signals_or_holds_up_setuid_and_unshare() {
    let host = Host::new("lingering.c");
    for words in ["sigwait", "signalfd", "setuid", "unshare"] {
        host.survives(words);
    }
}
