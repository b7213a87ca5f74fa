//! A wall sample stands for the span of time that ends at its moment.

use std::ops::Range;

use stackbeat_format::read::Packed;

use super::MergedSample;
use super::timeline::{by_thread, in_batches};

/// Spans that overlap by more are not from one sampler, and stay near their moments.
const MOST_SHIFT_NS: u64 = 100_000_000;

/// Quiet mode logs a thread's running time and its wait for a CPU at one moment, so their spans
/// overlap. This moves each span back until it ends where the next begins.
pub fn lay_end_to_end(samples: &mut Packed<MergedSample>, threads: usize) {
    let lists = by_thread(&std::mem::take(samples), threads);
    for list in lists {
        let mut batches = in_batches(list.iter());
        let mut next_start_ns = u64::MAX;
        for batch in batches.iter_mut().rev() {
            let mut unpacked = Vec::from_iter(batch.iter());
            for sample in unpacked.iter_mut().rev() {
                let earliest_ns =
                    sample.time_ns.saturating_sub(MOST_SHIFT_NS).max(sample.weight_ns);
                sample.time_ns = sample.time_ns.min(next_start_ns.max(earliest_ns));
                next_start_ns = sample.time_ns.saturating_sub(sample.weight_ns);
            }
            *batch = unpacked.into_iter().collect();
        }
        batches.into_iter().for_each(|batch| samples.extend(batch.iter()));
    }
}

/// Cuts a sample down to its part in `range`. Returns false if it has none.
pub fn clip(sample: &mut MergedSample, range: &Range<u64>) -> bool {
    let start_ns = sample.time_ns.saturating_sub(sample.weight_ns).max(range.start);
    sample.time_ns = sample.time_ns.min(range.end);
    sample.weight_ns = sample.time_ns.saturating_sub(start_ns);
    sample.weight_ns > 0
}
