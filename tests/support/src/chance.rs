//! How far sampling may stray from the truth by chance.
//!
//! No test gets a second attempt, so a bound must hold in all but about one run in a million. Each
//! comes from the number of samples that the truth calls for. None comes from the trace under test,
//! where a bug could widen its own bound.

use std::ops::RangeInclusive;

/// The standard errors that a bound allows. A normal variable exceeds five once in 1.7 million.
pub const Z: f64 = 5.0;

/// The seconds between two of the kernel's ticks. No CPU timer fires more often.
pub fn tick() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes only the structure on this stack.
    assert_eq!(unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, &mut time) }, 0);
    time.tv_nsec as f64 / 1e9
}

/// The error in the share of that many independent samples that a part of the work gets (binomial).
pub fn share_error(share: f64, samples: f64) -> f64 {
    Z * (share * (1.0 - share) / samples).sqrt()
}

/// The error in a time that independent samples of that weight find (Poisson).
pub fn time_error(seconds: f64, weight: f64) -> f64 {
    Z * (seconds / weight).sqrt() * weight
}

/// The error in the CPU time of one stretch of a thread's work that begins and ends just after a
/// tick. Each interval has exactly one sample, so only the two at the ends are left to chance. And
/// at each end, the weights may have drifted two ticks from the thread's clock.
pub fn stretch_error(interval: f64) -> f64 {
    2.0 * (interval + 2.0 * tick()) + tick()
}

/// The error in the CPU time of new threads, whose first eight samples weigh a tick each.
pub fn new_threads_error(threads: u32) -> f64 {
    time_error(f64::from(threads) * 8.0 * tick(), tick())
}

pub fn around(truth: f64, error: f64) -> RangeInclusive<f64> {
    truth - error..=truth + error
}
