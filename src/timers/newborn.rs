//! Samples a new thread on each of its first ticks, weighted as the kernel charged it.
//!
//! Most threads that end within an interval would otherwise go unseen, and all would lose the time
//! after their last tick.

use core::sync::atomic::Ordering::Relaxed;

use crate::sampler::Sampler;
use crate::sys;
use crate::sys::clock::{THIS_THREAD, tick_clock};
use crate::threads::ThreadTimers;
use crate::units::Nanos;

/// After this many ticks a thread has shown that it lasts, and is sampled at the session's rate.
pub(super) const NEWBORN_TICKS: u8 = 8;

impl Sampler {
    /// Returns the signal's weight.
    #[cold]
    pub(super) fn newborn_timer_fired(
        &self,
        timers: &ThreadTimers,
        ticks_left: u8,
        overruns: u32,
    ) -> Nanos {
        timers.newborn_ticks_left.store(ticks_left, Relaxed);
        // A long system call can take several ticks, and gives one signal. And a tick is worth less
        // when a hypervisor or an interrupt has taken some of it.
        let read_ticks = || sys::read_clock(tick_clock(THIS_THREAD)).unwrap_or_default();
        let ticked_ns = read_ticks();
        let charged_ns = ticked_ns - timers.cpu_from_ns.swap(ticked_ns, Relaxed);
        // Any more is the time of signals that never came here.
        let charged_ns =
            charged_ns.min(self.cpu_period_ns() * (u64::from(overruns) + 1) + self.tick_ns);
        // On a `nohz_full` CPU this clock runs between ticks too. There only a whole tick makes up
        // for the time after the thread's last one.
        let is_part_of_a_tick = charged_ns < self.tick_ns && read_ticks() != ticked_ns;
        let _ = match ticks_left {
            0 => self.begin_intervals(timers, THIS_THREAD, ticked_ns),
            _ => timers.cpu.fire_soon(self.cpu_period_ns()),
        };
        if is_part_of_a_tick { self.tick_ns } else { charged_ns }
    }
}
