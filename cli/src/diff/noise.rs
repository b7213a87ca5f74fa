//! Tells a change from chance. The page's `colors.js` applies the same rule to each box.
//!
//! A function changed if both its time and its share of the run moved, the same way, by more than
//! noise. Time alone moves when the machine is busy; a share alone moves when another function does.

/// Runs of one program differ by this much for reasons that more samples do not remove.
pub const SMALLEST_CHANGE: f64 = 0.05;
/// And a function that runs in one stretch by this much, even on a quiet machine.
pub const SMALLEST_STRETCH_CHANGE: f64 = 0.12;
/// Added to the switches that were seen, as a low count may be chance.
pub const UNSEEN_SWITCHES: f64 = 4.0;

/// Time, as sampled in one run.
#[derive(Clone, Copy, Default)]
pub struct Measure {
    pub ns: u64,
    /// The weight of the sample that a typical nanosecond of it came from: Σw² / Σw.
    pub grain_ns: f64,
    /// How often one sample of a thread was in it and the next was not, or the reverse.
    pub switches: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Slower,
    Faster,
    /// Sampling does not explain it, but a machine whose speed drifts could.
    MaybeSlower,
    MaybeFaster,
    /// Its time moved, but its share of the run did not follow.
    WithTheRun,
    Noise,
}

impl Verdict {
    pub fn is_change(self) -> bool {
        !matches!(self, Self::WithTheRun | Self::Noise)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::MaybeSlower => "maybe slower",
            Self::MaybeFaster => "maybe faster",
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
    let grain_ns = part[0].grain_ns.max(part[1].grain_ns);
    let draws = [0, 1].map(|run| totals[run] / grain_ns.max(whole[run].grain_ns));
    // Sampling errs only where a stretch in the function begins or ends. `mixing` is 1 if samples
    // switch as often as independent draws would, and near 0 for a function that runs in one go.
    let switches = (part[0].switches + part[1].switches) as f64;
    let mixing = ((switches + UNSEEN_SWITCHES) / (2.0 * spread * (draws[0] + draws[1]))).min(1.0);
    let variances = draws.map(|draws| mixing * spread / draws);
    let floor = mixing * SMALLEST_CHANGE + (1.0 - mixing) * SMALLEST_STRETCH_CHANGE;

    let time_variance = variances[0] * totals[0].powi(2) + variances[1] * totals[1].powi(2);
    let time_noise = (threshold * time_variance.sqrt()).max(floor * before);
    let share_noise = (threshold * (variances[0] + variances[1]).sqrt()).max(floor * spread);
    let time_change = after - before;
    let share_change = after / totals[1] - before / totals[0];
    // A shared machine can double the time of one stretch. Over many, that averages out.
    let stretches = (switches / 4.0).max(1.0);
    let is_certain = time_change.abs() > before.min(after) / stretches.sqrt();
    let verdict = match (time_change > 0.0, is_certain) {
        _ if time_change.abs() <= time_noise => Verdict::Noise,
        _ if share_change * time_change.signum() <= share_noise => Verdict::WithTheRun,
        (true, true) => Verdict::Slower,
        (true, false) => Verdict::MaybeSlower,
        (false, true) => Verdict::Faster,
        (false, false) => Verdict::MaybeFaster,
    };
    (verdict, time_noise)
}
