//! `top`: functions by their own or total time, and the details of chosen functions.

mod function;
mod source;
mod timed;

use std::cmp::Reverse;
use std::io::{self, Write};

use itertools::Itertools;
use rustc_hash::FxHashSet;
use stackbeat_format::Clock;

use super::{PartView, SortOrder};
use crate::abridge::abridged;
use crate::health::stacks::UNSAMPLED;
use crate::output::Paint;
use crate::profile::call_tree::{CallTree, Weight};
use crate::profile::tree::ROOT;
use crate::profile::{Function, Profile, SourceLine, details};
use crate::text::{counted, file_name};

const MAX_ROWS: usize = 40;
/// How many of the chosen functions are shown in detail.
const MAX_DETAILED: usize = 10;

pub fn write(out: &mut dyn Write, view: PartView) -> io::Result<()> {
    let PartView { profile, part, args, .. } = view;
    let calls = CallTree::of_locations(profile, part);
    let mut rows = calls.sum_by(|node| Some(profile.function_at(calls.tree.node(node).item)));
    if !part.timed.is_empty() {
        timed::write(out, view, &rows)?;
        if rows.is_empty() {
            return Ok(());
        }
        writeln!(out, "\nSamples")?;
    }
    if args.sort == SortOrder::Total {
        rows.sort_by_key(|(_, weight)| Reverse(weight.total_ns));
    }
    if profile.clock == Clock::Wall {
        write_states(out, view)?;
        // A JVM has many threads that idle for the whole run, which would bury the program's waits.
        rows.sort_by_key(|(function, _)| profile.idle_functions.contains(function));
    }
    write_table(out, view, &rows, &trunk(profile, &calls, &rows))?;
    let filter = &args.profile.filter;
    if !filter.chooses_functions() {
        return Ok(());
    }

    rows.retain(|&(function, _)| filter.keeps_function(&profile.functions[function as usize].name));
    rows.sort_by_key(|(_, weight)| Reverse(weight.total_ns));
    for &(function, _) in rows.iter().take(MAX_DETAILED) {
        function::write(out, view, &calls, function)?;
    }
    if rows.len() > MAX_DETAILED {
        let rest = counted((rows.len() - MAX_DETAILED) as u64, "more function");
        writeln!(out, "\n... {rest} match")?;
    }
    Ok(())
}

/// The first rows, and then those of the others that must not be missed.
fn write_table(
    out: &mut dyn Write,
    view: PartView,
    rows: &[(u32, Weight)],
    trunk: &FxHashSet<u32>,
) -> io::Result<()> {
    let PartView { profile, paint, whole_ns, .. } = view;
    // Where not all rows fit, no room goes to one that has none of the time that they are sorted by.
    let is_welcome = |(_, weight): &(u32, Weight)| {
        rows.len() <= MAX_ROWS || weight.self_ns > 0 || view.args.sort == SortOrder::Total
    };
    let (mut first, mut others): (Vec<_>, Vec<_>) = rows.iter().copied().partition(is_welcome);
    others.splice(..0, first.split_off(first.len().min(MAX_ROWS)));
    let (mut notable, hidden): (Vec<_>, Vec<_>) = others.iter().partition(|(function, weight)| {
        let is_idle = profile.idle_functions.contains(function) && weight.self_ns >= whole_ns / 100;
        // A function that only calls others can still be where the time goes.
        let is_heavy = weight.total_ns >= whole_ns / 4 && !trunk.contains(function);
        is_idle || is_heavy || profile.functions[*function as usize].name == UNSAMPLED
    });
    notable.sort_by_key(|(function, weight)| {
        (profile.idle_functions.contains(function), Reverse(weight.total_ns))
    });
    writeln!(out, "{}", paint.bold(&format!("{:>17}  {:>17}  Function", "Self", "Total")))?;
    for &(function, weight) in first.iter().chain(&notable) {
        let (own, total) = (view.figures(weight.self_ns), view.figures(weight.total_ns));
        writeln!(
            out,
            "{own}  {total}  {}",
            with_module(&profile.functions[function as usize], paint)
        )?;
    }
    if !hidden.is_empty() {
        let rest = format!("... {}", counted(hidden.len() as u64, "more function"));
        let own = view.figures(hidden.iter().map(|(_, weight)| weight.self_ns).sum());
        writeln!(out, "{own}  {:17}  {}", "", paint.dim(&rest))?;
    }
    Ok(())
}

/// The functions, such as `_start`, that call another which has nine tenths of the sampled time too.
fn trunk(profile: &Profile, calls: &CallTree, rows: &[(u32, Weight)]) -> FxHashSet<u32> {
    let sampled = rows.iter().filter(|it| profile.functions[it.0 as usize].name != UNSAMPLED);
    let most_ns = sampled.map(|(_, weight)| weight.self_ns).sum::<u64>() / 10 * 9;
    let heavy =
        FxHashSet::from_iter(rows.iter().filter(|it| it.1.total_ns >= most_ns).map(|it| it.0));
    let inner = calls.tree.nodes().filter(|(_, node)| node.parent != ROOT);
    let inner = inner.filter(|(_, node)| heavy.contains(&profile.function_at(node.item)));
    let pairs = inner.map(|(_, node)| {
        [calls.tree.node(node.parent).item, node.item].map(|at| profile.function_at(at))
    });
    pairs
        .filter(|[caller, callee]| caller != callee && heavy.contains(caller))
        .map(|[caller, _]| caller)
        .collect()
}

/// A heading, and the entries under it.
type Section<T> = (&'static str, Vec<T>);

/// A function's name, and then each section that is not empty.
fn write_sections<T>(
    out: &mut dyn Write,
    view: PartView,
    function: u32,
    sections: impl IntoIterator<Item = Section<T>>,
    row: impl Fn(T) -> String,
) -> io::Result<()> {
    writeln!(out, "\n{}", view.paint.bold(&view.profile.functions[function as usize].name))?;
    for (heading, entries) in sections.into_iter().filter(|(_, entries)| !entries.is_empty()) {
        writeln!(out, "  {heading}\n{}", entries.into_iter().map(&row).format("\n"))?;
    }
    Ok(())
}

fn with_module(function: &Function, paint: Paint) -> String {
    match file_name(&function.module) {
        "" => abridged(&function.name).into(),
        module => format!("{}  {}", abridged(&function.name), paint.dim(&format!("({module})"))),
    }
}

/// A function, and a place in it or in its caller.
fn with_place(profile: &Profile, function: u32, place: SourceLine) -> String {
    let name = abridged(&profile.functions[function as usize].name);
    match (profile.files[place.file as usize].as_str(), place.line) {
        ("", 0) => name.into(),
        (file, 0) => format!("{name}  at {file}"),
        (file, line) => format!("{name}  at {file}:{line}"),
    }
}

fn write_states(out: &mut dyn Write, view: PartView) -> io::Result<()> {
    let PartView { profile, part, paint, .. } = view;
    let states = details::by_state(part.totals.iter().filter_map(|total| {
        Some((profile.details[total.owner()?.1 as usize].state.clone(), total.weight_ns))
    }));
    if states.is_empty() {
        return Ok(());
    }
    writeln!(out, "{}", paint.bold(&format!("{:>17}  State", "Time")))?;
    for (state, ns) in states {
        writeln!(out, "{}  {}", view.figures(ns), state.description())?;
    }
    writeln!(out)
}
