//! A wall sample stands for the span of time that ends at its moment.

use std::ops::Range;

use rustc_hash::FxHashMap;
use stackbeat_format::Clock;
use stackbeat_format::read::{Packed, PackedTrace};

use super::MergedSample;
use super::timeline::{by_thread, in_batches};

/// One late sample must not move all before it far from their moments.
const MOST_SHIFT_NS: u64 = 100_000_000;

/// When the trace's first sample begins, once the spans [lie end to end](lay_end_to_end).
pub fn first_start_ns(trace: &PackedTrace) -> Option<u64> {
    let mut sums_ns = FxHashMap::<u64, u64>::default();
    let starts = trace.samples.iter().map(|sample| {
        if sample.clock != Clock::Wall {
            return sample.time_ns;
        }
        let sum_ns = sums_ns.entry(sample.thread).or_default();
        let earlier_ns = MOST_SHIFT_NS.min(*sum_ns);
        *sum_ns = sum_ns.saturating_add(sample.weight_ns);
        sample.time_ns.saturating_sub(sample.weight_ns).saturating_sub(earlier_ns)
    });
    starts.min()
}

/// Quiet mode logs a thread's running time and its wait for a CPU at one moment, so their spans
/// overlap. This moves each span back until it ends where the next begins, and where there is no
/// room for that, forward.
pub fn lay_end_to_end(samples: &mut Packed<MergedSample>, threads: usize) {
    let lists = by_thread(&std::mem::take(samples), threads);
    for list in lists {
        let mut batches = in_batches(list.iter());
        let mut next_start_ns = u64::MAX;
        for batch in batches.iter_mut().rev() {
            let mut unpacked = Vec::from_iter(batch.iter());
            for sample in unpacked.iter_mut().rev() {
                let earliest_ns = sample.time_ns.saturating_sub(MOST_SHIFT_NS);
                sample.time_ns = sample.time_ns.min(next_start_ns.max(earliest_ns));
                next_start_ns = sample.time_ns.saturating_sub(sample.weight_ns);
            }
            *batch = unpacked.into_iter().collect();
        }
        let mut end_ns = 0_u64;
        for batch in batches {
            samples.extend(batch.iter().map(|sample| {
                end_ns = sample.time_ns.max(end_ns.saturating_add(sample.weight_ns));
                MergedSample { time_ns: end_ns, ..sample }
            }));
        }
    }
}

/// Cuts a sample down to its part in `range`. Returns false if it has none.
pub fn clip(sample: &mut MergedSample, range: &Range<u64>) -> bool {
    let start_ns = sample.time_ns.saturating_sub(sample.weight_ns).max(range.start);
    sample.time_ns = sample.time_ns.min(range.end);
    sample.weight_ns = sample.time_ns.saturating_sub(start_ns);
    sample.weight_ns > 0
}
