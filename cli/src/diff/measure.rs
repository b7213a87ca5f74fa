//! A part of one side's time, as sums over its traces from which means and spreads follow.

use super::run::Sampled;

/// A trace that lacks the part adds nothing to any sum, so it need not be added.
#[derive(Clone, Copy, Default)]
pub struct Measure {
    pub ns: f64,
    pub switches: f64,
    sample_squares: f64,
    time_squares: f64,
    /// Of its time and the whole trace's.
    products: f64,
    shares: f64,
    share_squares: f64,
}

impl Measure {
    pub fn add(&mut self, part: Sampled, whole: Sampled) {
        let (ns, whole_ns) = (part.ns as f64, whole.ns as f64);
        self.ns += ns;
        self.switches += part.switches as f64;
        self.sample_squares += part.squares;
        self.time_squares += ns * ns;
        self.products += ns * whole_ns;
        self.shares += ns / whole_ns;
        self.share_squares += (ns / whole_ns).powi(2);
    }

    /// The weight of the sample that a typical nanosecond of it came from.
    pub fn grain_ns(&self) -> f64 {
        self.sample_squares / self.ns.max(1.0)
    }

    /// The sum of the squared deviations of its time from the mean of so many `traces`.
    pub fn time_scatter(&self, traces: f64) -> f64 {
        self.time_squares - self.ns.powi(2) / traces
    }

    pub fn share_scatter(&self, traces: f64) -> f64 {
        self.share_squares - self.shares.powi(2) / traces
    }

    /// The same for the rest of the `whole`.
    pub fn rest_scatter(&self, whole: &Self, traces: f64) -> f64 {
        let squares = whole.time_squares - 2.0 * self.products + self.time_squares;
        squares - (whole.ns - self.ns).powi(2) / traces
    }
}
