//! Each function's change from one side to the other.

use std::cmp::Reverse;

use super::measure::Measure;
use super::noise::{self, Judge, Verdict};
use super::side::Side;
use crate::profile::Function;

/// A function with fewer samples than this on both sides together cannot pass the threshold, so it
/// does not raise the threshold for the others.
const FEWEST_SAMPLES: f64 = 8.0;

/// Each pair in it is before, then after.
pub struct Comparison {
    /// One of each name.
    pub functions: Vec<Function>,
    pub sides: [Side; 2],
    /// For each function that has time. The changes come first, and the larger first.
    pub rows: Vec<Row>,
}

/// A position in a side's measures of a function.
#[derive(Clone, Copy)]
enum TimeKind {
    Own,
    Total,
}

pub struct Row {
    pub function: u32,
    pub own: Change,
    pub total: Change,
}

pub struct Change {
    /// The mean of each side's traces.
    pub ns: [u64; 2],
    pub noise_ns: u64,
    pub verdict: Verdict,
}

impl Change {
    /// The greater stands higher in a table.
    pub fn rank(&self) -> (bool, u64) {
        (self.verdict.is_change(), self.ns[0].abs_diff(self.ns[1]))
    }
}

impl Row {
    /// The one of its changes that says the most.
    pub fn finding(&self) -> &Change {
        let weight = |it: &Change| {
            (it.verdict.is_certain(), it.verdict.is_change(), it.verdict != Verdict::Noise)
        };
        if weight(&self.total) > weight(&self.own) { &self.total } else { &self.own }
    }
}

impl Comparison {
    pub fn of(functions: Vec<Function>, sides: [Side; 2]) -> Self {
        let whole = sides.each_ref().map(|side| side.whole);
        let part = |function: usize, kind: TimeKind| {
            let measure = |side: &Side| Some(side.functions.get(function)?[kind as usize]);
            sides.each_ref().map(|side| measure(side).unwrap_or_default())
        };
        let samples = |part: [Measure; 2]| {
            part[0].ns / whole[0].grain_ns() + part[1].ns / whole[1].grain_ns()
        };
        let totals = (0..functions.len()).map(|function| part(function, TimeKind::Total));
        let tests = totals.filter(|&total| samples(total) >= FEWEST_SAMPLES).count();
        let judge = Judge::new(whole, sides.each_ref().map(|side| side.traces), tests);
        let change = |part: [Measure; 2], may_lead| {
            let (verdict, noise_ns) = judge.verdict(part, may_lead);
            let ns = [0, 1].map(|side| sides[side].mean_ns(&part[side]));
            Change { ns, noise_ns: noise_ns as u64, verdict }
        };
        let mut rows = Vec::from_iter((0..functions.len()).map(|function| Row {
            function: function as u32,
            own: change(part(function, TimeKind::Own), true),
            total: change(part(function, TimeKind::Total), false),
        }));
        rows.retain(|row| row.total.ns != [0, 0]);
        // The total of `main` is always most of the run, so such a total counts only if nothing else
        // explains a large change.
        let [before, after] = sides.each_ref().map(|side| side.mean_ns(&side.whole) as f64);
        if noise::is_large(before, after)
            && !rows.iter().any(|row| row.finding().verdict.is_change())
        {
            for row in &mut rows {
                let total = part(row.function as usize, TimeKind::Total);
                row.total = change(total, total[0].ns < whole[0].ns || total[1].ns < whole[1].ns);
            }
        }
        rows.sort_by_key(|row| Reverse(row.finding().rank()));
        Self { functions, sides, rows }
    }
}
