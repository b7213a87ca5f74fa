//! Tells a change from chance. The page's `colors.js` applies the same rule to each box.
//!
//! A function changed if both its time and its share of the run moved, the same way, by more than
//! noise. Time alone moves when the machine is busy; a share alone moves when another function does.

/// Runs of one program differ by this much for reasons that more samples do not remove.
pub const SMALLEST_CHANGE: f64 = 0.05;

/// Time, as sampled in one run.
#[derive(Clone, Copy, Default)]
pub struct Measure {
    pub ns: u64,
    /// The weight of the sample that a typical nanosecond of it came from: Σw² / Σw.
    pub grain_ns: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Slower,
    Faster,
    /// Its time moved, but its share of the run did not follow.
    WithTheRun,
    Noise,
}

impl Verdict {
    pub fn is_change(self) -> bool {
        matches!(self, Self::Slower | Self::Faster)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::WithTheRun => "with the run",
            Self::Noise => "within noise",
        }
    }
}

/// The standard deviations that chance passes, in any of so many `tests`, about once in a hundred.
pub fn threshold(tests: usize) -> f64 {
    (2.0 * (20.0 * tests.max(1) as f64).ln()).sqrt()
}

/// The verdict on a `part` of the `whole` runs, and the largest change of its time that is noise.
pub fn judge(part: [Measure; 2], whole: [Measure; 2], threshold: f64) -> (Verdict, f64) {
    let [before, after] = part.map(|measure| measure.ns as f64);
    let totals = whole.map(|measure| measure.ns as f64);
    let share = (before + after) / (totals[0] + totals[1]);
    let spread = share * (1.0 - share);
    // The binomial variance of a share, had it been the same in both runs.
    let variances =
        [0, 1].map(|run| spread * part[run].grain_ns.max(whole[run].grain_ns) / totals[run]);

    let time_deviation =
        (variances[0] * totals[0].powi(2) + variances[1] * totals[1].powi(2)).sqrt();
    let time_noise = (threshold * time_deviation).max(SMALLEST_CHANGE * before);
    let share_noise =
        (threshold * (variances[0] + variances[1]).sqrt()).max(SMALLEST_CHANGE * spread);
    let time_change = after - before;
    let share_change = after / totals[1] - before / totals[0];
    let verdict = if time_change.abs() <= time_noise {
        Verdict::Noise
    } else if share_change * time_change.signum() <= share_noise {
        Verdict::WithTheRun
    } else if time_change > 0.0 {
        Verdict::Slower
    } else {
        Verdict::Faster
    };
    (verdict, time_noise)
}
