//! Replaces each frame by its source locations: one, and one more for each inlined call.

use anyhow::{Context, Result};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use stackbeat_format::Clock;
use stackbeat_format::read::Packed;

use super::graft::Grafter;
use super::merge::{MergedTraces, RawFrame};
use super::parts::ThreadGrouping;
use super::rejections::FilterKind;
use super::sources::{self, Source, SourceKind};
use super::timed::FrameNames;
use super::tree::{ROOT, Tree, TreeBuilder};
use super::{
    Function, Location, MergedSample, Profile, Request, SourceLine, java_view, java_waits,
};
use crate::health::stacks::{StackLosses, TRUNCATED, UNSAMPLED, UNSEEN};
use crate::input::allowance::TREE_FRAMES;
use crate::interner::Interner;
use crate::progress;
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

pub fn name(mut merged: MergedTraces, request: Request) -> Result<Profile> {
    let Request { options, roots, retrace, .. } = request;
    let filter = &options.filter;
    let mut sources = match retrace {
        Some(retrace) => retrace.apply(&mut merged)?,
        None => sources::of_all(&merged),
    };
    sources.iter_mut().flatten().for_each(|source| source.settle_java_name(options.signatures));
    java_waits::name(&mut merged, &sources);
    java_waits::choose(&mut merged, filter);
    let MergedTraces { binaries, frames, mut samples, health, mut rejections, .. } = merged;
    let (processes, threads) = (merged.processes, merged.threads.values);
    let (details, raw_stacks) = (merged.details.values, merged.stacks.finish());
    let mut warnings = merged.warnings;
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
        if samples.iter().all(|sample| !holds[sample.stack as usize]) {
            let sampled =
                frames_in_use(&raw_stacks, &samples).flat_map(|it| &expansions[it as usize]);
            let sampled = sampled.map(|&at| locations[at as usize].function);
            let there = sampled.chain(timed.edges.iter().map(|edge| edge.callee)).unique();
            there.for_each(|it| {
                rejections.add(FilterKind::Function, [functions[it as usize].name.clone()])
            });
        }
        samples.retain_mut(|sample| holds[sample.stack as usize]);
    }
    let mut called =
        timed.edges.iter().flat_map(|e| [e.caller, e.through, Some(e.callee)]).flatten();
    let has_calls =
        called.any(|function| filter.keeps_function(&functions[function as usize].name));
    let is_empty = samples.is_empty() && !has_calls;
    if filter.is_active() && is_empty {
        return Err(filter.explain(&rejections).into());
    }
    let losses = stack_losses(&frames.values, &raw_stacks, &samples);
    warnings.splice(..0, health.warnings_for(&losses, filter.is_active()));
    warnings.extend(stripped(&binaries, &frames.values, &raw_stacks, &samples));

    let mut stacks = TreeBuilder::default();
    let mut bases = FxHashMap::default();
    let mut grafter = Grafter::new(&raw_stacks);
    let mut allowance = TREE_FRAMES.for_input(merged.input_bytes);
    let (first_group, mut named) = (tables.locations.values.len() as u32, Packed::default());
    for mut sample in progress::over("Naming frames", samples.iter()) {
        let owner = if roots.is_whole() { (0, 0) } else { (sample.thread, sample.details) };
        let base = *bases.entry(owner).or_insert_with(|| {
            let thread = &threads[sample.thread as usize];
            let process = roots.by_process.then(|| processes[thread.process as usize].title());
            let thread = (roots.threads != ThreadGrouping::Together).then(|| thread.name.clone());
            let labels = roots.labels.iter().map(|key| details[sample.details as usize].label(key));
            let names = process.into_iter().chain(thread).chain(labels);
            names.fold(ROOT, |node, name| stacks.child(node, tables.bare(name)))
        });
        sample.stack = grafter.graft(base, sample.stack, |parent, frame| {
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
        named.push(sample);
    }
    let groups = first_group..tables.locations.values.len() as u32;
    drop((grafter, samples));
    drop(raw_stacks);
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
        processes,
        threads,
        samples: named,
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
    options.hiding.apply(&mut profile, |location| groups.contains(&location));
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

fn frames_in_use(stacks: &Tree, samples: &Packed<MergedSample>) -> impl Iterator<Item = u32> {
    let mut is_used = vec![false; stacks.size()];
    samples.iter().for_each(|sample| is_used[sample.stack as usize] = true);
    let used = stacks.nodes().rev().filter(move |&(id, node)| {
        is_used[node.parent as usize] |= is_used[id as usize];
        is_used[id as usize]
    });
    used.map(|(_, node)| node.item).unique()
}

/// A mark such as `[truncated]` is the outermost frame of its stack.
fn stack_losses(frames: &[RawFrame], stacks: &Tree, samples: &Packed<MergedSample>) -> StackLosses {
    let is_under = |mark: &str| {
        let is_mark = |frame| matches!(&frames[frame as usize], RawFrame::Named(it) if it == mark);
        stacks.fold(None, |outer, frame| outer.or_else(|| Some(is_mark(frame))))
    };
    let marks = [TRUNCATED, UNSEEN].map(|mark| (mark, is_under(mark)));
    let mut losses = StackLosses::default();
    for sample in samples.iter() {
        let found =
            marks.iter().find(|(_, is_under)| is_under[sample.stack as usize] == Some(true));
        losses.add(found.map(|&(mark, _)| mark), sample.weight_ns);
    }
    losses
}

/// Tells of each binary that was found, but has no names where much of the time went.
fn stripped(
    binaries: &Binaries,
    frames: &[RawFrame],
    stacks: &Tree,
    samples: &Packed<MergedSample>,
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
