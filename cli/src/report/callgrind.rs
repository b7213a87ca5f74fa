//! `callgrind`: each function's own time by line, and each call's time by call site.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use crate::profile::calls::{CallTree, Division, Part, Visit};
use crate::profile::tree::ROOT;
use crate::profile::{Place, Profile};

/// Readers take a called function's total from its calls, so even the outermost need a caller.
const ROOT_NAME: &str = "[root]";

/// A cost line: the function (`None` for the root), the place in it, and the callee of a call.
type Cost = (Option<u32>, Place, Option<u32>);

pub fn write(out: &mut dyn Write, profile: &Profile, division: Division) -> io::Result<()> {
    writeln!(out, "# callgrind format\nversion: 1\ncreator: {}", super::CREATOR)?;
    let mut writer = Writer { out, profile, homes: profile.homes(), names: FxHashMap::default() };
    for (number, part) in (1..).zip(profile.parts(division)) {
        let out = &mut writer.out;
        writeln!(out, "\ncmd: {}\npart: {number}", profile.title)?;
        if let Some(title) = &part.title {
            writeln!(out, "thread: {number}\ndesc: Thread: {title}")?;
        }
        if number == 1 {
            profile.remarks().try_for_each(|line| writeln!(out, "desc: Note: {line}"))?;
        }
        writeln!(out, "positions: line\nevent: ns : {} time in ns", profile.clock_name())?;
        writeln!(out, "events: ns")?;
        writer.write_costs(&costs(profile, &part))?;
        // callgrind_annotate would take the last part's total for that of all.
        if division == Division::Whole {
            writeln!(writer.out, "\ntotals: {}", part.weight_ns())?;
        }
    }
    Ok(())
}

/// A recursive call costs nothing, so that the calls to a function add up to its total.
fn costs(profile: &Profile, part: &Part) -> BTreeMap<Cost, u64> {
    let calls = CallTree::new(profile, &part.totals, |location| location);
    let site = |node| match node {
        ROOT => (None, Place::default()),
        _ => {
            let location = profile.locations[calls.tree.node(node).item as usize];
            (Some(location.function), location.place())
        }
    };
    let mut open: FxHashMap<Option<u32>, u32> = FxHashMap::default();
    let mut costs = BTreeMap::new();
    for visit in calls.walk() {
        let (Visit::Enter(node) | Visit::Leave(node)) = visit;
        let ((function, place), weight) = (site(node), calls.weight(node));
        let depth = open.entry(function).or_default();
        if let Visit::Leave(_) = visit {
            *depth -= 1;
            continue;
        }
        *depth += 1;
        let (caller, call_site) = site(calls.tree.node(node).parent);
        let call_ns = if *depth == 1 { weight.total_ns } else { 0 };
        *costs.entry((caller, call_site, function)).or_default() += call_ns;
        if weight.self_ns > 0 {
            *costs.entry((function, place, None)).or_default() += weight.self_ns;
        }
    }
    costs
}

struct Writer<'a> {
    out: &'a mut dyn Write,
    profile: &'a Profile,
    homes: Vec<Place>,
    /// The numbers given to names, by their kind.
    names: FxHashMap<(&'static str, &'a str), usize>,
}

impl<'a> Writer<'a> {
    fn write_costs(&mut self, costs: &BTreeMap<Cost, u64>) -> io::Result<()> {
        let (mut current, mut file) = (None, 0);
        for (&(function, place, callee), ns) in costs {
            if current.replace(function) != Some(function) {
                let (name, module, home) = self.describe(function);
                file = home.file;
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
                let (name, module, home) = self.describe(callee);
                self.name("cob", "object", module)?;
                if home.file != file {
                    self.file("cfi", home.file)?;
                }
                self.name("cfn", "function", name)?;
                // Sampling does not count calls, and readers take a count of 0 for no call.
                writeln!(self.out, "calls=1 {}", home.line)?;
            }
            writeln!(self.out, "{} {ns}", place.line)?;
        }
        Ok(())
    }

    fn describe(&self, function: Option<u32>) -> (&'a str, &'a str, Place) {
        function.map_or((ROOT_NAME, "", Place::default()), |index| {
            let function = &self.profile.functions[index as usize];
            (&function.name, &function.module, self.homes[index as usize])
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
