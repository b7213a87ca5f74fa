//! Joins traces, one at a time, into one tree of frames that have no names yet.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use stackbeat_format::Clock;
use stackbeat_format::read::Trace;

use super::details::Details;
use super::filter::Filter;
use super::import::import;
use super::sessions::Sessions;
use super::timed::RawCalls;
use super::tree::TreeBuilder;
use super::{MergedMarker, MergedProcess, MergedSample, MergedThread};
use crate::health::Health;
use crate::interner::Interner;
use crate::symbols::Binaries;
use crate::text::{printable, printable_path};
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
    pub process: MergedProcess,
    /// The number of processes before it in its file that look the same.
    pub twins: u32,
}

#[derive(Default)]
pub struct MergedTraces {
    pub is_wall: bool,
    pub binaries: Binaries,
    pub frames: Interner<RawFrame>,
    pub stacks: TreeBuilder,
    pub processes: Interner<ProcessKey>,
    pub threads: Interner<MergedThread>,
    pub samples: Vec<MergedSample>,
    pub details: Interner<Details>,
    pub markers: Vec<MergedMarker>,
    pub calls: RawCalls,
    pub warnings: Vec<String>,
    pub interval_ns: u64,
    pub start_unix_ns: u64,
    pub title: String,
    pub health: Health,
    pub input_bytes: u64,
}

/// With no `clock` given, the first trace decides.
pub fn merge(paths: &[PathBuf], mut clock: Option<Clock>, filter: &Filter) -> Result<MergedTraces> {
    let mut merged = MergedTraces::default();
    merged.details.intern(Details::default());
    let mut sessions = Sessions::default();
    let bar = progress::bar("Reading traces", paths.len() as u64);
    for (index, path) in paths.iter().enumerate() {
        let name = printable_path(path);
        bar.set_message(name.clone());
        bar.tick();
        let (trace, _) = input::read_trace(path)?;
        let clock = *clock.get_or_insert_with(|| default_clock(&trace));
        merged.is_wall = clock == Clock::Wall;
        merged.health.add(&name, &trace);
        let health = &merged.health;
        if health.cpu_ns.max(health.wall_ns).max(health.process_cpu_ns) > MAX_TOTAL_NS {
            bail!("cannot use {name}: the times add up to more than 146 years");
        }
        check_clock(&trace, clock).with_context(|| format!("cannot use {name}"))?;
        if index == 0 {
            merged.interval_ns = trace.session.interval_ns;
            let command = trace.processes.values().find(|process| !process.command.is_empty());
            merged.title = command.map_or(name.clone(), |process| printable(&process.command));
        }
        let (session, first_new) = (sessions.add(&trace), merged.samples.len());
        import(&mut merged, &trace, session, filter, clock)
            .with_context(|| format!("cannot use {name}"))?;
        merged.input_bytes += trace.whole_bytes;
        if merged.warnings.is_empty() && sessions.repeats(session, &merged.samples, first_new) {
            merged.warnings.push(format!(
                "{name} has samples that an earlier file has too; they count once for each file"
            ));
        }
        bar.inc(1);
    }
    merged.start_unix_ns = sessions.first_origin_unix_ns();
    merged.choose_times(&sessions, filter);
    if paths.len() > 1 {
        merged.title = format!("{} traces, the first of {}", paths.len(), merged.title);
    }
    Ok(merged)
}

impl MergedTraces {
    /// Counts times from their session's origin, which only the last file settles, and filters them.
    fn choose_times(&mut self, sessions: &Sessions, filter: &Filter) {
        let origins = Vec::from_iter(self.threads.values.iter().map(|thread| {
            sessions.origin_ns(self.processes.values[thread.process as usize].session)
        }));
        self.samples.retain_mut(|sample| {
            sample.time_ns -= origins[sample.thread as usize];
            filter.keeps_time(sample.time_ns, sample.time_ns)
        });
        self.markers.retain_mut(|marker| {
            marker.start_ns -= origins[marker.thread as usize];
            marker.end_ns -= origins[marker.thread as usize];
            filter.keeps_time(marker.start_ns, marker.end_ns)
        });
    }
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
