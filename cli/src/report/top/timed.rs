//! The table of timed calls, and for chosen functions their callers and callees.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{MAX_DETAILED, MAX_ROWS, Section, with_module, with_place, write_sections};
use crate::profile::SourceLine;
use crate::profile::call_tree::Weight;
use crate::profile::timed::sums::{self, CallSum};
use crate::profile::timed::{Tally, TimedEdge};
use crate::report::{PartView, SortOrder};
use crate::text::{counted, duration, fine_duration, percent};

/// `sampled` is what the samples say of each function.
pub fn write(out: &mut dyn Write, view: PartView, sampled: &[(u32, Weight)]) -> io::Result<()> {
    let PartView { profile, part, args, paint, .. } = view;
    let filter = &args.profile.filter;
    let time = |cycles| fine_duration(profile.timed.ns(cycles));
    let sampled = FxHashMap::from_iter(sampled.iter().copied());
    let mut rows = sums::by_function(&part.timed);
    let (calls, whole) =
        (sums::whole(&rows, |sum| sum.tally.calls), sums::whole(&rows, CallSum::self_cycles));
    writeln!(out, "{} in {} of elapsed time", counted(calls, "timed call"), time(whole))?;
    let heading = row(["Calls", "Self", "Total", "Mean", "Min", "Max", "Sampled"].map(Into::into));
    writeln!(out, "{}", paint.bold(&format!("{heading}  Function")))?;
    rows.retain(|&(function, _)| filter.keeps_function(&profile.functions[function as usize].name));
    if args.sort == SortOrder::Total {
        rows.sort_by_key(|(_, sum)| Reverse(sum.total_cycles()));
    }
    let mut hidden = 0;
    for (rank, &(function, sum)) in rows.iter().enumerate() {
        if rank >= MAX_ROWS && sum.total_cycles() < whole / 4 {
            hidden += 1;
            continue;
        }
        let Tally { calls, cycles, min_cycles, max_cycles, .. } = sum.tally;
        let of_a_call = |cycles| if calls > 0 { time(cycles) } else { "-".into() };
        let figures = row([
            if sum.is_instrumented { calls.to_string() } else { "-".into() },
            format!("{} {:>10}", percent(sum.self_cycles(), whole), time(sum.self_cycles())),
            time(sum.total_cycles()),
            of_a_call(cycles / calls.max(1)),
            of_a_call(min_cycles),
            of_a_call(max_cycles),
            duration(sampled.get(&function).map_or(0, |weight| weight.self_ns)),
        ]);
        writeln!(out, "{figures}  {}", with_module(&profile.functions[function as usize], paint))?;
    }
    if hidden > 0 {
        writeln!(out, "{}", paint.dim(&format!("... {}", counted(hidden, "more function"))))?;
    }
    if !filter.chooses_functions() {
        return Ok(());
    }
    for &(function, _) in rows.iter().take(MAX_DETAILED) {
        let sections = neighbours(&part.timed, function);
        write_sections(out, view, function, sections, |((other, place), tally)| {
            let text = with_place(profile, other, place);
            format!("{:>11} {:>10}  {text}", tally.calls, time(tally.outermost_cycles))
        })?;
    }
    Ok(())
}

fn row([calls, own, total, mean, min, max, sampled]: [String; 7]) -> String {
    format!("{calls:>11}  {own:>17} {total:>10}  {mean:>9} {min:>9} {max:>9}  {sampled:>9}")
}

/// The function at the other end of some calls, and where those were made.
type Neighbour = (u32, SourceLine);

fn neighbours(edges: &[TimedEdge], function: u32) -> [Section<(Neighbour, Tally)>; 2] {
    let list = |neighbour: &dyn Fn(&TimedEdge) -> Option<Neighbour>| {
        let mut sums = BTreeMap::<Neighbour, Tally>::new();
        for edge in edges {
            if let Some(key) = neighbour(edge) {
                sums.entry(key).or_default().add(edge.tally);
            }
        }
        sums.into_iter().sorted_by_key(|(_, tally)| Reverse(tally.outermost_cycles)).collect()
    };
    let caller = |edge: &TimedEdge| {
        Some((edge.through.or(edge.caller)?, edge.place)).filter(|_| edge.callee == function)
    };
    let callee = |edge: &TimedEdge| {
        let is_direct = edge.through.or(edge.caller) == Some(function);
        let place = if is_direct { edge.place } else { SourceLine::default() };
        (is_direct || edge.caller == Some(function)).then_some((edge.callee, place))
    };
    [("Calls of it", list(&caller)), ("Calls that it made", list(&callee))]
}
