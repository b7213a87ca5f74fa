//! The overhead budget.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use stackbeat::{Builder, Profiler, TraceResult, Tracers, thread_id};
use stackbeat_format::Clock;
use support::{
    Folder, assert_at_least, assert_refused, isolated, monotonic_ns, quick, read_clock, ring,
    samples_of, spin, spin_until, trace_in, trace_of, tracer,
};

static COST_NS: AtomicU64 = AtomicU64::new(800_000);

fn costly() -> Tracers {
    tracer(|frames| {
        let end_ns = monotonic_ns() + COST_NS.load(SeqCst);
        while monotonic_ns() < end_ns {}
        frames.push(1);
        TraceResult::Success
    })
}

/// The rate must fall, and rise again when sampling is cheap, with no time lost on the way.
fn fits_its_budget(builder: Builder, clock: Clock) {
    let id =
        if clock == Clock::Cpu { libc::CLOCK_THREAD_CPUTIME_ID } else { libc::CLOCK_MONOTONIC };
    let (ring, truth) = (ring(), || read_clock(id).as_nanos() as u64);
    let intervals = || Vec::from_iter(trace_of(&ring).intervals.iter().map(|i| i.interval_ns));
    let before_ns = truth();
    let profiler = builder.tracers(costly()).ring(&ring).start().unwrap();
    let started_ns = truth();
    let work_until = |is_done: &dyn Fn() -> bool| {
        spin_until(|| {
            spin(10);
            is_done()
        })
    };
    profiler.set_overhead_budget(2.0).unwrap();
    work_until(&|| intervals().last().is_some_and(|&interval_ns| interval_ns > 4_000_000));
    let late = support::ring();
    profiler.attach_ring(&late).unwrap();
    spin(400);
    COST_NS.store(0, SeqCst);
    profiler.set_overhead_budget(100.0).unwrap();
    work_until(&|| intervals().last() < intervals().iter().max());
    let stopping_ns = truth();
    let is_sampled_since = |time_ns| trace_of(&ring).samples.iter().any(|s| s.time_ns > time_ns);
    let time_ns = monotonic_ns();
    work_until(&|| is_sampled_since(time_ns));
    profiler.stop().unwrap();
    let after_ns = truth();

    let (trace, intervals) = (trace_of(&ring), intervals());
    let longest_ns = *intervals.iter().max().unwrap();
    assert_at_least(trace_of(&late).intervals[0].interval_ns, 1_000_001);
    let sampled_ns: u64 = samples_of(&trace, thread_id(), clock).iter().map(|s| s.weight_ns).sum();
    println!("{sampled_ns} of {} ns, with intervals {intervals:?}", after_ns - before_ns);
    let drift_ns = if clock == Clock::Cpu { (2e9 * support::tick()) as u64 } else { 0 };
    let error_ns = 2 * longest_ns + drift_ns;
    let least_ns = (stopping_ns - started_ns).saturating_sub(error_ns);
    assert!((least_ns..after_ns - before_ns + error_ns).contains(&sampled_ns));
}

isolated! {
    fn cpu_timers_fit_a_budget_and_keep_their_total() {
        fits_its_budget(Profiler::builder().rate(1000), Clock::Cpu);
    }

    fn wall_timers_fit_a_budget_and_keep_their_total() {
        fits_its_budget(quick(), Clock::Wall);
    }

    fn a_budget_that_is_no_percentage_is_refused() {
        let profiler = quick().start().unwrap();
        for percent in [0.0, -1.0, 100.5, f64::NAN] {
            assert_refused(profiler.set_overhead_budget(percent), "above 0% and at most 100%");
        }
    }
}

#[test]
fn record_fits_a_budget() {
    let folder = Folder::new();
    folder.refuses("stackbeat record --budget 0 -- true", "above 0%");
    // The brackets keep the pattern from matching its own command, which the trace holds too.
    folder.write(
        "work.sh",
        "until stackbeat info --json trace 2>&1 | grep -qw 'time_n[s]'; do :; done",
    );
    folder.run("stackbeat record -o trace --budget 0.01% --precise -- bash work.sh");
    let trace = trace_in(folder.path("trace"));
    assert!(trace.intervals[0].interval_ns > 1_000_000, "{:?}", trace.intervals);
}
