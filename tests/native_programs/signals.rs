//! The host's own handlers, faults and signals work as they would without us.

use support::{DEFAULT, FRONTS, Front, Host, STORM, weight_of};

const DIED_OF_SIGPROF: i32 = 128 + libc::SIGPROF;
const DIED_OF_SIGSEGV: i32 = 128 + libc::SIGSEGV;

#[test]
fn an_alternate_stack_with_room_for_one_signal_is_enough() {
    let host = Host::new("nested_altstack.c");
    host.survives("before");
    host.survives("after");
}

#[test]
fn a_crash_reporter_sees_the_real_crash_once() {
    let host = Host::new("crash.c");
    for front in FRONTS {
        for words in ["before", "after", "before restart", "after restart", "before altstack"] {
            let run = host.attempt(front, STORM, words).ends_with(DIED_OF_SIGSEGV);
            assert_eq!(
                run.outcome.stdout, "reported signal 11 at the bad address\n",
                "{}",
                run.title
            );
        }
        for words in ["before altstack overflow", "after altstack overflow"] {
            let run = host.attempt(front, STORM, words).ends_with(DIED_OF_SIGSEGV);
            assert_eq!(run.outcome.stdout, "reported signal 11\n", "{}", run.title);
        }
    }
}

#[test]
fn a_crash_with_no_reporter_kills_by_the_same_signal() {
    let host = Host::new("crash.c");
    for front in FRONTS {
        for words in ["", "overflow", "sent", "ignored"] {
            host.attempt(front, STORM, words).ends_with(DIED_OF_SIGSEGV);
        }
        host.attempt(front, STORM, "bus").ends_with(128 + libc::SIGBUS);
        host.run(front, STORM, "ignored sent");
    }
}

#[test]
fn a_fault_signal_that_is_sent_stays_pending_while_the_host_blocks_it() {
    let host = Host::new("sent_faults.c");
    for front in FRONTS {
        for words in ["", "reporter"] {
            let run = host.run(front, DEFAULT, words);
            // Only there is the reporter in front of our handler.
            if matches!((front, words), (Front::Embedded, "reporter")) {
                assert!(run.lost("blocked_signals") > 0, "{}: {:#}", run.title, run.info());
            } else {
                run.shows("cpu", "leave_pending", 0.05);
            }
            run.shows("cpu", "afterwards", 0.05);
        }
    }
}

#[test]
fn a_blocked_fault_signal_that_is_sent_during_a_sample_waits_for_the_host() {
    Host::new("sent_faults.c").survives("racing");
}

#[test]
fn a_tracers_faults_reach_no_crash_reporter() {
    let host = Host::new("faulting_tracer.c");
    for words in ["", "blocked"] {
        let run = host.run(Front::Embedded, STORM, words);
        assert!(run.lost("faults") > 100, "{}: {:#}", run.title, run.info());
    }
}

#[test]
fn libsigchain_keeps_the_runtimes_faults_and_sees_none_of_ours() {
    let folder = format!("/usr/lib/{}-linux-gnu/android", std::env::consts::ARCH);
    let host = Host::new(&format!("sigchain.c -L{folder} -lsigchain -Wl,-rpath,{folder}"));
    for words in ["", "after"] {
        let run = host.run(Front::Embedded, STORM, words);
        let notes = run.info()["notes"].to_string();
        assert!(run.lost("faults") >= 20 && !notes.contains("fault handler"), "{notes}");
    }
    for words in ["before crash", "after crash"] {
        let run = host.attempt(Front::Embedded, STORM, words).ends_with(42);
        assert_eq!(run.outcome.stdout, "reported signal 11 at the bad address\n", "{}", run.title);
    }
    let run = host.run(Front::Embedded, STORM, "reorder");
    let stacks = run.notes("tracers are not run").stacks("wall");
    assert!(stacks.under("[truncated]") > 0.2, "{stacks:#?}");
    // libsigchain and our handler are now each other's predecessor, and must not go in circles.
    let run = host.attempt(Front::Embedded, STORM, "reorder crash").ends_with(DIED_OF_SIGSEGV);
    assert_eq!(run.outcome.stdout, "", "{}", run.title);
}

#[test]
fn libsigchain_lets_no_sample_land_on_a_reporters_stack() {
    let folder = format!("/usr/lib/{}-linux-gnu/android", std::env::consts::ARCH);
    // Lazy binding would need more of the small stack than the reporter does.
    let linking = format!("-L{folder} -lsigchain -Wl,-rpath,{folder},-z,now");
    let host = Host::new(&format!("sigchain_altstack.c {linking}"));
    for words in ["before", "after", "before plain", "after plain", "after late"] {
        host.run(Front::Embedded, STORM, words).has_samples(20).is_whole();
    }
}

#[test]
fn a_thread_that_meets_no_tick_is_not_said_to_block_the_signal() {
    let host = Host::new("between_ticks.c");
    let notes = host.run(Front::Embedded, DEFAULT, "").info()["notes"].to_string();
    assert!(!notes.contains("blocked"), "{notes}");
}

#[test]
fn a_later_crash_reporter_sees_no_bad_frame() {
    Host::new("bad_frames.c").survives("reporter");
}

#[test]
fn the_host_gets_all_its_own_signals_and_none_of_ours() {
    let host = Host::new("own_sigprof.c");
    let runs = [
        (Front::Record, DEFAULT, "before"),
        (Front::Record, "--rate 10000 --precise", "after"),
        (Front::Record, STORM, "after wall"),
        (Front::Embedded, "--sigprof", "before"),
        (Front::Embedded, &format!("{STORM} --sigprof"), "before wall"),
        (Front::Embedded, DEFAULT, "after"),
    ];
    for (front, options, when) in runs {
        let run = host.run(front, options, when);
        assert_eq!((run.truth("sent"), run.truth("strangers")), (2000.0, 0.0), "{}", run.title);
        let due = run.truth("ticks_due");
        run.within("the host's ticks", run.truth("ticks"), due - 2.0..=due + 1.0);
        // In a storm much of the time goes to the kernel, which perf events do not sample.
        run.finds_but_for("hosts_work", if options.contains("10000") { 0.75 } else { 0.0 });
    }
}

#[test]
fn resetting_or_fearing_sigprof_is_harmless() {
    let host = Host::new("own_sigprof.c");
    for words in ["reset", "fatal", "ignore"] {
        host.run(Front::Record, DEFAULT, words).finds("hosts_work");
    }
    for words in ["fatal", "ignore"] {
        host.run(Front::Embedded, DEFAULT, words).finds("hosts_work");
    }
    host.run(Front::Embedded, DEFAULT, "reset").notes("took over signal 23");
}

#[test]
fn a_host_that_uses_sigurg_keeps_it_and_is_sampled() {
    let host = Host::new("own_sigprof.c");
    for words in ["handles-sigurg", "awaits-sigurg"] {
        host.run(Front::Embedded, DEFAULT, words).finds("hosts_work");
    }
}

#[test]
fn a_takeover_of_our_signal_is_reported() {
    let host = Host::new("own_sigprof.c");
    for (options, words) in
        [(DEFAULT, "takes-sigurg"), ("--sigprof", "after"), ("--sigprof", "ignore")]
    {
        let run = host.run(Front::Embedded, options, words);
        run.notes("took over signal").shows("cpu", "[unsampled]", 0.2);
    }
}

#[test]
fn the_hosts_sigprof_with_the_default_action_still_kills() {
    let host = Host::new("own_sigprof.c");
    for (front, options) in FRONTS.into_iter().zip([DEFAULT, "--sigprof"]) {
        host.attempt(front, options, "raise").ends_with(DIED_OF_SIGPROF);
    }
}

#[test]
fn the_hosts_sigprof_stays_pending_in_a_sampled_thread_that_blocks_all() {
    let host = Host::new("own_sigprof.c");
    host.run(Front::Record, DEFAULT, "block-all").finds("hosts_work");
}

#[test]
fn a_kill_from_outside_the_container_is_not_taken_for_our_request() {
    Host::new("outside_kill.c").run(Front::Embedded, "--sigprof", "");
}

#[test]
fn the_hosts_sigprof_handler_is_not_moved_to_its_small_alternate_stack() {
    let host = Host::new("signal_setups.c");
    FRONTS.into_iter().for_each(|front| _ = host.run(front, DEFAULT, "roomy-handler"));
}

#[test]
fn an_alternate_stack_too_small_for_any_signal_is_not_used_under_record() {
    Host::new("signal_setups.c").run(Front::Record, DEFAULT, "unusable-stack").has_samples(10);
}

#[test]
fn a_handler_that_blocks_sampling_is_not_charged_to_the_wait_that_it_ended() {
    let host = Host::new("signal_setups.c");
    for front in FRONTS {
        host.run(front, DEFAULT, "masked-handler");
        let folded = host.folder.folded("trace.sbt");
        assert!(
            weight_of(&folded, "pause") < 0.25 * weight_of(&folded, "[unsampled]"),
            "{folded:?}"
        );
    }
}
