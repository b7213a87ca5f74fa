//! Carries what one trace holds into the merged profile, with only the threads and frames in use.

use std::num::NonZeroU64;

use anyhow::Result;
use rustc_hash::FxHashMap;
use stackbeat_format::read::{Event, Frame, PackedTrace, Sample, Stack};
use stackbeat_format::{
    ART_TRACER, Clock, FrameName, GENERATED_CODE_TRACER, HOTSPOT_TRACER, Outcome,
    PORTABLE_JAVA_TRACER, ThreadState,
};

use super::details::Details;
use super::filter::{Filter, process_name};
use super::graft::Grafter;
use super::merge::{MergedTraces, ProcessKey, RawFrame};
use super::rejections::FilterKind;
use super::timed::RawEdge;
use super::tree::{NodeId, ROOT};
use super::{MergedMarker, MergedProcess, MergedSample, MergedThread, v8_names};
use crate::health::stacks::{RootCheck, contributing};
use crate::input::allowance::{Allowance, TRACE_TEXT, TREE_FRAMES};
use crate::interner::count_in;
use crate::progress;
use crate::text::printable;

/// What a label takes beside its text.
const PAIR_BYTES: usize = 2 * size_of::<String>();

struct Importer<'a> {
    merged: &'a mut MergedTraces,
    trace: &'a PackedTrace,
    session: usize,
    filter: &'a Filter,
    imported: Imported<'a>,
    text: Allowance,
}

/// Where the things of one trace went in the merged profile, by the trace's ids.
#[derive(Default)]
struct Imported<'a> {
    /// A thread that was renamed is one for each name. `None` for one that the filter drops.
    threads: FxHashMap<(u64, Option<&'a [u8]>), Option<u32>>,
    processes: FxHashMap<u64, u32>,
    frames: Vec<Option<u32>>,
    /// `None` for details that the filter drops.
    details: FxHashMap<(Option<NonZeroU64>, ThreadState), Option<u32>>,
    process_twins: FxHashMap<(u32, u64), u32>,
    thread_twins: FxHashMap<(u32, u32), u32>,
    twins_before: FxHashMap<u64, u32>,
}

pub fn import(
    merged: &mut MergedTraces,
    trace: &PackedTrace,
    session: usize,
    filter: &Filter,
    clock: Clock,
) -> Result<()> {
    let imported = Imported { frames: vec![None; trace.frames.len()], ..Imported::default() };
    let text = TRACE_TEXT.for_input(trace.whole_bytes);
    let mut importer = Importer { merged, trace, session, filter, imported, text };
    importer.import_samples(clock)?;
    importer.import_markers();
    importer.import_calls();
    importer.text.check()
}

impl Importer<'_> {
    fn import_samples(&mut self, clock: Clock) -> Result<()> {
        let trace = self.trace;
        let roots = RootCheck::of(trace);
        let mut tree_frames = TREE_FRAMES.for_input(trace.whole_bytes);
        let mut grafter = Grafter::new(&trace.nodes);
        let mut parts: Vec<&Stack> = Vec::new();
        let samples = progress::over("Merging samples", trace.samples.iter());
        for (at, ref sample) in samples.enumerate().filter(|it| it.1.clock == clock) {
            let Some(thread) = self.thread(sample.thread, Event::Sample(at)) else { continue };
            let (time_ns, weight_ns) = (sample.time_ns, sample.weight_ns);
            let Some(details) = self.details(sample) else {
                let dropped = MergedSample { time_ns, weight_ns, thread, stack: ROOT, details: 0 };
                self.merged.samples.extend(self.merged.lays_spans.then_some(dropped));
                continue;
            };
            parts.clear();
            parts.extend(contributing(trace, sample));
            parts.sort_by_key(|part| part.tracer);
            let mut stack = roots.mark(sample).map_or(ROOT, |mark| self.remark(ROOT, mark));
            for part in &parts {
                if part.outcome == Outcome::Faulted {
                    stack = self.remark(stack, "[faulted]");
                }
                stack = grafter.graft(stack, part.leaf.unwrap_or(ROOT), |parent, frame| {
                    tree_frames.add(1);
                    let frame = self.frame(frame);
                    self.merged.stacks.child(parent, frame)
                });
            }
            let is_wait = matches!(sample.state, ThreadState::Blocked { .. });
            if is_wait && parts.iter().all(|part| part.outcome == Outcome::Empty) {
                stack = self.remark(stack, "[wait with no stack]");
            } else if stack == ROOT {
                stack = self.remark(stack, "[no frames]");
            }
            self.merged.samples.push(MergedSample { time_ns, weight_ns, thread, stack, details });
            tree_frames.check()?;
            self.text.check()?;
        }
        Ok(())
    }

    fn import_markers(&mut self) {
        for (at, (thread, marker)) in self.trace.markers.iter().enumerate() {
            let Some(thread) = self.thread(*thread, Event::Marker(at)) else { continue };
            self.merged.markers.push(MergedMarker {
                thread,
                name: printable(&marker.name).into(),
                start_ns: marker.start_ns,
                end_ns: marker.end_ns,
                is_span: marker.is_span,
            });
        }
    }

    fn import_calls(&mut self) {
        let trace = self.trace;
        if self.filter.chooses_moments() {
            self.merged.calls.were_left_out |= !trace.calls.is_empty();
            return;
        }
        for (at, batch) in trace.calls.iter().enumerate() {
            let Some(thread) = self.thread(batch.thread, Event::Calls(at)) else { continue };
            let edge = RawEdge {
                thread,
                caller: batch.caller.map(|frame| self.frame(frame)),
                call_site: batch.call_site.map(|frame| self.frame(frame)),
                callee: self.frame(batch.callee),
            };
            let counter = trace.cycle_counters.get(&trace.threads[&batch.thread].process);
            self.merged.calls.add(edge, batch, counter.map(|counter| counter.hz));
        }
    }

    fn details(&mut self, sample: &Sample) -> Option<u32> {
        *self.imported.details.entry((sample.labels, sample.state)).or_insert_with(|| {
            let details = Details::of(self.trace, sample);
            self.text.add(details.labels.iter().map(|(k, v)| k.len() + v.len() + PAIR_BYTES).sum());
            if !self.filter.keeps_labels(&details) {
                self.merged.rejections.add(FilterKind::Label, details.pairs());
            } else if !self.filter.keeps_state(&details) {
                self.merged.rejections.add(FilterKind::State, [details.state.word().into()]);
            } else {
                return Some(self.merged.details.intern(details));
            }
            None
        })
    }

    /// Adds a frame that says something of the stack.
    fn remark(&mut self, parent: NodeId, name: &str) -> NodeId {
        let frame = self.merged.frames.intern(RawFrame::Named(name.into()));
        self.merged.stacks.child(parent, frame)
    }

    fn thread(&mut self, id: u64, event: Event) -> Option<u32> {
        let name = self.trace.earlier_name(id, event);
        *self.imported.threads.entry((id, name)).or_insert_with(|| {
            let thread = &self.trace.threads[&id];
            let process = &self.trace.processes[&thread.process];
            let (pid, command) = (process.pid, printable(&process.command));
            let (tid, name) = (thread.tid, printable(name.unwrap_or(&thread.name)));
            let name = if name.is_empty() { format!("thread {tid}") } else { name };
            let keeps_process = self.filter.keeps_process(pid, &command);
            if !keeps_process || !self.filter.keeps_thread(tid, &name) {
                match event {
                    Event::Marker(_) => {}
                    _ if keeps_process => self.merged.rejections.add(FilterKind::Thread, [name]),
                    _ => self
                        .merged
                        .rejections
                        .add(FilterKind::Process, [process_name(&command).into()]),
                }
                return None;
            }
            let process = *self.imported.processes.entry(thread.process).or_insert_with(|| {
                let (session, start_ns) = (self.session, process.start_ns);
                let twins = count_in(&mut self.imported.process_twins, (pid, start_ns));
                let key = ProcessKey { session, start_ns, pid, twins };
                let position = self.merged.process_keys.intern(key);
                // A later file of the recording can have a newer title.
                match self.merged.processes.get_mut(position as usize) {
                    Some(known) => known.command = command,
                    None => self.merged.processes.push(MergedProcess { pid, command }),
                }
                position
            });
            let twins = *(self.imported.twins_before.entry(id))
                .or_insert_with(|| count_in(&mut self.imported.thread_twins, (process, tid)));
            Some(self.merged.threads.intern(MergedThread { process, tid, twins, name }))
        })
    }

    fn frame(&mut self, index: u32) -> u32 {
        if let Some(known) = self.imported.frames[index as usize] {
            return known;
        }
        let frame = self.trace.frames[index as usize];
        let raw = match (frame, frame.symbol_key()) {
            // The trace is about to be refused.
            _ if self.text.is_exceeded() => RawFrame::Named(String::new()),
            (Frame::Native { address, .. }, Some(key @ (_, probe))) => {
                let binary = self.merged.binaries.want(self.trace, key);
                RawFrame::Code { binary, address, probe }
            }
            (Frame::Native { address, .. }, None) => RawFrame::Address(address),
            (Frame::Foreign { tracer, id, name }, _) => {
                foreign_frame(tracer, id, name.map(|name| &self.trace.names[&name]))
            }
            _ => RawFrame::Named("[unreadable]".into()),
        };
        self.text.add(match &raw {
            RawFrame::Code { binary, probe, .. } => {
                let binary = &self.merged.binaries.list[*binary];
                let functions = binary.symbols[probe].as_ref().map_or(0, Vec::len).max(1);
                printable(&binary.module.path).len().saturating_mul(functions)
            }
            RawFrame::Address(_) => size_of::<u64>(),
            RawFrame::Named(name) => name.len(),
            RawFrame::Java { method, descriptor, file, .. } => {
                method.len() + descriptor.len() + file.len()
            }
        });
        *self.imported.frames[index as usize].insert(self.merged.frames.intern(raw))
    }
}

fn foreign_frame(tracer: u8, id: u64, name: Option<&FrameName>) -> RawFrame {
    let known = name.and_then(qualified);
    match tracer {
        HOTSPOT_TRACER | PORTABLE_JAVA_TRACER | ART_TRACER => RawFrame::Java {
            method: known.unwrap_or_else(|| "[unnamed Java method]".into()),
            descriptor: name.map(|name| printable(&name.descriptor)).unwrap_or_default(),
            file: name.map(|name| printable(&name.file)).unwrap_or_default(),
            line: id as u32,
        },
        GENERATED_CODE_TRACER => {
            RawFrame::Named(known.map_or("[unnamed generated code]".into(), v8_names::without_tier))
        }
        _ => RawFrame::Named(known.unwrap_or_else(|| format!("[tracer {tracer}]+{id:#x}"))),
    }
}

/// `class.method`, or whichever of the two there is.
fn qualified(name: &FrameName) -> Option<String> {
    match (&name.class[..], &name.method[..]) {
        ([], []) => None,
        (only, []) | ([], only) => Some(printable(only)),
        (class, method) => Some(printable(&[class, method].join(&b'.'))),
    }
}
