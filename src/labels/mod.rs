//! Each thread's current label set, as one number that a handler or another thread finds by tid.
//!
//! It is apart from the table of sampled threads, so labels hold before a profiler starts and
//! before it has found their thread. The engine's label table knows what the numbers mean.

pub mod linked;
pub mod recorder_link;
mod thread_map;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use crate::threads::{GrowingTable, MAX_THREADS};
use crate::units::{AtomicNanos, Nanos, Tid};
use thread_map::ThreadMap;

/// The most label sets that can be in use at once. A set's id modulo this is its place in the table.
pub const MAX_LABEL_SETS: usize = 8192;
/// The most labels in one set.
pub const MAX_LABELS: usize = 16;
pub const MAX_KEY_BYTES: usize = 64;
pub const MAX_VALUE_BYTES: usize = 256;

/// What a thread says of itself. Each has a cache line, so that threads do not slow each other.
#[repr(C, align(64))]
pub struct ThreadAnnotations {
    /// The id of its label set, or 0.
    pub labels: AtomicU64,
    /// When its unit of work should have ended, or 0 between units.
    pub due_ns: AtomicNanos,
    /// When that unit, or the last, began.
    pub began_ns: AtomicNanos,
    /// How long it was allowed.
    pub deadline_ns: AtomicNanos,
}

// SAFETY: the table and its entries are all atomic integers.
static ANNOTATIONS: GrowingTable<ThreadAnnotations> = unsafe { core::mem::zeroed() };
/// Each entry's tid, or 0 if it is free.
static TIDS: [AtomicU32; MAX_THREADS] = [const { AtomicU32::new(0) }; MAX_THREADS];
/// No entry from here on has been used.
static END: AtomicUsize = AtomicUsize::new(0);

/// The id of the label set of each Java virtual thread that has had one, by `Thread.threadId`, which is
/// positive and never used again. Nothing happens as a virtual thread moves between carriers: a
/// sample asks the JVM which one is mounted, and looks it up here.
pub static VIRTUAL_THREADS: ThreadMap = ThreadMap::new();

/// Counts the logger's passes over the slots.
pub static DRAINS: AtomicU32 = AtomicU32::new(0);
/// For each set, that count when it was last sampled. It is kept until the logger has seen it.
pub static SAMPLED_AT: [AtomicU32; MAX_LABEL_SETS] = [const { AtomicU32::new(0) }; MAX_LABEL_SETS];

/// Every entry that has been used, beside its tid, which is 0 if it is free.
#[inline]
pub fn entries() -> impl Iterator<Item = (&'static AtomicU32, &'static ThreadAnnotations)> {
    let used = TIDS.iter().take(END.load(SeqCst)).enumerate();
    used.filter_map(|(index, owner)| Some((owner, ANNOTATIONS.get(index)?)))
}

/// The id of the label set that a sample of the thread carries, or 0.
#[inline]
pub fn for_sample(tid: Tid) -> u64 {
    let index = TIDS.iter().take(END.load(SeqCst)).position(|owner| owner.load(Acquire) == tid.0);
    sampled(index.and_then(|index| ANNOTATIONS.get(index)).map_or(0, |it| it.labels.load(Relaxed)))
}

/// The same for the virtual thread with that id; `None` if it has no labels.
pub fn for_virtual_thread(thread_id: u64) -> Option<u64> {
    Some(sampled(VIRTUAL_THREADS.find(thread_id)?.labels.load(Relaxed))).filter(|&id| id != 0)
}

#[inline]
fn sampled(id: u64) -> u64 {
    if id != 0 {
        SAMPLED_AT[id as usize % MAX_LABEL_SETS].store(DRAINS.load(Relaxed), Relaxed);
    }
    id
}

/// Gives a thread an entry; `None` if the table is full, or cannot grow.
pub fn claim(tid: Tid) -> Option<&'static ThreadAnnotations> {
    for (index, owner) in TIDS.iter().enumerate().filter(|(_, owner)| owner.load(Relaxed) == 0) {
        let declared = ANNOTATIONS.grow_to(index)?;
        if owner.compare_exchange(0, tid.0, Acquire, Relaxed).is_ok() {
            END.fetch_max(index + 1, SeqCst);
            return Some(declared);
        }
    }
    None
}

/// Frees the entries that `is_gone` picks.
pub fn release(is_gone: impl Fn(&ThreadAnnotations) -> bool) {
    for (owner, declared) in entries().filter(|(_, declared)| is_gone(declared)) {
        declared.labels.store(0, Relaxed);
        declared.due_ns.store(Nanos::ZERO, Relaxed);
        declared.deadline_ns.store(Nanos::ZERO, Relaxed);
        owner.store(0, Release);
    }
}
