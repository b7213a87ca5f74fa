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

impl ThreadTimers {
    /// For the handler of a signal that ends `ticked_ns` of periods.
    #[inline]
    pub(super) fn weigh(&self, ticked_ns: Nanos, tick_ns: Nanos) -> Nanos {
        let period_ns = self.cpu_period_ns();
        // A sample also weighs the rest of its period, which is yet to come.
        let rest_ns = period_ns - self.cpu_moment_ns.load(Relaxed);
        let from_ns = self.cpu_from_ns.load(Relaxed) + ticked_ns;
        self.cpu_from_ns.store(from_ns, Relaxed);
        let Ok(used_ns) = sys::read_clock(thread_clock(THIS_THREAD)) else { return ticked_ns };
        let (mut end_ns, drift_ns) = (used_ns + rest_ns, MOST_DRIFT_TICKS * tick_ns);
        let weighed_ns = self.cpu_weighed_ns.load(Relaxed);
        // A signal that is late is no drift, and nor are those that never came here, as when `sigwait`
        // took them. With a period of one tick, either can wait until it shows as a lag.
        if period_ns > tick_ns || end_ns > weighed_ns + ticked_ns + drift_ns {
            let now_ns = sys::read_clock(tick_clock(THIS_THREAD)).unwrap_or_default();
            let late_ns = now_ns - (from_ns - rest_ns);
            let lost_ns = period_ns * (late_ns / period_ns.0).0;
            end_ns -= late_ns - lost_ns;
            if !lost_ns.is_zero() {
                // Those periods stay unsampled.
                self.cpu_from_ns.store(from_ns + lost_ns, Relaxed);
                self.cpu_weighed_ns.store(end_ns, Relaxed);
                return ticked_ns;
            }
        }
        let (least_ns, most_ns) = (end_ns - drift_ns - weighed_ns, end_ns + drift_ns - weighed_ns);
        let weight_ns = ticked_ns.max(least_ns).min(most_ns);
        self.cpu_weighed_ns.store(weighed_ns + weight_ns, Relaxed);
        weight_ns
    }
}
