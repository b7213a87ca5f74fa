//! The table of sampled threads.

mod entry_owner;
mod requests;
mod sent_faults;
mod table;
mod timer_state;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

pub use crate::channel::settings::MAX_THREADS;
use crate::units::{AtomicNanos, Nanos, ThreadId, Tid};
use crate::unwind::{KnownStack, LastStackStore};
use entry_owner::EntryOwner;
use sent_faults::SentFaults;
pub(crate) use table::GrowingTable;
pub(crate) use timer_state::ThreadTimers;

/// Only the thread's own handler changes an entry while its timers run.
#[repr(C, align(64))]
pub struct Thread {
    /// Changes when the entry is freed, so that signals for its last user are ignored.
    pub generation: AtomicU32,
    tid: AtomicU32,
    id: AtomicU64,
    samples: AtomicU32,
    /// Slow walks in a row.
    pub(crate) slow_walks: AtomicU32,
    /// No walk starts before this time.
    pub(crate) resting_until_ns: AtomicNanos,
    pub stack: KnownStack,
    /// The store's memory stays for the entry's next thread.
    pub(crate) last_stack: LastStackStore,
    /// For each clock, the weight of signals that came while it rested.
    pub(crate) carried_ns: [AtomicNanos; 2],
    pub timers: ThreadTimers,
    pub(crate) sent_faults: SentFaults,
}

/// An entry of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadIndex(pub usize);

/// A 32-bit signal's value is an address in the table, so there the table is all in one piece.
const FIRST_ENTRIES: usize = if usize::BITS == 32 { MAX_THREADS } else { table::BLOCK };

// SAFETY: the table and its entries are all atomic integers.
static THREADS: GrowingTable<Thread, FIRST_ENTRIES> = unsafe { core::mem::zeroed() };
/// Apart from the entries, so that a search is quick.
// SAFETY: an owner is an atomic integer.
static OWNERS: [EntryOwner; MAX_THREADS] = unsafe { core::mem::zeroed() };
/// No entry from here on has been used.
static END: AtomicUsize = AtomicUsize::new(0);

impl ThreadIndex {
    #[inline]
    pub fn thread(self) -> &'static Thread {
        // Only a stray signal can name an entry that was never made.
        THREADS.get(self.0).unwrap_or(THREADS.first())
    }
}

/// The entries in use, with their tids.
pub fn all() -> impl Iterator<Item = (ThreadIndex, Tid)> {
    owners().filter_map(|(index, owner)| Some((index, owner.tid()?)))
}

fn owners() -> impl Iterator<Item = (ThreadIndex, &'static EntryOwner)> {
    let used = OWNERS.iter().take(END.load(Acquire));
    used.enumerate().map(|(index, owner)| (ThreadIndex(index), owner))
}

pub fn with_tid(tid: Tid) -> impl Iterator<Item = ThreadIndex> {
    all().filter(move |&(_, other)| other == tid).map(|(index, _)| index)
}

/// `None` if the table is full, or cannot grow.
pub fn add(tid: Tid, id: ThreadId) -> Option<ThreadIndex> {
    for (index, owner) in OWNERS.iter().enumerate().filter(|(_, owner)| owner.is_free()) {
        let thread = THREADS.grow_to(index)?;
        END.fetch_max(index + 1, Release);
        let fill = || {
            thread.tid.store(tid.0, Relaxed);
            thread.id.store(id.0, Relaxed);
        };
        if owner.take(tid, fill) {
            return Some(ThreadIndex(index));
        }
    }
    None
}

/// Frees an entry whose timers are gone.
pub fn remove(index: ThreadIndex) {
    let thread = index.thread();
    thread.generation.fetch_add(1, Relaxed);
    thread.samples.store(0, Relaxed);
    thread.slow_walks.store(0, Relaxed);
    thread.resting_until_ns.store(Nanos::ZERO, Relaxed);
    thread.carried_ns.iter().for_each(|carried| carried.store(Nanos::ZERO, Relaxed));
    thread.stack.forget();
    thread.timers.forget();
    OWNERS[index.0 % MAX_THREADS].free();
}

/// In a forked child, which has neither the threads nor their timers.
pub(crate) fn forget_all() {
    for (index, _) in owners().filter(|(_, owner)| !owner.is_free()) {
        index.thread().sent_faults.forget();
        remove(index);
    }
}

impl Thread {
    #[inline]
    pub fn tid(&self) -> Tid {
        Tid(self.tid.load(Relaxed))
    }

    #[inline]
    pub fn id(&self) -> ThreadId {
        ThreadId(self.id.load(Relaxed))
    }

    /// The count wraps around.
    pub fn sample_count(&self) -> u32 {
        self.samples.load(Relaxed)
    }

    #[inline]
    pub(crate) fn count_sample(&self) {
        self.samples.store(self.sample_count().wrapping_add(1), Relaxed);
    }
}
