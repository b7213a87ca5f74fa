//! Joins traces, one at a time, into one tree of frames that have no names yet.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use rustc_hash::FxHashMap;
use stackbeat_format::read::{self, Trace};
use stackbeat_format::{Clock, FrameName, HOTSPOT_TRACER, Outcome, PORTABLE_JAVA_TRACER};

use super::filter::Filter;
use super::tree::{Grafter, Interner, NodeId, ROOT, TreeBuilder};
use super::{Process, Sample, Thread};
use crate::health::{Health, Roots, contributing};
use crate::symbols::Binaries;
use crate::text::{printable, printable_path};
use crate::{input, output};

/// Above this, sums and differences of weights could overflow. It is 146 years.
const MAX_TOTAL_NS: u64 = 1 << 62;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum RawFrame {
    /// `probe` is the address to look up: for a return address, one inside the call.
    Code {
        binary: usize,
        address: u64,
        probe: u64,
    },
    Named(String),
    Java {
        method: String,
        file: String,
        line: u32,
    },
}

#[derive(Default)]
pub struct Merged {
    pub is_wall: bool,
    pub binaries: Binaries,
    pub frames: Interner<RawFrame>,
    pub stacks: TreeBuilder,
    pub processes: Vec<Process>,
    pub threads: Vec<Thread>,
    pub samples: Vec<Sample>,
    pub interval_ns: u64,
    pub start_unix_ns: u64,
    pub title: String,
    pub health: Health,
}

/// With no `clock` given, the first trace decides.
pub fn merge(paths: &[PathBuf], mut clock: Option<Clock>, filter: &Filter) -> Result<Merged> {
    let mut merged = Merged::default();
    let bar = output::progress("Reading traces", paths.len() as u64);
    for (index, path) in paths.iter().enumerate() {
        let name = printable_path(path);
        bar.set_message(name.clone());
        bar.tick();
        let trace = input::read_trace(path)?;
        let clock = *clock.get_or_insert_with(|| default_clock(&trace));
        merged.is_wall = clock == Clock::Wall;
        merged.health.add(&name, &trace);
        let health = &merged.health;
        if health.cpu_ns.max(health.wall_ns).max(health.process_cpu_ns) > MAX_TOTAL_NS {
            bail!("cannot use {name}: the times add up to more than 146 years");
        }
        check_clock(&trace, clock).with_context(|| format!("cannot use {name}"))?;
        let start_ns = trace.samples.iter().map(|sample| sample.time_ns).min().unwrap_or(0);
        if index == 0 {
            let session = &trace.session;
            let lead_ns = start_ns.saturating_sub(session.start_ns);
            merged.start_unix_ns = session.start_unix_ns.saturating_add(lead_ns);
            merged.interval_ns = session.interval_ns;
            let command = trace.processes.values().find(|process| !process.command.is_empty());
            merged.title = command.map_or(name, |process| printable(&process.command));
        }
        Importer::new(&mut merged, &trace, filter).import(clock, start_ns);
        bar.inc(1);
    }
    if paths.len() > 1 {
        merged.title = format!("{} traces, the first of {}", paths.len(), merged.title);
    }
    Ok(merged)
}

fn default_clock(trace: &Trace) -> Clock {
    let has = |clock| trace.samples.iter().any(|sample| sample.clock == clock);
    let only_wall = has(Clock::Wall) || trace.session.wall && !trace.session.cpu;
    if only_wall && !has(Clock::Cpu) { Clock::Wall } else { Clock::Cpu }
}

/// An idle program leaves no CPU samples, which is a result. A clock that was off is a mistake.
fn check_clock(trace: &Trace, clock: Clock) -> Result<()> {
    let (name, was_on, other_was_on) = match clock {
        Clock::Wall => ("wall", trace.session.wall, trace.session.cpu),
        _ => ("cpu", trace.session.cpu, trace.session.wall),
    };
    if !was_on && other_was_on && trace.samples.iter().all(|sample| sample.clock != clock) {
        bail!("it has no {name} samples; record with --clock {name} or --clock both");
    }
    Ok(())
}

/// Carries one trace's samples over, with only the threads and frames that they use.
struct Importer<'a> {
    merged: &'a mut Merged,
    trace: &'a Trace,
    filter: &'a Filter,
    /// Positions by the trace's ids; `None` for a thread that the filter drops.
    threads: FxHashMap<u64, Option<u32>>,
    processes: FxHashMap<u64, u32>,
    frames: Vec<Option<u32>>,
}

impl<'a> Importer<'a> {
    fn new(merged: &'a mut Merged, trace: &'a Trace, filter: &'a Filter) -> Self {
        let frames = vec![None; trace.frames.len()];
        let (threads, processes) = Default::default();
        Self { merged, trace, filter, threads, processes, frames }
    }

    fn import(mut self, clock: Clock, start_ns: u64) {
        let trace = self.trace;
        let roots = Roots::of(trace);
        let mut grafter = Grafter::new(trace.nodes.len());
        let mut parts: Vec<&read::Stack> = Vec::new();
        for sample in trace.samples.iter().filter(|sample| sample.clock == clock) {
            let time_ns = sample.time_ns - start_ns;
            if !self.filter.keeps_time(time_ns) {
                continue;
            }
            let Some(thread) = self.thread(sample.thread) else { continue };
            parts.clear();
            parts.extend(contributing(trace, sample));
            parts.sort_by_key(|part| part.tracer);
            let mut stack = ROOT;
            if !roots.reached(sample) {
                stack = self.marker(stack, "[truncated]");
            }
            for part in &parts {
                if part.outcome == Outcome::Faulted {
                    stack = self.marker(stack, "[faulted]");
                }
                let source = |index: u32| {
                    let node = &trace.nodes[index as usize];
                    (node.parent, node.frame)
                };
                stack = grafter.graft(stack, part.leaf, source, |parent, frame| {
                    let frame = self.frame(frame);
                    self.merged.stacks.child(parent, frame)
                });
            }
            if stack == ROOT {
                stack = self.marker(stack, "[no frames]");
            }
            self.merged.samples.push(Sample {
                time_ns,
                weight_ns: sample.weight_ns,
                thread,
                stack,
            });
        }
    }

    fn marker(&mut self, parent: NodeId, name: &str) -> NodeId {
        let frame = self.merged.frames.intern(RawFrame::Named(name.into()));
        self.merged.stacks.child(parent, frame)
    }

    fn thread(&mut self, id: u64) -> Option<u32> {
        *self.threads.entry(id).or_insert_with(|| {
            let thread = &self.trace.threads[&id];
            let process = &self.trace.processes[&thread.process];
            let (pid, command) = (process.pid, printable(&process.command));
            let (tid, name) = (thread.tid, printable(&thread.name));
            let name = if name.is_empty() { format!("thread {tid}") } else { name };
            if !self.filter.keeps_process(pid, &command) || !self.filter.keeps_thread(tid, &name) {
                return None;
            }
            let process = *self.processes.entry(thread.process).or_insert_with(|| {
                self.merged.processes.push(Process { pid, command });
                self.merged.processes.len() as u32 - 1
            });
            self.merged.threads.push(Thread { process, tid, name });
            Some(self.merged.threads.len() as u32 - 1)
        })
    }

    fn frame(&mut self, index: u32) -> u32 {
        if let Some(known) = self.frames[index as usize] {
            return known;
        }
        let frame = self.trace.frames[index as usize];
        let raw = match (frame, frame.symbol_key()) {
            (read::Frame::Native { address, .. }, Some(key @ (module, probe))) => {
                let binary = self.merged.binaries.position(&self.trace.modules[&module]);
                self.merged.binaries.want(binary, probe, self.trace.symbols.get(&key));
                RawFrame::Code { binary, address, probe }
            }
            (read::Frame::Native { address, .. }, None) => RawFrame::Named(format!("{address:#x}")),
            (
                read::Frame::Foreign { tracer: HOTSPOT_TRACER | PORTABLE_JAVA_TRACER, id, name },
                _,
            ) => {
                let name = name.map(|name| &self.trace.names[&name]);
                RawFrame::Java {
                    method: name
                        .and_then(qualified)
                        .unwrap_or_else(|| "[unnamed Java method]".into()),
                    file: name.map(|name| printable(&name.file)).unwrap_or_default(),
                    line: id as u32,
                }
            }
            (read::Frame::Foreign { tracer, id, name }, _) => {
                let name = name.and_then(|name| qualified(&self.trace.names[&name]));
                RawFrame::Named(name.unwrap_or_else(|| format!("[tracer {tracer}]+{id:#x}")))
            }
            _ => RawFrame::Named("[unreadable]".into()),
        };
        *self.frames[index as usize].insert(self.merged.frames.intern(raw))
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
