//! The start of a channel: the counters and marks that handlers share with the logger.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use stackbeat_format::Loss;

use super::markers::MarkerCounts;
use super::settings::MAX_SLOTS;
use crate::arch::guarded_load;
use crate::units::{AtomicNanos, Nanos};
use crate::unwind::CopyHints;

/// The kernel's work to deliver a signal and return from it, which a handler cannot time.
const DELIVERY_NS: Nanos = Nanos::from_micros(20);
/// A budget stretches the interval no further.
pub const LONGEST_INTERVAL_NS: Nanos = Nanos::from_secs(1);

/// Zero at first. It is all atomics, so any bytes are one, whoever writes them and whenever.
#[repr(C, align(64))]
pub struct ChannelHead {
    /// Set from the start, like the last field, to show a write that runs in from either side.
    pub first_guard: Mark,
    pub claims: AtomicU32,
    /// How many samples and notices have been published.
    pub published: AtomicU64,
    pub closed: Mark,
    pub cost: SamplingCost,
    pub urgency: UnwindUrgency,
    pub losses: Losses,
    /// Set once the recorder has opened the process's memory.
    pub readable: Mark,
    pub markers: MarkerCounts,
    pub label_tables: LabelTables,
    pub last_guard: Mark,
    pub copy_hints: CopyHints,
    pub states: [AtomicU64; MAX_SLOTS],
}

impl ChannelHead {
    pub fn set_guards(&self) {
        self.first_guard.set();
        self.last_guard.set();
    }
}

/// A word that no stray write is likely to leave as it is, or to make.
#[repr(transparent)]
pub struct Mark(AtomicU64);

impl Mark {
    const SET: u64 = 0x9d2c_5680_b5e3_71af;

    pub fn set(&self) {
        self.0.store(Self::SET, Relaxed);
    }

    #[inline]
    pub fn is_set(&self) -> bool {
        self.0.load(Relaxed) == Self::SET
    }
}

/// Where a recorded process keeps its labels, for the recorder to read those of blocked threads.
#[repr(C)]
pub struct LabelTables {
    pub address: AtomicU64,
    /// Set once the process has made any.
    pub in_use: Mark,
}

impl LabelTables {
    pub(crate) fn announce(&self, address: u64, is_in_use: bool) {
        // Each new set comes here, and a store would take the cache line from other threads.
        if !self.in_use.is_set() {
            self.address.store(address, Relaxed);
            if is_in_use {
                self.in_use.set();
            }
        }
    }
}

/// What sampling costs, and the interval that a budget has made of it. It lies in the channel, so
/// that under `record` one budget can steer every process.
#[repr(C)]
pub struct SamplingCost {
    /// If it is longer than the configured interval, it takes that one's place.
    pub slowed_interval_ns: AtomicNanos,
    /// The time that signals have taken so far.
    pub signals_ns: AtomicNanos,
}

impl SamplingCost {
    #[inline]
    pub(crate) fn count_signal(&self, handler_ns: Nanos) {
        self.signals_ns.fetch_add(handler_ns + DELIVERY_NS, Relaxed);
    }
}

/// When a copied stack must be unwound at once, before the code that it was in can vanish. A wake-up
/// costs more than a sample, so this holds only while a runtime is loading or discarding code.
#[repr(C)]
pub struct UnwindUrgency {
    /// 0 until the logger has first looked at the runtime, which is urgent too.
    until_ns: AtomicNanos,
    /// A word of the runtime that changes when it loads code, or 0, and its value as last seen.
    watched: AtomicU64,
    seen: AtomicU64,
}

impl UnwindUrgency {
    pub fn extend_to(&self, time_ns: Nanos) {
        self.until_ns.fetch_max(time_ns, Relaxed);
    }

    /// The address must be a multiple of 8, in a library that stays loaded.
    pub fn watch(&self, address: u64, value: u64) {
        self.seen.store(value, Relaxed);
        self.watched.store(address, Relaxed);
    }

    #[inline]
    pub(crate) fn holds_at(&self, time_ns: Nanos) -> bool {
        let (address, seen) = (self.watched.load(Relaxed), self.seen.load(Relaxed));
        !(Nanos(1)..=time_ns).contains(&self.until_ns.load(Relaxed))
            || (address != 0 && guarded_load(address & !7).is_some_and(|word| word != seen))
    }
}

/// Counts of all that was dropped or cut, which every report shows.
#[repr(transparent)]
pub struct Losses([AtomicU64; Loss::ALL.len()]);

impl Losses {
    /// Counts one loss, and returns how many there were before it.
    pub fn count(&self, loss: Loss) -> u64 {
        self.add(loss, 1)
    }

    pub fn add(&self, loss: Loss, more: u64) -> u64 {
        self.0.get(loss as usize).map_or(0, |count| count.fetch_add(more, Relaxed))
    }

    pub fn get(&self, loss: Loss) -> u64 {
        self.0.get(loss as usize).map_or(0, |count| count.load(Relaxed))
    }
}
