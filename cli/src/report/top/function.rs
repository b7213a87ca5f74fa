//! What `--function` adds for a function: its callers, its own lines, its callees and its source.

use std::cmp::Reverse;
use std::io::{self, Write};

use itertools::Itertools;

use super::{source, with_place, write_sections};
use crate::profile::SourceLine;
use crate::profile::call_tree::{CallTree, Weight};
use crate::profile::tree::ROOT;
use crate::report::PartView;

/// `calls` is a tree of locations.
pub fn write(
    out: &mut dyn Write,
    view: PartView,
    calls: &CallTree,
    function: u32,
) -> io::Result<()> {
    let profile = view.profile;
    let location = |node| calls.tree.node(node).item;
    let function_of = |node| profile.function_at(location(node));
    let caller = |node| Some(calls.tree.node(node).parent).filter(|&parent| parent != ROOT);
    // Inlined and outlined copies of a line are one place to the reader.
    let place_of = |node| profile.locations[location(node) as usize].place;
    let list = |sums: &[((u32, SourceLine), Weight)], pick: fn(Weight) -> u64| {
        let entries = sums.iter().map(|&((function, place), weight)| {
            (pick(weight), with_place(profile, function, place))
        });
        entries.filter(|(ns, _)| *ns > 0).sorted_by_key(|(ns, _)| Reverse(*ns)).collect()
    };
    let callers = calls.sum_by(|node| {
        let caller = caller(node).filter(|_| function_of(node) == function)?;
        Some((function_of(caller), place_of(caller)))
    });
    let lines =
        calls.sum_by(|node| (function_of(node) == function).then(|| (function, place_of(node))));
    let callees = calls.sum_by(|node| {
        let caller = caller(node).filter(|&caller| function_of(caller) == function)?;
        Some((function_of(node), place_of(caller)))
    });
    let sections = [
        ("Callers", list(&callers, |weight| weight.total_ns)),
        ("Own time", list(&lines, |weight| weight.self_ns)),
        ("Callees", list(&callees, |weight| weight.total_ns)),
    ];
    write_sections(out, view, function, sections, |(ns, text)| {
        format!("{}  {text}", view.figures(ns))
    })?;
    source::write(
        out,
        view,
        function,
        lines.into_iter().map(|((_, place), weight)| (place, weight)),
    )
}
