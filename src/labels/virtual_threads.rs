//! The label set of each Java virtual thread that has had one, found by that thread's id.
//!
//! Nothing happens as a virtual thread moves between carriers: a sample asks the JVM which one is
//! mounted, and looks it up here.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use crate::sys;

/// The table has three hash tables of 2 to the power of these entries. Each is mapped only when the
/// one before has no room for a thread.
const LEVEL_BITS: [u32; 3] = [12, 16, 20];
/// A thread's entry is among so many in a row, so freeing one leaves no gap that hides another.
const WINDOW: usize = 16;

/// The address of each level, or 0.
static LEVELS: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];

pub struct VirtualThreadEntry {
    /// `Thread.threadId`, which is positive and never used again; or 0 if the entry is free.
    owner: AtomicU64,
    /// The id of its label set, or 0.
    pub labels: AtomicU64,
}

impl VirtualThreadEntry {
    pub fn free(&self) {
        self.labels.store(0, Relaxed);
        self.owner.store(0, Release);
    }
}

/// Empty if the level is not mapped.
fn window(level: &AtomicUsize, bits: u32, id: u64) -> &'static [VirtualThreadEntry] {
    let first = (id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize & !(WINDOW - 1);
    match level.load(Acquire) as *const VirtualThreadEntry {
        start if start.is_null() => &[],
        // SAFETY: the level stays mapped, has more entries than that, and is all atomic integers.
        start => unsafe { core::slice::from_raw_parts(start.add(first), WINDOW) },
    }
}

#[inline]
pub fn is_in_use() -> bool {
    LEVELS[0].load(Relaxed) != 0
}

pub fn find(id: u64) -> Option<&'static VirtualThreadEntry> {
    let mut entries = LEVELS.iter().zip(LEVEL_BITS).flat_map(|(at, bits)| window(at, bits, id));
    entries.find(|entry| entry.owner.load(Acquire) == id).filter(|_| id != 0)
}

/// Gives an entry to a thread that has none; `None` if the table is full, or cannot grow.
pub fn claim(id: u64) -> Option<&'static VirtualThreadEntry> {
    for (level, bits) in LEVELS.iter().zip(LEVEL_BITS) {
        sys::map_once(level, size_of::<VirtualThreadEntry>() << bits).ok()?;
        let takes = |owner: &AtomicU64| owner.compare_exchange(0, id, Acquire, Relaxed).is_ok();
        if let Some(entry) = window(level, bits, id).iter().find(|entry| takes(&entry.owner)) {
            return Some(entry);
        }
    }
    None
}
