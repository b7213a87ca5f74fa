//! Replaces each frame by its source locations: one, and one more for each inlined call.

use anyhow::{Context, Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use stackbeat_format::Clock;

use super::merge::{MergedTraces, RawFrame};
use super::parts::{Grouping, ThreadGrouping};
use super::retrace::Retrace;
use super::sources::{self, Source, SourceKind};
use super::timed::FrameNames;
use super::tree::{Grafter, ROOT, Tree, TreeBuilder};
use super::{
    Function, Location, MergedSample, Options, Profile, SourceLine, java_view, java_waits,
};
use crate::health::stacks::UNSAMPLED;
use crate::input::allowance::TREE_FRAMES;
use crate::interner::Interner;
use crate::symbols::Binaries;
use crate::text::{percent, printable};

/// Nearly every system library lacks some names; that matters from one part in this many.
const NOTABLE_SHARE: u64 = 10;

#[derive(Default)]
struct Tables {
    functions: Interner<Function>,
    /// By function.
    kinds: Vec<SourceKind>,
    locations: Interner<Location>,
    files: Interner<String>,
}

pub fn name(
    mut merged: MergedTraces,
    options: &Options,
    roots: Grouping,
    retrace: Option<Retrace>,
) -> Result<Profile> {
    let filter = &options.filter;
    let mut sources = match retrace {
        Some(retrace) => retrace.apply(&mut merged)?,
        None => sources::of_all(&merged),
    };
    sources.iter_mut().flatten().for_each(|source| source.settle_java_name(options.signatures));
    java_waits::name(&mut merged, &sources);
    merged.samples.retain(|it| filter.keeps_wait(&merged.details.values[it.details as usize]));
    let MergedTraces { binaries, frames, mut samples, health, .. } = merged;
    let threads = merged.threads.values;
    let (details, raw_stacks) = (merged.details.values, merged.stacks.finish());
    let mut warnings = [health.warnings(), merged.warnings].concat();
    let mut tables = Tables::default();
    tables.files.add("");
    let expansions = Vec::from_iter(sources.into_iter().map(|sources| tables.expand(sources)));
    let is_nameless = Vec::from_iter(frames.values.iter().map(|f| is_nameless(f, &binaries)));
    let (locations, functions) = (&tables.locations.values, &tables.functions.values);
    let names =
        FrameNames { expansions: &expansions, is_nameless: &is_nameless, locations, functions };
    let timed = merged.calls.name(&names, &mut warnings);
    if filter.chooses_functions() {
        let chosen = Vec::from_iter(functions.iter().map(|f| filter.keeps_function(&f.name)));
        let is_chosen = |&at: &u32| chosen[locations[at as usize].function as usize];
        let holds = raw_stacks
            .fold(false, |above, frame| above || expansions[frame as usize].iter().any(is_chosen));
        samples.retain(|sample| holds[sample.stack as usize]);
    }
    let mut called =
        timed.edges.iter().flat_map(|e| [e.caller, e.through, Some(e.callee)]).flatten();
    let has_calls =
        called.any(|function| filter.keeps_function(&functions[function as usize].name));
    let is_empty = samples.is_empty() && !has_calls;
    ensure!(!(filter.is_active() && is_empty), "no sample passes the filter; {}", filter.advice());
    warnings.extend(stripped(&binaries, &frames.values, &raw_stacks, &samples));

    let mut stacks = TreeBuilder::default();
    let mut bases = FxHashMap::default();
    let mut grafter = Grafter::new(raw_stacks.size());
    let mut allowance = TREE_FRAMES.for_input(merged.input_bytes);
    for sample in &mut samples {
        let base = *bases.entry((sample.thread, sample.details)).or_insert_with(|| {
            let thread = &threads[sample.thread as usize];
            let thread = (roots.threads != ThreadGrouping::Together).then(|| thread.name.clone());
            let labels = roots.labels.iter().map(|key| details[sample.details as usize].label(key));
            let names = thread.into_iter().chain(labels);
            names.fold(ROOT, |node, name| stacks.child(node, tables.bare(name)))
        });
        sample.stack = grafter.graft_from(&raw_stacks, base, sample.stack, |parent, frame| {
            // With its inlined calls, one stack can be far past the limit.
            if allowance.is_exceeded() {
                return parent;
            }
            let (locations, size) = (&expansions[frame as usize], stacks.tree.size());
            let stack = locations.iter().fold(parent, |node, &item| stacks.child(node, item));
            allowance.add((stacks.tree.size() - size).max(1));
            stack
        });
        allowance.check().context("cannot build the profile; use a filter")?;
    }
    // Unsampled time belongs to no thread, moment or function, so no filter can choose it.
    let has_unsampled = !merged.is_wall && !filter.is_active() && health.unsampled_ns() > 0;
    let unsampled = has_unsampled
        .then(|| (stacks.child(ROOT, tables.bare(UNSAMPLED.into())), health.unsampled_ns()));
    let mut profile = Profile {
        clock: if merged.is_wall { Clock::Wall } else { Clock::Cpu },
        functions: tables.functions.values,
        locations: tables.locations.values,
        files: tables.files.values,
        stacks: stacks.finish(),
        processes: merged.processes.values.into_iter().map(|key| key.process).collect(),
        threads,
        samples,
        details,
        markers: merged.markers,
        timed,
        unsampled,
        idle_functions: FxHashSet::default(),
        interval_ns: merged.interval_ns,
        start_unix_ns: merged.start_unix_ns,
        title: merged.title,
        is_filtered: filter.is_active(),
        warnings,
        health,
        input_bytes: merged.input_bytes,
    };
    if options.java {
        java_view::apply(&mut profile, &tables.kinds);
    }
    Ok(profile)
}

impl Tables {
    /// The locations of a frame, outermost first.
    fn expand(&mut self, sources: Vec<Source>) -> Vec<u32> {
        (0..).zip(sources).map(|(depth, source)| self.locate(source, depth > 0)).collect()
    }

    /// A location that is only a name.
    fn bare(&mut self, name: String) -> u32 {
        self.locate(Source::bare(name, ""), false)
    }

    fn locate(&mut self, source: Source, is_inlined: bool) -> u32 {
        let function = self.functions.intern(source.function);
        self.kinds.resize(self.functions.values.len(), source.kind);
        let place = SourceLine { file: self.files.intern(source.file), line: source.line };
        self.locations.intern(Location { function, place, is_inlined })
    }
}

fn is_nameless(frame: &RawFrame, binaries: &Binaries) -> bool {
    let RawFrame::Code { binary, probe, .. } = frame else { return false };
    binaries.list[*binary].symbols[probe].as_ref().is_none_or(Vec::is_empty)
}

/// Tells of each binary that was found, but has no names where much of the time went.
fn stripped(
    binaries: &Binaries,
    frames: &[RawFrame],
    stacks: &Tree,
    samples: &[MergedSample],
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
