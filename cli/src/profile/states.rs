//! One trace's wall time in each state, for `info`.

use itertools::Itertools;
use stackbeat_format::Clock;
use stackbeat_format::read::PackedTrace;

use super::details::{NamedState, by_state};
use super::filter::Filter;
use super::import::import;
use super::merge::{MergedTraces, RawFrame};
use super::{java_waits, sources};
use crate::java::runtime::{is_system_library, is_virtual_machine};
use crate::text::printable;

/// Heaviest first.
pub fn of_trace(trace: &PackedTrace) -> Vec<(NamedState, u64)> {
    with_java_waits(trace).unwrap_or_else(|| {
        let samples = trace.samples.iter().filter(|sample| sample.clock == Clock::Wall);
        // Naming a state allocates, so the samples are summed first.
        let weights = samples.map(|sample| (sample.state, sample.weight_ns)).into_grouping_map();
        let sums = weights.reduce(|sum, _, ns| sum.saturating_add(ns)).into_iter();
        by_state(sums.map(|(state, ns)| (NamedState::new(state, &trace.session.arch), ns)))
    })
}

/// `None` for a trace with no Java, or one whose stacks are past a limit: `info` describes that too.
fn with_java_waits(trace: &PackedTrace) -> Option<Vec<(NamedState, u64)>> {
    let has_jvm = trace.modules.values().any(|it| is_virtual_machine(&printable(&it.path)));
    if !has_jvm && trace.names.is_empty() {
        return None;
    }
    let mut merged = MergedTraces::empty(Clock::Wall);
    import(&mut merged, trace, 0, &Filter::default(), Clock::Wall).ok()?;
    if !has_jvm && !merged.frames.values.iter().any(|it| matches!(it, RawFrame::Java { .. })) {
        return None;
    }
    merged.binaries.resolve_locally(|path| is_virtual_machine(path) || is_system_library(path));
    let sources = sources::of_all(&merged);
    java_waits::name(&mut merged, &sources);
    let weights = merged.samples.iter().map(|it| (it.details, it.weight_ns)).into_grouping_map();
    let sums = weights.reduce(|sum, _, ns| sum.saturating_add(ns)).into_iter();
    Some(by_state(sums.map(|(at, ns)| (merged.details.values[at as usize].state.clone(), ns))))
}
