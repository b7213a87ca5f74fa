//! What a comparison comes to. It counts the verdicts that the tables show, so it cannot contradict them.

use itertools::Itertools;

use super::comparison::Comparison;
use super::noise::Verdict::{self, Faster, MaybeFaster, MaybeSlower, Slower, WithTheRun};
use crate::text::{counted, relative_change};

pub fn lines(comparison: &Comparison) -> Vec<String> {
    let whole = comparison.sides.each_ref().map(|side| side.mean_ns(&side.whole));
    // A function counts once for each verdict, but not for a doubt that its other time settles.
    let count = |verdict: Verdict, unless: &[Verdict]| {
        let verdicts = comparison.rows.iter().map(|row| [row.own.verdict, row.total.verdict]);
        let found =
            verdicts.filter(|it| it.contains(&verdict) && !it.iter().any(|it| unless.contains(it)));
        found.count() as u64
    };
    let (slower, faster) = (count(Slower, &[]), count(Faster, &[]));
    let doubts = [(MaybeSlower, Slower), (MaybeFaster, Faster)]
        .map(|(doubt, certain)| (count(doubt, &[certain]), doubt));
    let doubts = Vec::from_iter(doubts.into_iter().filter(|&(count, _)| count > 0));

    let has_findings = slower + faster > 0 || !doubts.is_empty();
    let has_only_run_moved = !has_findings && count(WithTheRun, &[]) > 0;
    let findings = if has_findings {
        let certain = (slower + faster > 0)
            .then(|| format!("{} slower, {faster} faster.", counted(slower, "function")));
        let doubts = doubts
            .iter()
            .map(|&(count, doubt)| format!("{} {}.", counted(count, "function"), doubt.label()));
        certain.into_iter().chain(doubts).join(" ")
    } else if has_only_run_moved {
        "The time moved with the run, and no function stands out.".into()
    } else {
        "No function changed beyond noise.".into()
    };
    let mut lines = vec![format!("Whole run: {}. {findings}", relative_change(whole))];
    if !doubts.is_empty() {
        lines.push(
            "\"Maybe\": the time moved by more than noise, but a busy machine could be the cause. \
             More traces on each side will tell."
                .into(),
        );
    }
    if has_only_run_moved || comparison.rows.iter().any(|row| row.own.verdict == WithTheRun) {
        lines.push(
            "\"With the run\": the time moved and the share did not follow. A busy machine does \
             that, and so does a change to nearly all of the work."
                .into(),
        );
    }
    lines
}
