//! Explains a filter that leaves no sample, and suggests what is there.
//!
//! The filters apply one after another. So if nothing is left, the last of them that turned a sample
//! away turned away all that reached it.

use std::collections::BTreeSet;
use std::fmt;

use itertools::Itertools;

use crate::abridge::abridged;
use crate::text::heading;

const MOST_SUGGESTIONS: usize = 8;

/// In the order in which they apply.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum FilterKind {
    Process,
    Thread,
    Label,
    State,
    Time,
    JavaWait,
    Function,
}

#[derive(Default)]
pub struct Rejections {
    kind: Option<FilterKind>,
    /// What the samples had that `kind` turned away.
    names: BTreeSet<String>,
}

/// The error of a filter that leaves nothing.
#[derive(Debug)]
pub struct NothingChosen(String);

impl Rejections {
    pub fn add(&mut self, kind: FilterKind, names: impl IntoIterator<Item = String>) {
        if self.kind < Some(kind) {
            *self = Self { kind: Some(kind), names: BTreeSet::new() };
        }
        if self.kind == Some(kind) {
            self.names.extend(names);
        }
    }

    /// `asked` gives the values of a kind of filter.
    pub fn explain(&self, asked: impl FnOnce(FilterKind) -> Vec<String>) -> NothingChosen {
        let Some(kind) = self.kind else { return NothingChosen("there are no samples".into()) };
        let asked = asked(kind);
        let noun = match kind {
            FilterKind::Time => return NothingChosen(self.names.iter().join("")),
            FilterKind::Label => "label",
            FilterKind::State | FilterKind::JavaWait => "state",
            FilterKind::Process => "process",
            FilterKind::Thread => "thread",
            FilterKind::Function => "function",
        };
        let quoted = asked.iter().map(|pattern| format!("'{pattern}'")).join(" or ");
        let advice = suggest(&asked, self.names.iter().map(String::as_str));
        NothingChosen(format!("no {noun} matches {quoted}; {advice}"))
    }
}

/// Lists the `names` that are most like any of the `patterns`.
pub fn suggest<'a>(patterns: &[String], names: impl Iterator<Item = &'a str>) -> String {
    let words = Vec::from_iter(patterns.iter().map(|it| it.trim_matches('*').to_lowercase()));
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let stem = name.split('(').next().unwrap_or_default();
        let last_part = stem.rsplit(['.', ':', '/']).next().unwrap_or_default();
        let scores = words.iter().map(|word| {
            // Comparing takes time with the product of the lengths.
            let score = |text: &str| strsim::jaro(&heading(word), &heading(text));
            score(&name).max(score(last_part)) + f64::from(u8::from(name.contains(word)))
        });
        scores.fold(0.0, f64::max)
    };
    let scored = Vec::from_iter(names.unique().map(|name| (likeness(name), name)));
    let best = scored
        .iter()
        .k_smallest_by(MOST_SUGGESTIONS, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    let best = best.map(|(_, name)| format!("'{}'", heading(&abridged(name)))).join(", ");
    match scored.len() {
        0 => "the samples have none".into(),
        1..=MOST_SUGGESTIONS => format!("the samples have {best}"),
        all => format!("the nearest of {all} are {best}"),
    }
}

impl fmt::Display for NothingChosen {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "no sample passes the filter: {}", self.0)
    }
}

impl std::error::Error for NothingChosen {}
