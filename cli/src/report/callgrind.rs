//! `callgrind`: each function's own time by line, and each call's time by call site.

use std::collections::BTreeMap;
use std::io::{self, Write};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::profile::call_tree::CallTree;
use crate::profile::parts::{Grouping, Part};
use crate::profile::timed::Tally;
use crate::profile::timed::sums::{self, CallSum};
use crate::profile::tree::ROOT;
use crate::profile::{Profile, SourceLine};

/// Readers take a called function's total from its calls, so even the outermost need a caller.
const ROOT_NAME: &str = "[root]";

/// A cost line: the function (`None` for the root), the place in it, and the callee of a call.
type CostLine = (Option<u32>, SourceLine, Option<u32>);

/// What a cost line says.
struct Figures {
    /// For a call, how often it was made; 0 if that is unknown.
    calls: u64,
    events: Vec<u64>,
}

/// The report is of timed calls if `is_timed`, and otherwise of samples.
pub fn write(
    out: &mut dyn Write,
    profile: &Profile,
    division: Grouping,
    is_timed: bool,
) -> io::Result<()> {
    let mut parts = profile.parts(division);
    let events = if is_timed {
        parts.retain(|part| !part.timed.is_empty());
        let hz = profile.timed.hz;
        format!("desc: Cycles: {hz} in a second\nevents: Calls Cycles Cycles-Min Cycles-Max")
    } else {
        parts.retain(|part| division.is_whole() || !part.totals.is_empty());
        format!("event: ns : {} time in ns\nevents: ns", profile.clock_name())
    };
    writeln!(out, "# callgrind format\nversion: 1\ncreator: {}", super::CREATOR)?;
    let first_lines = profile.first_lines();
    let mut writer = CostWriter { out, profile, first_lines, names: FxHashMap::default() };
    for (number, part) in (1..).zip(&parts) {
        let out = &mut writer.out;
        writeln!(out, "\ncmd: {}\npart: {number}", profile.title)?;
        if let Some(title) = &part.thread {
            writeln!(out, "thread: {number}\ndesc: Thread: {title}")?;
        }
        if number == 1 {
            profile.remarks().try_for_each(|line| writeln!(out, "desc: Note: {line}"))?;
        }
        writeln!(out, "positions: line\n{events}")?;
        let (lines, totals) = if is_timed {
            timed_costs(part, &writer.first_lines)
        } else {
            (sampled_costs(profile, part), vec![part.weight_ns()])
        };
        writer.write_costs(&lines)?;
        // callgrind_annotate would take the last part's total for that of all.
        if parts.len() == 1 {
            writeln!(writer.out, "\ntotals: {}", totals.iter().format(" "))?;
        }
    }
    Ok(())
}

/// A recursive call costs nothing, so that the calls to a function add up to its total.
fn sampled_costs(profile: &Profile, part: &Part) -> BTreeMap<CostLine, Figures> {
    let calls = CallTree::of_locations(profile, part);
    let site = |node| match node {
        ROOT => (None, SourceLine::default()),
        _ => {
            let location = profile.locations[calls.tree.node(node).item as usize];
            (Some(location.function), location.place)
        }
    };
    let mut costs = BTreeMap::<CostLine, u64>::new();
    for (node, function, weight) in calls.keyed(|node| site(node).0) {
        let (caller, call_site) = site(calls.tree.node(node).parent);
        *costs.entry((caller, call_site, Some(function))).or_default() += weight.total_ns;
        if weight.self_ns > 0 {
            *costs.entry((Some(function), site(node).1, None)).or_default() += weight.self_ns;
        }
    }
    costs.into_iter().map(|(line, ns)| (line, Figures { calls: 0, events: vec![ns] })).collect()
}

/// The cost lines, and the totals of the events. A function's own line has its exclusive cycles. A
/// recursive call has none, so that the calls to a function add up to its total.
fn timed_costs(part: &Part, first_lines: &[SourceLine]) -> (BTreeMap<CostLine, Figures>, Vec<u64>) {
    let mut calls = BTreeMap::<CostLine, Tally>::new();
    for edge in &part.timed {
        let site = (edge.through.or(edge.caller), edge.place, Some(edge.callee));
        calls.entry(site).or_default().add(edge.tally);
        if edge.through.is_some() {
            let site = (edge.caller, SourceLine::default(), edge.through);
            calls.entry(site).or_default().add(edge.tally.of_intermediary());
        }
    }
    let sums = sums::by_function(&part.timed);
    let own = sums.iter().filter(|(_, sum)| sum.is_instrumented).map(|&(function, sum)| {
        let line = (Some(function), first_lines[function as usize], None);
        (line, figures(sum.tally, sum.self_cycles()))
    });
    let calls =
        calls.into_iter().map(|(line, tally)| (line, figures(tally, tally.outermost_cycles)));
    let mut all = Tally::default();
    sums.iter().for_each(|(_, sum)| all.add(sum.tally));
    (own.chain(calls).collect(), figures(all, sums::whole(&sums, CallSum::self_cycles)).events)
}

fn figures(tally: Tally, cycles: u64) -> Figures {
    let Tally { calls, min_cycles, max_cycles, .. } = tally;
    Figures { calls, events: vec![calls, cycles, min_cycles, max_cycles] }
}

struct CostWriter<'a> {
    out: &'a mut dyn Write,
    profile: &'a Profile,
    first_lines: Vec<SourceLine>,
    /// The numbers given to names, by their kind.
    names: FxHashMap<(&'static str, &'a str), usize>,
}

impl<'a> CostWriter<'a> {
    fn write_costs(&mut self, costs: &BTreeMap<CostLine, Figures>) -> io::Result<()> {
        let (mut current, mut file) = (None, 0);
        for (&(function, place, callee), figures) in costs {
            if current.replace(function) != Some(function) {
                let (name, module, first_line) = self.describe(function);
                file = first_line.file;
                writeln!(self.out)?;
                self.name("ob", "object", module)?;
                self.file("fl", file)?;
                self.name("fn", "function", name)?;
            }
            if place.file != file && place.file != 0 {
                file = place.file;
                self.file("fi", file)?;
            }
            if callee.is_some() {
                let (name, module, first_line) = self.describe(callee);
                self.name("cob", "object", module)?;
                if first_line.file != file {
                    self.file("cfi", first_line.file)?;
                }
                self.name("cfn", "function", name)?;
                // Readers take a count of 0 for no call.
                writeln!(self.out, "calls={} {}", figures.calls.max(1), first_line.line)?;
            }
            writeln!(self.out, "{} {}", place.line, figures.events.iter().format(" "))?;
        }
        Ok(())
    }

    fn describe(&self, function: Option<u32>) -> (&'a str, &'a str, SourceLine) {
        function.map_or((ROOT_NAME, "", SourceLine::default()), |index| {
            let function = &self.profile.functions[index as usize];
            (&function.name, &function.module, self.first_lines[index as usize])
        })
    }

    fn file(&mut self, key: &str, file: u32) -> io::Result<()> {
        self.name(key, "file", &self.profile.files[file as usize])
    }

    /// Every name has a number before it, so a name that looks like a number stays a name.
    fn name(&mut self, key: &str, kind: &'static str, name: &'a str) -> io::Result<()> {
        let name = if name.trim().is_empty() { "???" } else { name };
        let next = self.names.len() + 1;
        match *self.names.entry((kind, name)).or_insert(next) {
            number if number == next => writeln!(self.out, "{key}=({number}) {name}"),
            number => writeln!(self.out, "{key}=({number})"),
        }
    }
}
