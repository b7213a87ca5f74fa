//! Weights match what the host measured of itself, however busy the machine is. How close they come on
//! a quiet one is for `benchmarks` to say.

use std::collections::{BTreeMap, BTreeSet};

use stackbeat_format::Clock;
use support::{
    DEFAULT, FRONTS, Front, Host, Run, around, each_front_with, is_soak, new_threads_error,
    share_error, sized, stretch_error, tick, time_error,
};

const RATES: [&str; 2] = ["--rate 100", "--rate 1000"];

#[test]
fn serial_and_parallel_work_match_their_clocks() {
    let host = Host::new("phases.c");
    for (front, rate) in each_front_with(RATES) {
        let run = host.run(front, rate, "");
        for function in ["serial", "share_50", "share_30", "share_15", "share_5"] {
            run.finds(function);
        }
        run.reconciles(5, 0.02);
    }
}

/// Every tick that meets a new thread is a sample. The few that fall as the work begins or ends,
/// under 2%, can go either way.
#[track_caller]
fn finds_every_tick(run: &Run, function: &str) {
    let ticked = run.truth("ticked");
    let allowed = around(ticked, time_error(0.02 * ticked, tick()));
    run.within(function, run.stacks("cpu").under(function), allowed);
}

#[test]
fn brief_threads_land_on_their_own_functions() {
    let host = Host::new("short_threads.c");
    for (front, rate) in each_front_with(RATES) {
        let seconds = if is_soak() { "8" } else { "0.4" };
        finds_every_tick(&host.run(front, rate, seconds), "short_work");
    }
}

#[test]
fn brief_threads_of_a_library_loaded_later_are_found() {
    let host = Host::new("runs_library.c");
    host.library("threads.so", "short_threads.c");
    finds_every_tick(&host.run(Front::Record, DEFAULT, "./threads.so 0.4"), "short_work");

    let run = host.run(Front::Embedded, "--discover", "./threads.so 1");
    if run.info()["notes"].to_string().contains("needs Linux 6.4") {
        return shows_short_threads_as_unsampled(&run);
    }
    let ticked = run.truth("ticked");
    let allowed = around(ticked, time_error(ticked, tick()));
    run.within("short_work", run.stacks("cpu").under("short_work"), allowed);
}

#[track_caller]
fn shows_short_threads_as_unsampled(run: &Run) {
    let (stacks, used) = (run.stacks("cpu"), run.truth("short_work"));
    let shown = stacks.under("short_work") + stacks.under("[unsampled]");
    // Starting and ending the threads is unsampled too.
    run.within("found or unsampled", shown, used - new_threads_error(1)..=1.5 * used);
}

#[test]
fn brief_threads_that_nothing_announces_show_as_unsampled() {
    let host = Host::new("short_threads.c");
    shows_short_threads_as_unsampled(&host.run(Front::Embedded, "--unregistered", "0.4"));
}

/// Weights that grew with the CPU time since the tick before would give the first half 37.5%.
#[test]
fn work_just_after_a_sleep_keeps_its_share() {
    let samples = f64::from(sized(800, 8000));
    let host = Host::new("wakes.c");
    let run = host.run(Front::Record, RATES[1], &(samples * tick()).to_string());
    let (stacks, truth) = (run.stacks("cpu"), run.truth("ticked_share"));
    let [first, second] = ["after_waking", "before_sleeping"].map(|it| stacks.under(it));
    run.within("the share", first / (first + second), around(truth, share_error(truth, samples)));
}

#[test]
fn work_in_step_with_the_tick_keeps_its_total() {
    let host = Host::new("between_ticks.c");
    for place in ["", "across"] {
        host.run(Front::Record, RATES[1], place).finds("bursts");
    }
}

/// The loop has the sampler's period, on the thread's CPU clock, since a loop on the wall clock drifts
/// against the samples by chance on a busy machine. Samples in step with it would give its
/// first half all of the time or none.
fn keeps_frame_shares(rate: u32, options: &str, samples: u32) {
    let host = Host::new("frame_loop.c");
    let (period, samples) = (1.0 / f64::from(rate), f64::from(samples));
    for front in FRONTS {
        let arguments = format!("{period} 50 {} cpu", samples * period);
        let run = host.run(front, &format!("--rate {rate} {options}"), &arguments);
        let (stacks, truth) = (run.stacks("cpu"), run.truth("first_share"));
        let [first, second] = ["first_part", "second_part"].map(|it| stacks.under(it));
        run.within(
            "the share",
            first / (first + second),
            around(truth, share_error(truth, samples)),
        );
    }
}

#[test]
fn a_loop_with_the_samplers_period_keeps_its_shares() {
    // The period is long, so that the wait for a tick does not scatter the samples over it.
    keeps_frame_shares(25, "", sized(60, 1000));
    keeps_frame_shares(100, "--precise", sized(60, 3000));
}

#[test]
fn a_loop_finer_than_the_tick_keeps_its_shares_when_precise() {
    keeps_frame_shares(500, "--precise", sized(200, 10_000));
}

#[test]
fn precise_sampling_is_not_bound_to_the_tick() {
    let host = Host::new("phases.c");
    for front in FRONTS {
        let run = host.run(front, "--rate 4000 --precise", "serial");
        assert_eq!(run.info()["notes"].to_string(), "[]", "{}", run.title);
        let mut times_ns = Vec::from_iter(run.trace().samples.iter().map(|sample| sample.time_ns));
        times_ns.sort_unstable();
        let mut gaps_ns = Vec::from_iter(times_ns.windows(2).map(|pair| pair[1] - pair[0]));
        gaps_ns.sort_unstable();
        // Most gaps lie within one turn on the CPU, so the median tells nothing of other threads' turns.
        run.within("the usual rate", 1e9 / gaps_ns[gaps_ns.len() / 2] as f64, 3800.0..=4400.0);
        run.finds_but_for("serial", 0.25);
    }
}

/// For each thread of `crowd.c`, how far its weight lies outside what it can truly be: from its life as
/// it saw it, to its life as its parent did.
fn errors_of_elapsed_time(run: &Run) -> Vec<f64> {
    let trace = run.trace();
    let mut weights = BTreeMap::<&[u8], f64>::new();
    for sample in trace.samples.iter().filter(|sample| sample.clock == Clock::Wall) {
        *weights.entry(&trace.threads[&sample.thread].name).or_default() +=
            sample.weight_ns as f64 / 1e9;
    }
    let lives = run.outcome.stdout.lines().filter_map(|line| line.strip_prefix("life "));
    Vec::from_iter(lives.enumerate().map(|(number, life)| {
        let times = Vec::from_iter(life.split(' ').map(|time| time.parse::<f64>().unwrap()));
        let [spawned, began, ended, joined] = times[..] else { panic!("{life}") };
        let weight = weights.get(format!("member{number}").as_bytes()).copied().unwrap_or(0.0);
        weight - weight.clamp(ended - began, joined - spawned)
    }))
}

#[test]
fn under_wall_timers_each_threads_weight_is_its_elapsed_time() {
    let host = Host::new("crowd.c");
    for (front, count) in each_front_with(["1", "50", "500"]) {
        let run =
            host.run(front, "--rate 1000 --clock wall --wall timers", &format!("{count} 0 0.5"));
        let errors = errors_of_elapsed_time(&run);
        let count = errors.len() as f64;
        // The interval stretches furthest while threads have to queue for a CPU.
        let interval = 0.001 + (count + 1.0) * 320e-6;
        run.within(
            "the largest excess",
            errors.iter().copied().fold(0.0, f64::max),
            0.0..=interval,
        );
        // A logger that gets no CPU drops samples. Only those that it counts excuse a lack.
        let dropped = (run.lost("slot_misses") + run.lost("blocked_signals")) as f64;
        let lacking = errors.iter().filter(|&&error| error < -interval).count();
        run.within("the threads that lack time", lacking as f64, 0.0..=dropped);
        let allowed = -(count + dropped) * interval..=count * interval;
        run.within("the error of the sum", errors.iter().sum(), allowed);
    }
}

#[test]
fn in_quiet_mode_each_threads_weight_is_its_elapsed_time() {
    let host = Host::new("crowd.c");
    for (front, count) in each_front_with(["1", "50", "500"]) {
        let run =
            host.run(front, "--rate 1000 --clock wall --wall quiet", &format!("{count} 0 0.7"));
        let errors = errors_of_elapsed_time(&run);
        // A look speaks for at most two intervals and 20 ms, and a life has one at each end.
        let reach = 2.0 * ((errors.len() + 1) as f64 * 40e-6).max(0.001) + 0.02;
        let worst = errors.into_iter().max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap();
        run.within("the worst thread's error", worst, around(0.0, 2.0 * reach));
    }
}

#[test]
fn a_thousand_threads_are_all_sampled_and_take_little_memory() {
    let host = Host::new("crowd.c");
    let run = |front, prefix: &str, arguments: &str| {
        // Among so many busy threads the logger may get no turn, so the slots must hold every sample.
        let options = if front == Front::Embedded { "--rate 1000 --slots 2048" } else { DEFAULT };
        host.shell(front, options, &format!("{prefix} ./host {arguments}")).ends_with(0)
    };
    let [many, one] = ["1000", "1"].map(|count| run(Front::Record, "", count).truth("kib"));
    for front in FRONTS {
        let ours_at_least = run(front, "PROFILED", "1").truth("kib") - one;
        let run = run(front, "PROFILED", "1000 0.002");
        let added = run.truth("kib") - many - ours_at_least;
        run.within("our KiB a thread", added / 999.0, 0.0..=20.0);
        finds_every_tick(&run, "member");
    }
}

#[test]
fn threads_that_get_no_timer_are_reported() {
    let host = Host::new("crowd.c");
    for front in FRONTS {
        // The limit is for each user, so a new user namespace keeps other programs out of it.
        let line = "unshare -r bash -c \"ulimit -i 16; PROFILED ./host 100 0.005\"";
        let run = host.shell(front, DEFAULT, line).ends_with(0);
        assert!(run.notes("ulimit -i").lost("untimed_threads") >= 84, "{:#}", run.info());
        assert_eq!(run.truth("has_own_timer"), 1.0, "{}", run.title);
        // Fewer than 8 of the 100 threads have a timer.
        let (used, error) = (run.truth("member"), new_threads_error(8));
        let unsampled = run.stacks("cpu").under("[unsampled]");
        run.within("the unsampled time", unsampled, 0.92 * used - error..=1.2 * used + error);
    }
}

#[test]
fn a_thread_that_blocks_the_signal_shows_as_unsampled() {
    let host = Host::new("crowd.c");
    for (front, words) in each_front_with(["blocked", "blocked ppoll"]) {
        let run = host.run(front, DEFAULT, &format!("2 0.15 0 {words}"));
        let stacks = run.stacks("cpu");
        assert!(run.lost("blocked_signals") >= 2, "{}: {:#}", run.title, run.info());
        // Under an emulator, the first run of the code around the work can take many ticks.
        run.within("member", stacks.under("member"), 0.0..=run.truth("around_work") + 0.02);
        assert!(
            stacks.under("[unsampled]") > 0.9 * run.truth("member"),
            "{}: {stacks:#?}",
            run.title
        );
    }
}

#[test]
fn the_time_of_signals_that_the_host_took_goes_to_no_later_stack() {
    let host = Host::new("drains.c");
    for rate in RATES {
        host.run(Front::Record, rate, "").finds("in_the_open");
        let run = host.run(Front::Record, rate, "young");
        let allowed = around(run.truth("in_the_open"), new_threads_error(1) + stretch_error(0.01));
        run.within("in_the_open", run.stacks("cpu").under("in_the_open"), allowed);
    }
}

/// Each of these losses is less than the weights may drift by chance. Unnoticed, they would add two thirds.
#[test]
fn the_time_of_single_signals_that_the_host_took_goes_to_no_later_stack() {
    let host = Host::new("blocks_often.c");
    let run = host.run(Front::Record, "--rate 200", "0.0035 1.2 take");
    let truth = run.truth("in_the_open");
    let error = 2.0 * truth * share_error(0.5, 2.0 * truth / tick().max(0.005));
    // The signal after a taken one keeps its moment, which in this rhythm favours the open by a fifth.
    let allowed = truth - error..=1.2 * truth + error;
    run.within("in_the_open", run.stacks("cpu").under("in_the_open"), allowed);
}

/// A long system call holds a signal up in the same way.
#[test]
fn a_late_signal_takes_no_weight_from_the_next() {
    let host = Host::new("blocks_often.c");
    let run = host.run(Front::Record, "--rate 10", "0.05 1.2");
    let weights = run.trace().samples.into_iter().map(|sample| sample.weight_ns as f64 / 1e9);
    // The first samples weigh a tick, or two.
    let least = weights.filter(|&weight| weight > 2.5 * tick()).fold(f64::INFINITY, f64::min);
    run.within("the least weight", least, around(0.1, run.truth("drift") + tick()));
}

#[test]
fn a_thread_that_never_unblocks_the_signal_is_reported() {
    let host = Host::new("crowd.c");
    let arguments = "1 0.6 0.2 blocked for-good";
    host.run(Front::Record, DEFAULT, arguments).counts("blocked_signals", 1);
    host.run(Front::Embedded, DEFAULT, arguments).notes("as it blocked signal 23");
}

fn threads_named(run: &Run, name: &str) -> BTreeSet<(u64, u32)> {
    let threads = run.trace().threads.into_values().filter(|thread| thread.name == name.as_bytes());
    threads.map(|thread| (thread.id, thread.tid)).collect()
}

#[test]
fn two_threads_with_one_tid_stay_apart() {
    let host = Host::new("reused_id.c");
    for (front, options) in
        [(Front::Record, ""), (Front::Embedded, ""), (Front::Embedded, "--unregistered")]
    {
        let line = "unshare -rpf --mount-proc --kill-child bash -c \"PROFILED ./host\"";
        let run = host.shell(front, options, line).ends_with(0);
        assert_eq!(
            Vec::from_iter(threads_named(&run, "twin").iter().map(|ids| ids.1)),
            [500, 500],
            "{}",
            run.title
        );
        run.shows("cpu", "second_life", 0.05);
    }
}

#[test]
fn two_processes_with_one_pid_stay_apart() {
    let host = Host::new("shapes.c");
    let line =
        "unshare -r PROFILED sh -c 'unshare -pf ./host tiny & unshare -pf ./host vdso; wait'";
    let run = host.shell(Front::Record, DEFAULT, line).ends_with(0);
    assert_eq!(Vec::from_iter(threads_named(&run, "host").iter().map(|ids| ids.1)), [1, 1]);
}
