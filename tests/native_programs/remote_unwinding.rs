//! Stacks that are unwound from outside their thread: copies, and those of blocked threads.

use std::collections::BTreeSet;

use stackbeat_format::ThreadState;
use support::{FRONTS, Front, Host, libraries, time_error};

const QUIET: &str = "--rate 1000 --clock wall --wall quiet";
#[cfg(target_arch = "aarch64")]
const POLL: i64 = libc::SYS_ppoll;
#[cfg(target_arch = "x86_64")]
const POLL: i64 = libc::SYS_poll;
const WAITS: [&str; 3] = ["in_poll", "in_epoll_wait", "in_nanosleep"];

#[test]
fn quiet_mode_ends_no_wait_and_finds_where_each_was() {
    for frame_pointers in ["-fomit-frame-pointer", "-fno-omit-frame-pointer"] {
        let host = Host::new(&format!("waits.c {frame_pointers}"));
        for front in FRONTS {
            let run = host.run(front, QUIET, "");
            assert!(run.truth("early") <= 5.0, "{}: {}", run.title, run.outcome.stdout);
            let stacks = run.stacks("wall");
            let is_wait = |stack: &str| WAITS.iter().any(|wait| stack.contains(wait));
            let phantoms = stacks.matching(|stack| stack.contains(";decoy;") && is_wait(stack));
            assert_eq!(phantoms, 0.0, "{}: {stacks:#?}", run.title);

            for wait in WAITS {
                let whole = stacks.matching(|stack| {
                    stack.starts_with(";_start;") && stack.contains(&format!(";main;{wait};"))
                });
                run.within(
                    &format!("the whole part of {wait}"),
                    whole / stacks.under(wait),
                    0.95..=1.0,
                );
            }
            // Time in the queue for a CPU can go to the work before or after it. What a logger in that
            // queue misses goes to no function.
            let (queued, missed) = (run.truth("queued"), stacks.unattributed());
            for function in [&WAITS[..], &["between"]].concat() {
                let truth = run.truth(function);
                let error = time_error(truth, 0.001) + queued;
                run.within(
                    function,
                    stacks.under(function),
                    truth - error - missed..=truth + error,
                );
            }
        }
    }
}

#[test]
fn a_wall_sample_names_its_system_call() {
    let host = Host::new("sleepers.c");
    for front in FRONTS {
        let run = host.run(front, "--rate 1000 --clock both --wall quiet", "2");
        assert_eq!(run.truth("interruptions"), 0.0, "{}", run.title);
        let trace = run.trace();
        let weight = |state| {
            let samples = trace.samples.iter().filter(|sample| sample.state == state);
            samples.map(|sample| sample.weight_ns as f64 / 1e9).sum::<f64>()
        };
        let polling = weight(ThreadState::Blocked { system_call: Some(POLL as u32) });
        let (running, worked) = (weight(ThreadState::Running), run.truth("long_work"));
        assert!(
            polling > 2.0 * worked && running > 0.9 * worked,
            "{}: {polling}, {running}",
            run.title
        );
        run.shows("wall", "long_work", 0.8 * worked);
    }
}

#[test]
fn a_process_that_is_not_dumpable_has_the_time_of_its_waits_and_no_signal() {
    let host = Host::new("waits.c");
    // The recorder must not be root either, and both must reach their files.
    host.folder.run(r#"chmod 777 . && cp "$(command -v stackbeat)" ."#);
    let nobody = "$([ $UID = 0 ] && echo setpriv --reuid=65534 --regid=65534 --clear-groups)";
    let recorded =
        format!("timeout -s KILL 60 {nobody} ./stackbeat record -o trace.sbt {QUIET} --");
    host.folder.run(&format!("cp {}/libstackbeat.so .", libraries()));
    for front in FRONTS {
        let prefix = if front == Front::Record { &recorded } else { "PROFILED" };
        let line = format!("LD_LIBRARY_PATH=. {prefix} ./host hidden retries");
        let run = host.shell(front, QUIET, &line).ends_with(0);
        run.notes("some waits have their time but no stack");
        assert_eq!(run.truth("early"), 0.0, "{}", run.title);
        run.counts("hidden_waits", 4);
        let trace = run.trace();
        let hidden = ThreadState::Blocked { system_call: None };
        let waits = trace.samples.iter().filter(|sample| sample.state == hidden);
        let waited: f64 = waits.map(|sample| sample.weight_ns as f64 / 1e9).sum();
        let (truth, unseen) = (run.truth("retries"), run.stacks("wall").under("[unseen]"));
        run.within("the waits", waited, 0.9 * truth - run.truth("queued") - unseen..=1.1 * truth);
    }
}

#[test]
fn a_process_in_its_own_pid_namespace_has_its_waits_and_no_signal() {
    let host = Host::new("sleepers.c");
    let run =
        host.shell(Front::Record, QUIET, "unshare -r PROFILED unshare -pf ./host 2").ends_with(0);
    assert_eq!(run.truth("interruptions"), 0.0, "{}", run.title);
    let (stacks, worked) = (run.stacks("wall"), run.truth("long_work"));
    assert!(stacks.under("long_work") > 0.5 * worked, "{}: {stacks:#?}", run.title);
    assert!(stacks.under("parked") > 2.0 * worked, "{}: {stacks:#?}", run.title);
}

#[test]
fn copies_give_the_same_frames_as_the_handler() {
    let host = Host::new("shapes.c");
    for front in FRONTS {
        let [in_place, copied] = ["auto", "copy"].map(|unwind| {
            let options = format!("--rate 5000 --clock both --wall timers --unwind {unwind}");
            let run = host.run(front, &options, "tiny vdso");
            assert_eq!(run.trace().session.unwind, unwind);
            // Only the stacks that no run can miss.
            let ends = [";tiny;", ";reads_clock;wall;seconds;clock_gettime;clock_gettime;"];
            let stacks = ["cpu", "wall"].into_iter().flat_map(|clock| run.stacks(clock).0);
            let stacks = stacks.map(|(stack, _)| stack);
            BTreeSet::from_iter(stacks.filter(|stack| ends.iter().any(|end| stack.ends_with(end))))
        });
        assert!(
            in_place.len() == 2 && in_place.iter().all(|stack| stack.starts_with(";_start;")),
            "{in_place:#?}"
        );
        assert_eq!(in_place, copied);
    }
}

#[test]
fn a_stack_deeper_than_its_copy_is_cut_and_counted() {
    let host = Host::new("shapes.c");
    for front in FRONTS {
        let run = host.run(front, "--rate 1000 --unwind copy --copy-bytes 2048", "vdso deep");
        let stacks = run.stacks("cpu");
        let is_deep = |stack: &str| stack.contains(";descend;descend;");
        let cut =
            stacks.matching(|stack| is_deep(stack) && stack.starts_with(";[truncated];descend;"));
        assert!(cut > 0.05 && cut == stacks.matching(is_deep), "{}: {stacks:#?}", run.title);
        run.counts("copy_overflows", 1);
    }
    let refused = host.attempt(Front::Record, "--unwind copy --copy-bytes 1023", "");
    assert!(refused.outcome.code != Some(0) && refused.outcome.stderr.contains("not 1023"));
}

#[test]
fn hosts_survive_being_read_from_outside() {
    let options = "--rate 10000 --clock both --wall quiet --unwind copy";
    let loading = Host::new("loading.c");
    loading.library("first.so", "library.c -DNAME=in_first");
    loading.library("second.so", "library.c -DNAME=in_other");
    loading.compile(&format!("churn.c {} -o churn", loading.embedding()));
    for front in FRONTS {
        loading.run(front, options, "together").has_samples(20).is_whole();
        loading
            .shell(front, options, "PROFILED ./churn 2000")
            .ends_with(0)
            .has_samples(20)
            .is_whole();
    }
}

#[test]
fn a_watched_child_that_outlives_the_command_is_not_held_up() {
    let host = Host::new("outlives.c");
    // The pipe stays open until the child ends.
    let run = host.shell(Front::Record, QUIET, "PROFILED ./host | cat").ends_with(0);
    run.within("the longest pause", run.truth("pause"), 0.0..=0.3);
}
