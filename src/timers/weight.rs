//! The weight of a CPU timer's signal: its periods on the tick clock, unless the thread's total would
//! then drift too far from the exact clock, as when its work is in step with the tick.

use core::sync::atomic::Ordering::Relaxed;

use crate::sys;
use crate::sys::clock::{THIS_THREAD, thread_clock, tick_clock};
use crate::threads::ThreadTimers;
use crate::units::Nanos;

/// Each sleep moves the two clocks apart by chance. Most of that must be left to cancel out, since
/// weights that follow the exact clock are too light just after a sleep.
const MOST_DRIFT_TICKS: u64 = 2;

/// Reading the clocks costs half as much as the rest of a sample, and they keep in step while a thread
/// runs without a break. So up to this many of its signals go unchecked, if each is on time. Breaks
/// that fall between ticks make none late, so a thread earns that many only by a long steady run.
const UNCHECKED_SIGNALS: u8 = 7;

impl ThreadTimers {
    /// For the handler, at `now_ns`, of a signal that ends `ticked_ns` of periods.
    #[inline]
    pub(super) fn weigh(&self, ticked_ns: Nanos, tick_ns: Nanos, now_ns: Nanos) -> Nanos {
        let start_ns = self.cpu_from_ns.load(Relaxed);
        self.cpu_from_ns.store(start_ns + ticked_ns, Relaxed);
        let due_ns = start_ns + ticked_ns + self.cpu_moment_ns.load(Relaxed) - self.cpu_period_ns();
        let check = &self.last_check;
        let is_on_time = now_ns < due_ns + check.off_ticks_ns.load(Relaxed) + tick_ns;
        let weight_ns = match check.signals_to_skip.load(Relaxed).checked_sub(1) {
            Some(left) if is_on_time => {
                check.signals_to_skip.store(left, Relaxed);
                ticked_ns
            }
            _ => self.weigh_by_clocks(ticked_ns, tick_ns, now_ns, due_ns).unwrap_or(ticked_ns),
        };
        self.cpu_weighed_ns.store(self.cpu_weighed_ns.load(Relaxed) + weight_ns, Relaxed);
        weight_ns
    }

    /// The signal was due at `due_ns` on the tick clock, if none before it was lost.
    #[inline(never)]
    fn weigh_by_clocks(
        &self,
        ticked_ns: Nanos,
        tick_ns: Nanos,
        now_ns: Nanos,
        due_ns: Nanos,
    ) -> Result<Nanos, sys::Errno> {
        let exact_ns = sys::read_clock(thread_clock(THIS_THREAD))?;
        let ticks_ns = sys::read_clock(tick_clock(THIS_THREAD))?;
        let (check, off_cpu_ns) = (&self.last_check, now_ns - exact_ns);
        let had_a_break = off_cpu_ns > check.off_cpu_ns.swap(off_cpu_ns, Relaxed) + tick_ns / 8;
        let earned = check.earned_skips.load(Relaxed).saturating_mul(2).saturating_add(1);
        let skips = if had_a_break { 0 } else { earned.min(UNCHECKED_SIGNALS) };
        check.earned_skips.store(skips, Relaxed);
        check.signals_to_skip.store(skips, Relaxed);
        check.off_ticks_ns.store(now_ns - ticks_ns, Relaxed);
        let lost_ns = lost_time(ticks_ns - due_ns, self.cpu_period_ns(), tick_ns);
        let from_ns = self.cpu_from_ns.fetch_add(lost_ns, Relaxed) + lost_ns;
        // Where this period ends on the exact clock, however late its signal is.
        let end_ns = exact_ns + from_ns - ticks_ns;
        if !lost_ns.is_zero() {
            self.cpu_weighed_ns.store(end_ns - ticked_ns, Relaxed);
        }
        let (weighed_ns, drift_ns) =
            (self.cpu_weighed_ns.load(Relaxed), MOST_DRIFT_TICKS * tick_ns);
        Ok(ticked_ns.max(end_ns - drift_ns - weighed_ns).min(end_ns + drift_ns - weighed_ns))
    }
}

/// The periods whose signals never came to the handler, as when `sigwait` took them. They stay unsampled.
fn lost_time(overdue_ns: Nanos, period_ns: Nanos, tick_ns: Nanos) -> Nanos {
    // A tick can fall between a signal's delivery and its handler. A timer with a period of one tick
    // is not set again, so the signal for that tick is still to come.
    let may_be_pending = period_ns == tick_ns && overdue_ns < 2 * tick_ns;
    if may_be_pending { Nanos::ZERO } else { period_ns * (overdue_ns / period_ns.0).0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In milliseconds, with a tick of four.
    fn lost(overdue: u64, period: u64) -> u64 {
        let [overdue, period, tick] = [overdue, period, 4].map(Nanos::from_millis);
        lost_time(overdue, period, tick).0 / 1_000_000
    }

    #[test]
    fn a_tick_just_before_the_handler_is_not_taken_for_a_lost_signal() {
        assert_eq!([3, 4, 7].map(|overdue| lost(overdue, 4)), [0, 0, 0]);
    }

    #[test]
    fn other_overdue_periods_are_lost() {
        assert_eq!([lost(8, 4), lost(301, 4), lost(4, 5), lost(5, 5)], [8, 300, 0, 5]);
    }
}
