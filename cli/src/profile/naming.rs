//! Replaces each frame by its source locations: one, and one more for each inlined call.

use anyhow::{Result, ensure};
use stackbeat_format::Clock;

use super::filter::Filter;
use super::merge::{Merged, RawFrame};
use super::tree::{Grafter, Interner, ROOT, Tree, TreeBuilder};
use super::{Function, Location, Profile, Sample, Thread, UNSAMPLED};
use crate::symbols::Binaries;
use crate::text::{file_name, percent, printable};

/// Nearly every system library lacks some names; that matters from one part in this many.
const NOTABLE_SHARE: u64 = 10;

#[derive(Default)]
struct Tables {
    functions: Interner<Function>,
    locations: Interner<Location>,
    files: Interner<String>,
}

pub fn name(merged: Merged, filter: &Filter, by_thread: bool) -> Result<Profile> {
    let Merged { binaries, frames, mut samples, mut threads, health, .. } = merged;
    let raw_stacks = merged.stacks.finish();
    let mut tables = Tables::default();
    tables.files.intern(String::new());
    let expansions: Vec<Vec<u32>> =
        frames.values.iter().map(|frame| tables.expand(frame, &binaries)).collect();
    if filter.chooses_functions() {
        let holds = stacks_holding_chosen(&raw_stacks, &expansions, &tables, filter);
        samples.retain(|sample| holds[sample.stack as usize]);
        threads = keep_sampled(threads, &mut samples);
    }
    ensure!(
        !(filter.is_active() && samples.is_empty()),
        "no sample passes the filter; a name must match whole (try '*name*'), and times count \
         from the first sample"
    );
    let mut warnings = health.warnings();
    warnings.extend(stripped(&binaries, &frames.values, &raw_stacks, &samples));

    let mut stacks = TreeBuilder::default();
    let mut base_of = |thread: &Thread| stacks.child(ROOT, tables.bare(thread.name.clone(), ""));
    let bases: Vec<_> = threads.iter().map(|t| if by_thread { base_of(t) } else { ROOT }).collect();
    let mut grafter = Grafter::new(raw_stacks.size());
    for sample in &mut samples {
        let base = bases[sample.thread as usize];
        sample.stack = grafter.graft_from(&raw_stacks, base, sample.stack, |parent, frame| {
            expansions[frame as usize].iter().fold(parent, |node, &item| stacks.child(node, item))
        });
    }
    // Unsampled time belongs to no thread, moment or function, so no filter can choose it.
    let has_unsampled = !merged.is_wall && !filter.is_active() && health.unsampled_ns() > 0;
    let unsampled = has_unsampled
        .then(|| (stacks.child(ROOT, tables.bare(UNSAMPLED.into(), "")), health.unsampled_ns()));
    Ok(Profile {
        clock: if merged.is_wall { Clock::Wall } else { Clock::Cpu },
        functions: tables.functions.values,
        locations: tables.locations.values,
        files: tables.files.values,
        stacks: stacks.finish(),
        processes: merged.processes,
        threads,
        samples,
        unsampled,
        interval_ns: merged.interval_ns,
        start_unix_ns: merged.start_unix_ns,
        title: merged.title,
        is_filtered: filter.is_active(),
        warnings,
        health,
    })
}

impl Tables {
    /// The locations of a frame, outermost first.
    fn expand(&mut self, frame: &RawFrame, binaries: &Binaries) -> Vec<u32> {
        let (binary, address, probe) = match frame {
            RawFrame::Named(name) => return vec![self.bare(name.clone(), "")],
            RawFrame::Java { method, file, line } => {
                let function =
                    self.functions.intern(Function { name: method.clone(), module: String::new() });
                let file = self.files.intern(file.clone());
                return vec![self.locations.intern(Location {
                    function,
                    file,
                    line: *line,
                    is_inlined: false,
                })];
            }
            RawFrame::Code { binary, address, probe } => (&binaries.list[*binary], address, probe),
        };
        let module = printable(&binary.module.path);
        let sources = binary.symbols[probe].as_deref().unwrap_or_default();
        if sources.is_empty() {
            return vec![self.bare(format!("{}+{address:#x}", file_name(&module)), &module)];
        }
        let locations = sources.iter().enumerate().map(|(depth, source)| {
            let function = Function { name: printable(&source.function), module: module.clone() };
            self.locations.intern(Location {
                function: self.functions.intern(function),
                file: self.files.intern(printable(&source.file)),
                line: source.line,
                is_inlined: depth > 0,
            })
        });
        locations.collect()
    }

    /// A location with no source.
    fn bare(&mut self, name: String, module: &str) -> u32 {
        let function = self.functions.intern(Function { name, module: module.into() });
        self.locations.intern(Location { function, file: 0, line: 0, is_inlined: false })
    }
}

/// Tells of each binary that was found, but has no names where much of the time went.
fn stripped(
    binaries: &Binaries,
    frames: &[RawFrame],
    stacks: &Tree,
    samples: &[Sample],
) -> Vec<String> {
    let mut self_ns = vec![0; frames.len()];
    samples.iter().for_each(|s| self_ns[stacks.node(s.stack).item as usize] += s.weight_ns);
    let mut nameless_ns = vec![0; binaries.list.len()];
    for (frame, ns) in frames.iter().zip(&self_ns) {
        if let RawFrame::Code { binary, probe, .. } = frame
            && binaries.list[*binary].symbols[probe].as_ref().is_some_and(Vec::is_empty)
        {
            nameless_ns[*binary] += ns;
        }
    }
    let whole_ns: u64 = self_ns.iter().sum();
    let heavy =
        binaries.list.iter().zip(nameless_ns).filter(|&(_, ns)| ns > whole_ns / NOTABLE_SHARE);
    let advice =
        "install its debug package, or put its debug file in a folder and pass --symbols DIR";
    heavy
        .map(|(binary, ns)| {
            let (path, share) = (printable(&binary.module.path), percent(ns, whole_ns));
            format!("{path}: {share} of the time is in code that it has no symbols for; {advice}")
        })
        .collect()
}

/// For each stack, whether a function that the filter chooses is on it.
fn stacks_holding_chosen(
    stacks: &Tree,
    expansions: &[Vec<u32>],
    tables: &Tables,
    filter: &Filter,
) -> Vec<bool> {
    let chosen: Vec<bool> =
        tables.functions.values.iter().map(|f| filter.keeps_function(&f.name)).collect();
    let is_chosen = |&at: &u32| chosen[tables.locations.values[at as usize].function as usize];
    let mut holds = vec![false];
    for (_, node) in stacks.nodes() {
        let here = expansions[node.item as usize].iter().any(is_chosen);
        holds.push(here || holds[node.parent as usize]);
    }
    holds
}

/// Drops the threads that have no samples left, and renumbers the rest.
fn keep_sampled(threads: Vec<Thread>, samples: &mut [Sample]) -> Vec<Thread> {
    let mut kept = Interner::default();
    samples.iter_mut().for_each(|sample| sample.thread = kept.intern(sample.thread));
    kept.values.iter().map(|&old| threads[old as usize].clone()).collect()
}
