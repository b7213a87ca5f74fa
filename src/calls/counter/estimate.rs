//! Stands in for the cycle counter, for good, once any thread has turned it off.
//!
//! Calls that are open or counted already are in cycles, so this turns the clock's time into those.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::guarded_cycles;
use crate::sampler::Sampler;
use crate::sys;
use crate::sys::clock::{is_counter_off, now_ns, with_counter_on};
use crate::sys::signal_set::SignalSet;
use crate::units::Nanos;

/// Long enough to find the rate to a few parts in ten thousand.
const MEASURING_NS: Nanos = Nanos::from_millis(1);
const FRACTION_BITS: u32 = 32;

static IS_CLAIMED: AtomicBool = AtomicBool::new(false);
/// The two fields of the scale. The rate is written last, and is 0 until then.
static OFFSET: AtomicU64 = AtomicU64::new(0);
static RATE: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy)]
struct Scale {
    offset: u64,
    /// Cycles in a nanosecond, in fixed point.
    rate: u64,
}

impl Scale {
    const NANOSECONDS: Self = Self { offset: 0, rate: 1 << FRACTION_BITS };

    /// `None` if the counter is off.
    fn measure() -> Option<Self> {
        if is_counter_off() {
            return None;
        }
        let (start_ns, start) = read_both()?;
        sys::sleep(MEASURING_NS);
        let (end_ns, end) = read_both()?;
        let cycles = end.checked_sub(start)?.checked_mul(1 << FRACTION_BITS)?;
        let rate = cycles.checked_div(end_ns.checked_sub(start_ns)?)?.max(1);
        Some(Self { offset: end.wrapping_sub(Self { offset: 0, rate }.cycles_at(end_ns)), rate })
    }

    fn cycles_at(self, time_ns: u64) -> u64 {
        let scaled = u128::from(time_ns).wrapping_mul(self.rate.into()) >> FRACTION_BITS;
        self.offset.wrapping_add(scaled as u64)
    }
}

/// The time and the counter, from the least disturbed of a few attempts.
fn read_both() -> Option<(u64, u64)> {
    let attempts = (0..8).filter_map(|_| {
        let (before, time_ns, after) = (guarded_cycles()?, now_ns(), guarded_cycles()?);
        Some((after.wrapping_sub(before), time_ns, before.midpoint(after)))
    });
    attempts.min().map(|(_, time_ns, cycles)| (time_ns.0, cycles))
}

#[inline]
pub(crate) fn is_in_use() -> bool {
    RATE.load(Relaxed) != 0
}

/// The first call puts the estimate in use.
#[cold]
#[inline(never)]
pub fn cycles() -> u64 {
    let scale = match RATE.load(Acquire) {
        0 => begin(),
        rate => Scale { offset: OFFSET.load(Relaxed), rate },
    };
    scale.cycles_at(now_ns().0)
}

/// A thread that loses the race uses its own scale this once, since a hook must not wait.
#[inline(never)]
fn begin() -> Scale {
    let mask = SignalSet::ASYNCHRONOUS.apply(libc::SIG_BLOCK);
    let measured = with_counter_on(Scale::measure);
    mask.apply(libc::SIG_SETMASK);
    let scale = measured.unwrap_or(Scale::NANOSECONDS);
    if IS_CLAIMED.swap(true, Relaxed) {
        return scale;
    }
    OFFSET.store(scale.offset, Relaxed);
    RATE.store(scale.rate, Release);
    let message: &[u8] = match measured {
        Some(_) => {
            b"a thread turned off the cycle counter, so brief calls seem longer than they are"
        }
        None => b"a thread turned off the cycle counter for good, so the times of calls are wrong",
    };
    if let Some(sampler) = Sampler::enter() {
        sampler.note(message, None);
    }
    scale
}
