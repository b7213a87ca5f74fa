//! What the preload library has mapped, so that it can leave that out of the host's `mlockall`.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::threads::MAX_THREADS;

/// A thread has up to four mappings. One that finds no place is taken for the host's.
const CAPACITY: usize = 4 * MAX_THREADS;

/// A start and a length, both 0 in a free place.
static RANGES: [[AtomicUsize; 2]; CAPACITY] =
    [const { [AtomicUsize::new(0), AtomicUsize::new(0)] }; CAPACITY];
/// No place from here on has been used.
static END: AtomicUsize = AtomicUsize::new(0);

pub(super) fn add(address: usize, bytes: usize) {
    let claim = |(_, [start, _]): &(usize, &[AtomicUsize; 2])| {
        start.load(Relaxed) == 0 && start.compare_exchange(0, address, Acquire, Relaxed).is_ok()
    };
    if let Some((index, [_, length])) = RANGES.iter().enumerate().find(claim) {
        length.store(bytes, Relaxed);
        END.fetch_max(index + 1, Relaxed);
    }
}

pub(super) fn remove(address: usize) {
    if let Some([start, length]) = used().find(|[start, _]| start.load(Relaxed) == address) {
        length.store(0, Relaxed);
        start.store(0, Release);
    }
}

fn used() -> impl Iterator<Item = &'static [AtomicUsize; 2]> {
    RANGES.iter().take(END.load(Relaxed))
}

/// In no order. An end need not be that of a page.
pub fn all() -> impl Iterator<Item = Range<usize>> {
    let ranges = used().map(|[start, length]| (start.load(Relaxed), length.load(Relaxed)));
    ranges
        .filter(|&(start, length)| start != 0 && length != 0)
        .map(|(at, n)| at..at.wrapping_add(n))
}
