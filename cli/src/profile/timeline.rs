//! Puts packed samples in the order of their times, with only a few unpacked at once.

use itertools::Itertools;
use stackbeat_format::read::Packed;

use super::MergedSample;

const BATCH_SAMPLES: usize = 1 << 16;

/// Each thread's samples, in the order of their times.
pub fn by_thread(samples: &Packed<MergedSample>, threads: usize) -> Vec<Packed<MergedSample>> {
    let mut lists = vec![Packed::<MergedSample>::default(); threads];
    samples.iter().for_each(|sample| lists[sample.thread as usize].push(sample));
    for list in lists.iter_mut().filter(|list| !list.iter().is_sorted_by_key(|it| it.time_ns)) {
        let mut batches = in_batches(std::mem::take(list).iter());
        for batch in &mut batches {
            *batch = batch.iter().sorted_by_key(|sample| sample.time_ns).collect();
        }
        *list = batches.iter().map(Packed::iter).kmerge_by(|a, b| a.time_ns < b.time_ns).collect();
    }
    lists
}

pub fn in_batches(samples: impl Iterator<Item = MergedSample>) -> Vec<Packed<MergedSample>> {
    samples.chunks(BATCH_SAMPLES).into_iter().map(Packed::from_iter).collect()
}
