//! Joins traces, one at a time, into one tree of frames that have no names yet.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use stackbeat_format::Clock;
use stackbeat_format::read::{Packed, PackedTrace};

use super::details::Details;
use super::import::import;
use super::rejections::{FilterKind, Rejections};
use super::sessions::Sessions;
use super::timed::RawCalls;
use super::tree::{ROOT, TreeBuilder};
use super::{MergedMarker, MergedProcess, MergedSample, MergedThread, Request, spans};
use crate::health::Health;
use crate::interner::Interner;
use crate::symbols::Binaries;
use crate::text::{duration, heading, printable, printable_path};
use crate::{input, progress};

/// Above this, sums and differences of weights could overflow. It is 146 years.
const MAX_TOTAL_NS: u64 = 1 << 62;

/// In `Code`, `probe` is the address to look up: for a return address, one inside the call.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum RawFrame {
    Code {
        binary: usize,
        address: u64,
        probe: u64,
    },
    /// Code in no module.
    Address(u64),
    Named(String),
    Java {
        method: String,
        descriptor: String,
        file: String,
        line: u32,
    },
}

/// What tells one process from another in any file. Ids would not: they hold in one file only.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ProcessKey {
    pub session: usize,
    pub start_ns: u64,
    pub pid: u32,
    /// The number of processes before it in its file that look the same.
    pub twins: u32,
}

#[derive(Default)]
pub struct MergedTraces {
    pub is_wall: bool,
    pub binaries: Binaries,
    pub frames: Interner<RawFrame>,
    pub stacks: TreeBuilder,
    pub process_keys: Interner<ProcessKey>,
    /// In the order of their keys.
    pub processes: Vec<MergedProcess>,
    pub threads: Interner<MergedThread>,
    pub samples: Packed<MergedSample>,
    pub details: Interner<Details>,
    pub markers: Vec<MergedMarker>,
    pub calls: RawCalls,
    pub warnings: Vec<String>,
    pub rejections: Rejections,
    sessions: Sessions,
    has_repeats: bool,
    /// Whether wall samples are laid end to end. Those that the filter drops take room too, so until
    /// then they stay, with the stack [`ROOT`].
    pub lays_spans: bool,
    pub interval_ns: u64,
    pub start_unix_ns: u64,
    pub title: String,
    pub health: Health,
    pub input_bytes: u64,
}

/// One for each clock that is asked for. With none given, the first trace decides.
pub fn merge(paths: &[PathBuf], request: Request) -> Result<Vec<MergedTraces>> {
    let mut clocks = Vec::new();
    let bar = progress::bar("Reading traces", paths.len() as u64);
    for path in paths {
        let name = printable_path(path);
        bar.set_message(name.clone());
        bar.tick();
        let (trace, _) = input::read_trace(path)?;
        if clocks.is_empty() {
            let first = request.options.clock().unwrap_or_else(|| default_clock(&trace));
            let has_both =
                request.is_for_page && request.options.clock().is_none() && first == Clock::Cpu;
            let all = [first].into_iter().chain(has_both.then_some(Clock::Wall));
            clocks.extend(all.map(|clock| MergedTraces::new(clock, &trace, &name, paths.len())));
        }
        if clocks.len() > 1 && !has_samples(&trace, Clock::Wall) {
            clocks.truncate(1);
        }
        for merged in &mut clocks {
            merged.add(&trace, &name, request).with_context(|| format!("cannot use {name}"))?;
        }
        bar.inc(1);
    }
    clocks.iter_mut().for_each(|merged| merged.choose_times(request));
    Ok(clocks)
}

impl MergedTraces {
    pub fn empty(clock: Clock) -> Self {
        let mut merged = Self { is_wall: clock == Clock::Wall, ..Self::default() };
        merged.details.intern(Details::default());
        merged
    }

    /// `first` is the first of `count` traces.
    fn new(clock: Clock, first: &PackedTrace, name: &str, count: usize) -> Self {
        let process = first.processes.values().find(|process| !process.command.is_empty());
        let subject = process.map_or(name.into(), |process| printable(&process.command));
        let title = match (heading(&subject), count) {
            (subject, 1) => subject.into(),
            (subject, _) => format!("{count} traces, the first of {subject}"),
        };
        Self { title, interval_ns: first.session.interval_ns, ..Self::empty(clock) }
    }

    fn add(&mut self, trace: &PackedTrace, name: &str, request: Request) -> Result<()> {
        let clock = if self.is_wall { Clock::Wall } else { Clock::Cpu };
        self.health.add(name, trace);
        let health = &self.health;
        if health.cpu_ns.max(health.wall_ns).max(health.process_cpu_ns) > MAX_TOTAL_NS {
            bail!("the times add up to more than 146 years");
        }
        check_clock(trace, clock)?;
        // Other formats get the moments at which the samples were taken.
        self.lays_spans =
            self.is_wall && (request.is_for_page || request.options.filter.range().is_some());
        let (session, start) = (self.sessions.add(trace), self.samples.end());
        import(self, trace, session, &request.options.filter, clock)?;
        self.input_bytes += trace.whole_bytes;
        if !self.has_repeats && self.sessions.repeats(session, &self.samples, start) {
            self.has_repeats = true;
            self.warnings.push(format!(
                "{name} has samples that an earlier file has too; they count once for each file"
            ));
        }
        Ok(())
    }

    /// Counts times from their session's origin, which only the last file settles, and filters them.
    fn choose_times(&mut self, request: Request) {
        let (sessions, range) = (&self.sessions, request.options.filter.range());
        self.start_unix_ns = sessions.first_origin_unix_ns();
        let origins = Vec::from_iter(self.threads.values.iter().map(|thread| {
            sessions.origin_ns(self.process_keys.values[thread.process as usize].session)
        }));
        self.samples.update(|sample| sample.time_ns -= origins[sample.thread as usize]);
        self.markers.retain_mut(|marker| {
            marker.start_ns -= origins[marker.thread as usize];
            marker.end_ns -= origins[marker.thread as usize];
            range.as_ref().is_none_or(|it| marker.end_ns >= it.start && marker.start_ns < it.end)
        });
        if self.lays_spans {
            if !self.has_repeats {
                spans::lay_end_to_end(&mut self.samples, origins.len());
            }
            self.samples.retain_mut(|sample| sample.stack != ROOT);
        }
        let Some(range) = range else { return };
        if let Some(end_ns) = self.samples.iter().map(|sample| sample.time_ns).max() {
            let cause = format!("the range has none; the last is at {}", duration(end_ns));
            self.samples.retain_mut(|sample| match self.is_wall {
                true => spans::clip(sample, &range),
                false => range.contains(&sample.time_ns),
            });
            self.rejections.add(FilterKind::Time, [cause]);
        }
    }
}

fn has_samples(trace: &PackedTrace, clock: Clock) -> bool {
    trace.samples.iter().any(|sample| sample.clock == clock)
}

fn default_clock(trace: &PackedTrace) -> Clock {
    let has = |clock| has_samples(trace, clock);
    let only_wall = || trace.session.wall && !trace.session.cpu || has(Clock::Wall);
    if !has(Clock::Cpu) && only_wall() { Clock::Wall } else { Clock::Cpu }
}

/// An idle program leaves no CPU samples, which is a result. A clock that was off is a mistake.
fn check_clock(trace: &PackedTrace, clock: Clock) -> Result<()> {
    let (name, was_on, other_was_on) = match clock {
        Clock::Wall => ("wall", trace.session.wall, trace.session.cpu),
        _ => ("cpu", trace.session.cpu, trace.session.wall),
    };
    if !was_on && other_was_on && !has_samples(trace, clock) {
        bail!("it has no {name} samples; record with --clock {name} or --clock both");
    }
    Ok(())
}
