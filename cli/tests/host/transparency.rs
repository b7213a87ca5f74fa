//! `record` between a command and its shell or container, and hosts that mind what is around them.

use crate::harness::Front::{Embedded, Record};
use crate::harness::{DEFAULT, Host};
use crate::support::{Outcome, assert_holds};

/// Plays a scene of `jobs.py`: first with the command alone, which shows that it asks for no more.
#[track_caller]
fn is_as_if_alone(scene: &str) {
    let host = Host::empty();
    host.compile("listener.c -o host");
    for prefix in ["", "stackbeat record -q --"] {
        host.folder.run(&format!("/usr/bin/python3 $TESTS/host/programs/jobs.py {scene} {prefix}"));
    }
    assert!(host.folder.json("stackbeat info stackbeat.sbt --json")["cut"] == false);
}

#[test]
fn every_signal_arrives_once_whether_sent_to_the_recorder_or_its_group() {
    is_as_if_alone("every_signal");
}

#[test]
fn signals_in_a_burst_keep_their_order_and_values() {
    is_as_if_alone("bursts");
}

#[test]
fn a_command_in_a_group_of_its_own_gets_the_jobs_signals() {
    is_as_if_alone("own_group");
}

#[test]
fn a_signal_to_every_process_of_a_service_arrives_once() {
    is_as_if_alone("whole_service");
}

#[test]
fn a_signal_to_the_witness_alone_swallows_no_later_one() {
    is_as_if_alone("stray_kill");
}

#[test]
fn signals_arrive_once_on_a_system_with_no_cat() {
    let host = Host::empty();
    host.compile("listener.c -o host");
    let scene = "/usr/bin/python3 $TESTS/host/programs/jobs.py bursts stackbeat record -q --";
    host.folder.run(&format!("unshare -rm sh -ec \"mount --bind /dev/null /bin/cat; {scene}\""));
}

#[test]
fn a_signal_from_the_command_to_its_parent_arrives() {
    is_as_if_alone("to_parent");
}

#[test]
fn the_recorder_stops_and_continues_with_the_command() {
    is_as_if_alone("stops");
}

#[test]
fn the_recorder_dies_of_the_commands_signal_and_dumps_no_core() {
    is_as_if_alone("deaths");
}

#[test]
fn on_a_terminal_ctrl_z_gives_a_prompt_and_ctrl_c_ends_a_loop() {
    is_as_if_alone("keyboard");
}

#[test]
fn a_ctrl_c_while_the_trace_is_finished_is_not_swallowed() {
    let line = "/usr/bin/python3 $TESTS/host/programs/jobs.py late_ctrl_c stackbeat record --";
    Host::empty().folder.run(line);
}

#[test]
fn as_a_containers_first_process_the_recorder_reaps_orphans() {
    let host = Host::empty();
    // A zombie can still be signalled, so the loop ends only when the orphan is reaped.
    let script = "orphan=$(sleep 0.1 >/dev/null & echo $!)
        while kill -0 $orphan 2>/dev/null; do sleep 0.01; done; echo $PPID; kill -TERM $$";
    let line = format!(
        "timeout -s KILL 60 unshare -rpf --kill-child --mount-proc stackbeat record -q -- sh -c '{script}'"
    );
    let run = host.shell(Record, DEFAULT, &line).ends_with(128 + libc::SIGTERM);
    assert_eq!(run.outcome.stdout, "1\n");
}

#[test]
fn at_the_limit_on_processes_the_command_runs_or_is_said_not_to() {
    let host = Host::empty();
    // The limit does not bind root, and a namespace of its own leaves out the user's other processes.
    host.folder.run("chmod 777 .; cp $(command -v stackbeat) .");
    // SAFETY: it has no preconditions.
    let is_root = unsafe { libc::geteuid() } == 0;
    let user = if is_root { "setpriv --reuid=65534 --regid=65534 --clear-groups" } else { "" };
    for limit in 1..=5 {
        let line = format!(
            "{user} unshare -r prlimit --nproc={limit} ./stackbeat record -o {limit}.sbt -- echo ran"
        );
        let outcome = host.folder.attempt(&line);
        if limit < 3 {
            assert_eq!((outcome.code, &*outcome.stdout), (Some(126), ""), "{line}");
            assert_holds(&outcome.stderr, "cannot run echo");
        } else {
            assert_eq!((outcome.code, &*outcome.stdout), (Some(0), "ran\n"), "{}", outcome.stderr);
        }
    }
}

#[test]
fn programs_with_sanitizers_run_and_keep_their_environment() {
    let host = Host::empty();
    for compiler in [
        "gcc -fsanitize=address",
        "gcc -fsanitize=address -static-libasan",
        "gcc -fsanitize=thread",
        "gcc -fsanitize=leak",
        "gcc -fsanitize=undefined",
        "clang -fsanitize=address",
        "clang -fsanitize=address -shared-libasan -Wl,-rpath,$(clang -print-runtime-dir)",
        "clang -fsanitize=memory",
        "clang -fsanitize=thread",
    ] {
        host.folder.run(&format!("{compiler} -pthread $TESTS/host/programs/sanitized.c -o host"));
        // Their shadow memory needs addresses that a random layout may take.
        let line = "env -i PATH=\"$PATH\" setarch -R PROFILED ./host";
        let run = host.shell(Record, DEFAULT, line).ends_with(0);
        let Outcome { stdout, stderr, .. } = &run.outcome;
        assert!(stdout.lines().count() == 1 && stderr.is_empty(), "{compiler}: {stdout}{stderr}");
        assert!(run.stacks("cpu").under("checked_work") > 0.0, "{compiler}");
    }
}

#[test]
fn address_sanitizer_keeps_its_options_and_finds_faults_however_it_is_started() {
    let host = Host::empty();
    host.compile("sanitized.c -fsanitize=address -o host");
    for (command, status) in [
        ("./host overflow", 33),
        ("sh -c './host overflow; exit'", 33),
        ("env -i ASAN_OPTIONS=exitcode=34 ./host overflow", 34),
        ("env LD_PRELOAD=$(gcc -print-file-name=libasan.so) ./host overflow", 33),
        ("perl -e 'exit system(\"./host overflow; exit\") >> 8'", 33),
    ] {
        let run = host.shell(Record, DEFAULT, &format!("setarch -R PROFILED {command}"));
        assert_holds(&run.ends_with(status).outcome.stderr, "heap-buffer-overflow");
    }
}

#[test]
fn a_kill_from_outside_the_container_is_not_taken_for_our_request() {
    Host::new("outside_kill.c").run(Embedded, "--sigprof", "");
}

#[test]
fn posix_spawn_gives_no_file_to_the_shell() {
    Host::new("spawn_text.c").run(Record, DEFAULT, "");
}

#[cfg(target_arch = "x86_64")]
mod counter_off {
    use stackbeat_format::read::{CallEdge, Frame};

    use super::*;
    use crate::harness::libraries;

    #[test]
    fn a_host_without_the_cycle_counter_is_sampled() {
        let host = Host::new("counter_off.c");
        // glibc's loader reads the counter, so only a static program can follow.
        host.folder.run(
            "echo 'void _start(void) { asm(\"syscall\" :: \"a\"(60), \"D\"(0)); }' |
            gcc -xc - -static -nostdlib -o static",
        );
        for (front, options, words) in [
            (Record, DEFAULT, "late raw blocked"),
            (Record, "--clock both --unwind copy", "late reporter"),
            (Embedded, "--clock both", "early raw blocked"),
            (Embedded, "--clock both --wall timers --precise", "late reporter"),
        ] {
            let run = host.run(front, options, words);
            let stacks = run.is_whole().stacks("cpu");
            let mut functions = vec!["without_counter", "in_thread"];
            functions.extend((front == Record).then_some("in_child"));
            assert!(
                functions.iter().all(|it| stacks.under(it) > 0.0),
                "{}: {stacks:#?}",
                run.title
            );
        }
    }

    /// That covers `Instant` and `SystemTime`, on paths that no host above takes.
    #[test]
    fn the_library_imports_no_clock_that_reads_the_counter() {
        let line = format!("nm --dynamic --undefined-only {}/libstackbeat.so", libraries());
        let imports = Host::empty().folder.run(&line).stdout;
        assert_holds(&imports, " pthread_create@");
        for clock in [" clock_gettime@", " gettimeofday@", " timespec_get@"] {
            assert!(!imports.contains(clock), "it imports{clock}");
        }
    }

    #[test]
    fn the_hosts_own_reading_still_faults() {
        let host = Host::new("counter_off.c");
        for front in [Record, Embedded] {
            host.attempt(front, DEFAULT, "late reads").ends_with(128 + libc::SIGSEGV);
        }
    }

    #[test]
    fn calls_are_timed_without_the_cycle_counter() {
        let host = Host::new("counter_off.c");
        for (front, words) in [
            (Record, "late raw"),
            (Record, "late blocked"),
            (Record, "early raw blocked"),
            (Embedded, "late"),
            (Embedded, "early blocked"),
        ] {
            let run = host.run(front, "--instrument", &format!("timed {words}"));
            let trace = run.trace();
            let is_wanted = |edge: &&CallEdge| {
                matches!(trace.frames[edge.callee as usize], Frame::Foreign { name: Some(name), .. }
                    if trace.names[&name].method == b"without_counter")
            };
            let cycles: u64 = trace.calls.iter().filter(is_wanted).map(|edge| edge.cycles).sum();
            let seconds = cycles as f64 / trace.cycle_counters.values().next().unwrap().hz as f64;
            // It used that much CPU time, and lies inside what the host timed.
            run.within("its time", seconds, 0.18, run.truth("elapsed") * 1.1).unwrap();
        }
    }
}
