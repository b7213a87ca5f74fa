//! `top`: functions by their own time, and for chosen functions their lines, callers and callees.

mod timed;

use std::cmp::Reverse;
use std::io::{self, Write};

use itertools::Itertools;
use stackbeat_format::Clock;

use super::PartView;
use crate::abridge::abridged;
use crate::health::stacks::UNSAMPLED;
use crate::output::Paint;
use crate::profile::call_tree::{CallTree, Weight};
use crate::profile::tree::ROOT;
use crate::profile::{Function, Profile, SourceLine, details};
use crate::text::{counted, duration, file_name, percent};

const MAX_ROWS: usize = 40;
/// How many of the chosen functions are shown in detail.
const MAX_DETAILED: usize = 10;

pub fn write(out: &mut dyn Write, view: PartView) -> io::Result<()> {
    let PartView { profile, part, filter, paint } = view;
    let whole_ns = part.weight_ns();
    let figures = |ns| format!("{:>6} {:>10}", percent(ns, whole_ns), duration(ns));
    let mut rows = CallTree::of_functions(profile, &part.totals).by_item();
    if !part.timed.is_empty() {
        timed::write(out, view, &rows)?;
        if rows.is_empty() {
            return Ok(());
        }
        writeln!(out, "\nSamples")?;
    }
    if profile.clock == Clock::Wall {
        write_states(out, view, figures)?;
        // A JVM has many threads that idle for the whole run, which would bury the program's waits.
        rows.sort_by_key(|(function, _)| profile.idle_functions.contains(function));
    }
    writeln!(out, "{}", paint.bold(&format!("{:>17}  {:>17}  Function", "Self", "Total")))?;
    let (mut hidden, mut hidden_ns) = (0, 0);
    for (rank, &(function, weight)) in rows.iter().enumerate() {
        let is_idle =
            profile.idle_functions.contains(&function) && weight.self_ns >= whole_ns / 100;
        let function = &profile.functions[function as usize];
        // A function that only calls others can still be where the time goes.
        let is_heavy = weight.total_ns >= whole_ns / 4;
        if rank >= MAX_ROWS && !is_heavy && !is_idle && function.name != UNSAMPLED {
            (hidden, hidden_ns) = (hidden + 1, hidden_ns + weight.self_ns);
            continue;
        }
        let (own, total) = (figures(weight.self_ns), figures(weight.total_ns));
        writeln!(out, "{own}  {total}  {}", with_module(function, paint))?;
    }
    if hidden > 0 {
        let rest = format!("... {}", counted(hidden, "more function"));
        writeln!(out, "{}  {:17}  {}", figures(hidden_ns), "", paint.dim(&rest))?;
    }
    if !filter.chooses_functions() {
        return Ok(());
    }

    rows.retain(|&(function, _)| filter.keeps_function(&profile.functions[function as usize].name));
    rows.sort_by_key(|(_, weight)| Reverse(weight.total_ns));
    let calls = CallTree::new(profile, &part.totals, |location| location);
    for &(function, _) in rows.iter().take(MAX_DETAILED) {
        let sections = details(profile, &calls, function);
        write_sections(out, view, function, sections, |(ns, text)| {
            format!("{}  {text}", figures(ns))
        })?;
    }
    if rows.len() > MAX_DETAILED {
        let rest = counted((rows.len() - MAX_DETAILED) as u64, "more function");
        writeln!(out, "\n... {rest} match")?;
    }
    Ok(())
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

fn write_states(
    out: &mut dyn Write,
    view: PartView,
    figures: impl Fn(u64) -> String,
) -> io::Result<()> {
    let PartView { profile, part, paint, .. } = view;
    let states = details::by_state(part.totals.iter().filter_map(|total| {
        Some((profile.details[total.owner?.1 as usize].state.clone(), total.weight_ns))
    }));
    if states.is_empty() {
        return Ok(());
    }
    writeln!(out, "{}", paint.bold(&format!("{:>17}  State", "Time")))?;
    for (state, ns) in states {
        writeln!(out, "{}  {}", figures(ns), state.description())?;
    }
    writeln!(out)
}

fn details(profile: &Profile, calls: &CallTree, function: u32) -> [Section<(u64, String)>; 3] {
    let location = |node| calls.tree.node(node).item;
    let function_of = |node| profile.function_at(location(node));
    let caller = |node| Some(calls.tree.node(node).parent).filter(|&parent| parent != ROOT);
    // Inlined and outlined copies of a line are one place to the reader.
    let place_of = |node| profile.locations[location(node) as usize].place;
    let list = |sums: Vec<((u32, SourceLine), Weight)>, pick: fn(Weight) -> u64| {
        let entries = sums.into_iter().map(|((function, place), weight)| {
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
    [
        ("Callers", list(callers, |weight| weight.total_ns)),
        ("Own time", list(lines, |weight| weight.self_ns)),
        ("Callees", list(callees, |weight| weight.total_ns)),
    ]
}
