//! Decides who made a call: the function below it on the shadow stack, or an uninstrumented one
//! between the two, such as `qsort`.
//!
//! A call site outside the caller does not prove the second. Compilers put hooks into inlined
//! functions too, and give them the return address of the function that they were inlined into.

use rustc_hash::FxHashSet;

use super::{RawEdge, Tally, TimedEdge};
use crate::profile::{Function, Location, SourceLine};

/// What the frames are called.
pub struct FrameNames<'a> {
    /// By frame, its locations, outermost first.
    pub expansions: &'a [Vec<u32>],
    /// By frame, whether it is an address that no symbol covers.
    pub is_nameless: &'a [bool],
    pub locations: &'a [Location],
    pub functions: &'a [Function],
}

impl FrameNames<'_> {
    fn locations_of(&self, frame: u32) -> impl DoubleEndedIterator<Item = Location> {
        self.expansions[frame as usize].iter().map(|&at| self.locations[at as usize])
    }

    /// The function whose code holds `frame`, whatever was inlined there.
    fn host(&self, frame: u32) -> Location {
        self.locations[self.expansions[frame as usize][0] as usize]
    }

    fn module(&self, function: u32) -> &str {
        &self.functions[function as usize].module
    }
}

pub fn attribute(raw: &[(RawEdge, Tally)], names: &FrameNames) -> Vec<TimedEdge> {
    let function = |frame| names.host(frame).function;
    let ends = raw.iter().flat_map(|(edge, _)| edge.caller.into_iter().chain([edge.callee]));
    let instrumented = FxHashSet::from_iter(ends.map(function));
    let entered_from =
        FxHashSet::from_iter(raw.iter().map(|(edge, _)| (Some(edge.callee), edge.call_site)));
    let origin = |edge: &RawEdge, site: u32| {
        let (caller, host) = (edge.caller.map(function), names.host(site));
        if let Some(own) = names.locations_of(site).rfind(|at| Some(at.function) == caller) {
            return Some((None, own.place));
        }
        let is_inlined = entered_from.contains(&(edge.caller, Some(site)));
        let may_be_the_caller = names.is_nameless[site as usize]
            && caller.is_some_and(|caller| names.module(caller) == names.module(host.function));
        let is_between =
            !is_inlined && !may_be_the_caller && !instrumented.contains(&host.function);
        is_between.then_some((Some(host.function), host.place))
    };
    let named = raw.iter().map(|&(edge, mut tally)| {
        let (caller, callee) = (edge.caller.map(function), function(edge.callee));
        let found = edge.call_site.and_then(|site| origin(&edge, site));
        let (through, place): (_, SourceLine) = found.unwrap_or_default();
        // Two addresses can have one name, as the variants of a C++ destructor have.
        if caller == Some(callee) {
            tally.outermost_cycles = 0;
        }
        TimedEdge { thread: edge.thread, caller, through, place, callee, tally }
    });
    named.collect()
}
