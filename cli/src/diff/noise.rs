//! Tells a change from chance.
//!
//! A function changed if both its time and its share of the run moved, the same way, by more than
//! noise. Time alone moves when the machine is busy; a share alone moves when another function does.
//! The share of a function that is most of the run can hardly move, so for that one it is enough
//! that the rest of the run did not follow.

use super::measure::Measure;

/// Runs of one program differ by this much for reasons that more samples do not remove.
const SMALLEST_CHANGE: f64 = 0.05;
/// And a function that runs in one stretch by this much, even on a quiet machine.
const SMALLEST_STRETCH_CHANGE: f64 = 0.12;
/// Added to the switches that were seen, as a low count may be chance.
const UNSEEN_SWITCHES: f64 = 4.0;
/// A busy machine seldom stretches the time of a whole run by this factor.
const LARGE_FACTOR: f64 = 1.5;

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

    pub fn is_certain(self) -> bool {
        matches!(self, Self::Slower | Self::Faster)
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

pub fn is_large(before: f64, after: f64) -> bool {
    before.max(after) >= LARGE_FACTOR * before.min(after)
}

/// What all functions are judged by. Each pair in it is before, then after.
pub struct Judge {
    whole: [Measure; 2],
    traces: [f64; 2],
    /// The standard deviations that chance passes, in any of the tests, about once in a hundred.
    threshold: f64,
}

impl Judge {
    pub fn new(whole: [Measure; 2], traces: [usize; 2], tests: usize) -> Self {
        let threshold = (2.0 * (20.0 * tests.max(1) as f64).ln()).sqrt();
        Self { whole, traces: traces.map(|count| count as f64), threshold }
    }

    /// The verdict on a `part` of the runs, and the largest change of its mean time that is noise.
    /// `may_lead` lets the part be found even though it is most of the run.
    pub fn verdict(&self, part: [Measure; 2], may_lead: bool) -> (Verdict, f64) {
        let Self { whole, traces, threshold } = *self;
        let [before, after] = [0, 1].map(|side| part[side].ns / traces[side]);
        let totals = [0, 1].map(|side| whole[side].ns / traces[side]);
        let share = (before + after) / (totals[0] + totals[1]);
        let spread = share * (1.0 - share);
        let grain_ns = part[0].grain_ns().max(part[1].grain_ns());
        let draws = whole.map(|whole| whole.ns / grain_ns.max(whole.grain_ns()));
        // Sampling errs only where a stretch in the function begins or ends. `mixing` is 1 if samples
        // switch as often as independent draws would, and near 0 for a function that runs in one go.
        let switches = part[0].switches + part[1].switches;
        let mixing =
            ((switches + UNSEEN_SWITCHES) / (2.0 * spread * (draws[0] + draws[1]))).min(1.0);
        let variances = draws.map(|draws| mixing * spread / draws);
        let sampling_error =
            (variances[0] * totals[0].powi(2) + variances[1] * totals[1].powi(2)).sqrt();
        let floor = match self.freedom() {
            0.0 => mixing * SMALLEST_CHANGE + (1.0 - mixing) * SMALLEST_STRETCH_CHANGE,
            _ => SMALLEST_CHANGE,
        };
        let noise = |error: f64, ns: f64| (threshold * error.max(sampling_error)).max(floor * ns);

        let (change, time_error) =
            (after - before, self.error(|side| part[side].time_scatter(traces[side])));
        let time_noise = noise(time_error, before);
        if change.abs() <= time_noise {
            return (Verdict::Noise, time_noise);
        }
        let share_error = self.error(|side| part[side].share_scatter(traces[side]));
        let share_error = share_error.max((variances[0] + variances[1]).sqrt());
        let share_change = (after / totals[1] - before / totals[0]) * change.signum();
        let share_follows = share_change > (threshold * share_error).max(floor * spread);

        let rest_error = self.error(|side| part[side].rest_scatter(&whole[side], traces[side]));
        let rest_change = (totals[1] - totals[0] - change) * change.signum();
        let (rest_noise, in_step) =
            (noise(rest_error, totals[0] - before), (totals[0] - before) * change.abs() / before);
        let rest_follows = rest_change > rest_noise.max(in_step - rest_noise);
        let moves_the_run = may_lead && share >= 0.5 && !rest_follows;
        if !share_follows && !moves_the_run {
            return (Verdict::WithTheRun, time_noise);
        }

        let is_large = is_large(before, after);
        // A shared machine can double the time of one stretch. Over many, that averages out.
        let stretches = (switches / (2.0 * (traces[0] + traces[1]))).max(1.0);
        let outruns_machine = moves_the_run && is_large
            || share_follows && change.abs() > before.min(after) / stretches.sqrt();
        let is_certain = match self.freedom() {
            0.0 => outruns_machine,
            _ => outruns_machine && is_large || change.abs() > self.strict_threshold() * time_error,
        };
        let verdict = match (change > 0.0, is_certain) {
            (true, true) => Verdict::Slower,
            (true, false) => Verdict::MaybeSlower,
            (false, true) => Verdict::Faster,
            (false, false) => Verdict::MaybeFaster,
        };
        (verdict, time_noise)
    }

    /// The degrees of freedom of a spread between traces.
    fn freedom(&self) -> f64 {
        self.traces[0] + self.traces[1] - 2.0
    }

    /// The standard error of a change of a mean, from each side's squared deviations from its own.
    fn error(&self, scatter: impl Fn(usize) -> f64) -> f64 {
        let variance = (scatter(0) + scatter(1)).max(0.0) / self.freedom().max(1.0);
        (variance * (1.0 / self.traces[0] + 1.0 / self.traces[1])).sqrt()
    }

    /// The threshold for an error that is itself estimated from a few traces: Student's t, by
    /// Wallace's approximation.
    fn strict_threshold(&self) -> f64 {
        let freedom = self.freedom();
        let deviate = self.threshold * (8.0 * freedom + 3.0) / (8.0 * freedom + 1.0);
        (freedom * (deviate.powi(2) / freedom).exp_m1()).sqrt()
    }
}
