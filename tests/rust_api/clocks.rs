use std::sync::mpsc;
use std::time::{Duration, Instant};

use stackbeat::{Profiler, Wall, thread_id};
use stackbeat_format::Clock;
use support::{
    assert_at_least, block_all_signals, isolated, read_clock, ring, samples_of, sleep, spin,
    spin_until, trace_of,
};

/// A thread that sleeps until the sender is dropped.
fn sleeper() -> (u32, mpsc::Sender<()>) {
    let ((tid_sender, tid), (wake, woken)) = (mpsc::channel(), mpsc::channel());
    std::thread::spawn(move || {
        tid_sender.send(thread_id()).unwrap();
        woken.recv().unwrap_err();
    });
    (tid.recv().unwrap(), wake)
}

fn milliseconds(samples: &[&stackbeat_format::read::Sample]) -> u64 {
    samples.iter().map(|sample| sample.weight_ns).sum::<u64>() / 1_000_000
}

fn change_whitelist(mode: Wall) {
    let (tid, _asleep) = sleeper();
    let profiler =
        Profiler::builder().cpu_clock(false).wall_clock(true).wall_mode(mode).start().unwrap();
    let sampled_now = || {
        // A handler may be in flight when the list changes.
        sleep(100);
        let ring = ring();
        let buffer = profiler.attach_ring(&ring).unwrap();
        sleep(200);
        profiler.detach(buffer).unwrap();
        let trace = trace_of(&ring);
        [thread_id(), tid].map(|tid| !samples_of(&trace, tid, Clock::Wall).is_empty())
    };
    assert_eq!(sampled_now(), [true, false]);
    profiler.add_to_whitelist(tid).unwrap();
    assert_eq!(sampled_now(), [true, true]);
    profiler.remove_from_whitelist(thread_id()).unwrap();
    assert_eq!(sampled_now(), [false, true]);
    profiler.remove_from_whitelist(tid).unwrap();
    assert_eq!(sampled_now(), [false, false]);
}

/// Runs for three ticks, and returns its tid and what the kernel's ticks had charged it when it took
/// its last signal.
fn run_briefly() -> (u32, u64) {
    const OWN_TICK_CLOCK: libc::clockid_t = -4;
    let charged = || read_clock(OWN_TICK_CLOCK);
    stackbeat::register_thread();
    for _ in 0..3 {
        let before = charged();
        spin_until(|| charged() > before);
    }
    block_all_signals();
    (thread_id(), charged().as_nanos() as u64)
}

isolated! {
    fn a_sleeping_thread_has_wall_samples_and_no_cpu_samples() {
        let (ring, (tid, _asleep)) = (ring(), sleeper());
        let profiler = Profiler::builder().wall_clock(true).ring(&ring).start().unwrap();
        let start = Instant::now();
        profiler.add_to_whitelist(tid).unwrap();
        spin(500);
        profiler.stop().unwrap();
        let elapsed = start.elapsed().as_millis() as u64;

        let trace = trace_of(&ring);
        let wall = milliseconds(&samples_of(&trace, tid, Clock::Wall));
        assert!((400..elapsed + 20).contains(&wall), "{wall} of {elapsed} ms");
        assert_eq!(samples_of(&trace, tid, Clock::Cpu).len(), 0);
        assert_at_least(milliseconds(&samples_of(&trace, thread_id(), Clock::Wall)), 400);
        assert_at_least(milliseconds(&samples_of(&trace, thread_id(), Clock::Cpu)), 400);
    }

    fn the_wall_clock_ends_no_wait_unless_timers_are_asked_for() {
        let is_interrupted = |builder: stackbeat::Builder| {
            let _profiler = builder.wall_clock(true).rate(1000).start().unwrap();
            unsafe { libc::poll(std::ptr::null_mut(), 0, 200) < 0 }
        };
        assert!(!is_interrupted(Profiler::builder()));
        assert!(is_interrupted(Profiler::builder().wall_mode(Wall::Timers)));
    }

    fn whitelist_changes_take_effect() {
        [Wall::Quiet, Wall::Timers].into_iter().for_each(change_whitelist);
    }

    fn all_threads_includes_later_ones_and_leaves_out_a_removed_one_and_the_logger() {
        let ((early, _early_asleep), (removed, _removed_asleep)) = (sleeper(), sleeper());
        let builder = Profiler::builder().wall_clock(true).wall_all_threads(true);
        let profiler = builder.lend_logger_thread(true).start().unwrap();
        profiler.remove_from_whitelist(removed).unwrap();
        let logger_loop = profiler.logger_loop().unwrap();
        let logger = std::thread::spawn(|| (logger_loop.run(), thread_id()).1);
        let (late, _late_asleep) = sleeper();
        let (before, after) = (ring(), ring());
        profiler.attach_ring(&before).unwrap();
        // Only the logger's loop can find the late thread.
        spin_until(|| !samples_of(&trace_of(&before), late, Clock::Wall).is_empty());
        profiler.flush().unwrap();
        profiler.attach_ring(&after).unwrap();
        sleep(100);
        profiler.stop().unwrap();

        let (trace, logger) = (trace_of(&after), logger.join().unwrap());
        let is_sampled = |tid| !samples_of(&trace, tid, Clock::Wall).is_empty();
        assert_eq!([early, late, removed, logger].map(is_sampled), [true, true, false, false]);
    }

    fn the_detector_times_new_threads_and_frees_the_timers_of_ended_ones() {
        let timers = || std::fs::read_to_string("/proc/self/timers").unwrap().matches("ID:").count();
        let ring = ring();
        let builder = Profiler::builder().thread_detect_interval(Duration::from_millis(5));
        let profiler = builder.ring(&ring).start().unwrap();
        let before = timers();
        let late = std::thread::Builder::new().name("late".into()).spawn(move || {
            spin_until(|| timers() > before);
            spin(200);
        });
        late.unwrap().join().unwrap();
        spin_until(|| timers() == before);
        profiler.stop().unwrap();
        assert_eq!(timers(), 0);

        let trace = trace_of(&ring);
        let late = trace.threads.values().find(|thread| thread.name == b"late").unwrap();
        assert_at_least(milliseconds(&samples_of(&trace, late.tid, Clock::Cpu)), 150);
    }

    fn a_new_threads_ticks_weigh_no_more_than_the_kernel_charged() {
        let ring = ring();
        let profiler = Profiler::builder().rate(1).ring(&ring).start().unwrap();
        let threads = [(); 100].map(|()| std::thread::spawn(run_briefly).join().unwrap());
        profiler.stop().unwrap();

        let trace = trace_of(&ring);
        let (mut all_found_ns, mut all_charged_ns) = (0, 0);
        for (tid, charged_ns) in threads {
            // Later samples stand for an interval.
            let ticks = samples_of(&trace, tid, Clock::Cpu).into_iter().take(8);
            let found_ns: u64 = ticks.map(|sample| sample.weight_ns).sum();
            assert!(found_ns <= charged_ns, "{found_ns} of {charged_ns} ns");
            all_found_ns += found_ns;
            all_charged_ns += charged_ns;
        }
        assert!(all_found_ns > all_charged_ns / 4 * 3, "{all_found_ns} of {all_charged_ns} ns");
    }

    fn intervals_vary() {
        let ring = ring();
        let builder = Profiler::builder().cpu_clock(false).wall_clock(true).wall_mode(Wall::Timers);
        let profiler = builder.ring(&ring).start().unwrap();
        sleep(1000);
        profiler.stop().unwrap();
        let mut times = Vec::from_iter(trace_of(&ring).samples.iter().map(|sample| sample.time_ns));
        times.sort();
        let gaps = Vec::from_iter(times.windows(2).map(|pair| (pair[1] - pair[0]) / 1_000_000));
        let uneven = gaps.iter().filter(|gap| !(8..12).contains(*gap)).count();
        assert!(uneven * 3 > gaps.len(), "{gaps:?}");
    }
}
