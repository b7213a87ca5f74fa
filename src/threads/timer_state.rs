//! A thread's timers, and where each stands in its interval. `timers` is what drives them.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

use super::requests::Requests;
use crate::sys::perf_event::PerfEvent;
use crate::sys::timer::Timer;
use crate::units::{AtomicNanos, Nanos};

pub struct ThreadTimers {
    pub(crate) cpu: Timer,
    pub(crate) wall: Timer,
    pub requests: Requests,
    /// One more than the index of the thread's watch, or 0.
    pub(crate) watch: AtomicU32,
    /// Where the interval of the next CPU signal begins, on the thread's tick clock.
    pub(crate) cpu_from_ns: AtomicNanos,
    /// How far into that interval the signal is due.
    pub(crate) cpu_moment_ns: AtomicNanos,
    /// How far the weights so far reach, on the thread's exact clock.
    pub(crate) cpu_weighed_ns: AtomicNanos,
    pub(crate) last_check: ClockCheck,
    /// The period of the CPU timer or the event, which a budget may since have changed.
    pub(crate) cpu_period_ns: AtomicNanos,
    /// Where the interval of the next wall signal begins and ends.
    pub(crate) wall_from_ns: AtomicNanos,
    pub(crate) wall_until_ns: AtomicNanos,
    pub(crate) last_wall_signal: WallCounters,
    pub(crate) random: AtomicU64,
    pub(crate) event: PerfEvent,
    /// The event's next signal is its first, and comes after a period of another length.
    pub(crate) is_first: AtomicBool,
    pub(crate) newborn_ticks_left: AtomicU8,
}

/// What a CPU signal found when it last read the thread's clocks.
pub(crate) struct ClockCheck {
    /// The time less the exact clock, and less the tick clock.
    pub off_cpu_ns: AtomicNanos,
    pub off_ticks_ns: AtomicNanos,
    pub signals_to_skip: AtomicU8,
    /// What that started from.
    pub earned_skips: AtomicU8,
}

/// What the kernel had counted for a thread at a wall signal.
pub(crate) struct WallCounters {
    /// The time less the thread's CPU time, or 0 before the first signal.
    pub off_cpu_ns: AtomicNanos,
    pub sleeps: AtomicU32,
    pub major_faults: AtomicU32,
}

impl ThreadTimers {
    pub fn cpu_period_ns(&self) -> Nanos {
        self.cpu_period_ns.load(Relaxed)
    }

    pub fn has_cpu(&self) -> bool {
        self.cpu.exists() || self.event.exists()
    }

    #[inline]
    pub fn has_wall(&self) -> bool {
        self.wall.exists() || self.is_watched()
    }

    #[inline]
    pub(crate) fn is_watched(&self) -> bool {
        self.watch.load(Relaxed) != 0
    }

    pub(crate) fn has_perf_event(&self) -> bool {
        self.event.exists()
    }

    pub(super) fn forget(&self) {
        self.cpu.forget();
        self.wall.forget();
        self.last_wall_signal.off_cpu_ns.store(Nanos::ZERO, Relaxed);
        self.requests.forget();
        self.watch.store(0, Relaxed);
        self.newborn_ticks_left.store(0, Relaxed);
        self.event.forget();
    }
}
