//! Any number of traces as one profile: `merge` joins their stacks of addresses, `naming` turns
//! those into stacks of source locations, and `call_tree` adds up the weights. `timed` holds the calls
//! that were counted and not sampled.

pub mod call_tree;
pub mod details;
pub mod filter;
mod import;
mod java_view;
mod java_waits;
mod merge;
mod naming;
pub mod parts;
pub mod retrace;
mod sessions;
mod sources;
pub mod states;
pub mod timed;
pub mod tracks;
pub mod tree;

use std::iter::zip;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use itertools::Itertools;
use rustc_hash::FxHashSet;
use stackbeat_format::Clock;

use self::details::Details;
use self::filter::Filter;
use self::parts::Grouping;
use self::retrace::Retrace;
use self::timed::TimedCalls;
use self::tree::{NodeId, Tree};
use crate::health::Health;
use crate::symbols::SymbolSearch;
use crate::text::{counted, duration};

/// The options shared by the commands that load a profile.
#[derive(clap::Args)]
pub struct Options {
    /// The time to show [default: cpu, or wall if only that was sampled]
    #[arg(long, value_enum)]
    clock: Option<ClockName>,
    /// Leave out the JVM's own frames, and count each wait for the method that asked for it
    #[arg(long)]
    java: bool,
    /// Show the parameters of Java methods, which keeps overloads apart
    #[arg(long)]
    signatures: bool,
    #[command(flatten)]
    search: SymbolSearch,
    #[command(flatten)]
    pub filter: Filter,
}

impl Options {
    /// The clock that the options ask for. Only wall samples differ in state.
    pub fn clock(&self) -> Option<Clock> {
        let named = self.clock.map(|name| match name {
            ClockName::Cpu => Clock::Cpu,
            ClockName::Wall => Clock::Wall,
        });
        named.or(self.filter.chooses_state().then_some(Clock::Wall))
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ClockName {
    Cpu,
    Wall,
}

/// The samples of one clock. Every string in it is printable.
pub struct Profile {
    pub clock: Clock,
    pub functions: Vec<Function>,
    pub locations: Vec<Location>,
    /// Source files; the first is the empty name of an unknown one.
    pub files: Vec<String>,
    /// Its items are positions in `locations`.
    pub stacks: Tree,
    pub processes: Vec<MergedProcess>,
    pub threads: Vec<MergedThread>,
    /// In the order of their traces, and within one nearly in the order of their times.
    pub samples: Vec<MergedSample>,
    /// The first is the default.
    pub details: Vec<Details>,
    pub markers: Vec<MergedMarker>,
    pub timed: TimedCalls,
    /// The stack `[unsampled]` and its weight.
    pub unsampled: Option<(NodeId, u64)>,
    /// With `--java`, the functions in which threads wait that have none of the program's code.
    pub idle_functions: FxHashSet<u32>,
    /// The mean interval that the first trace asked for.
    pub interval_ns: u64,
    /// The first trace's time 0, counted from the Unix epoch.
    pub start_unix_ns: u64,
    /// The command that was recorded, or how many traces there are.
    pub title: String,
    /// Whether a filter chose among the samples.
    pub is_filtered: bool,
    /// Of the whole traces, whatever the filter.
    pub health: Health,
    /// The size of the traces.
    pub input_bytes: u64,
    /// Everything that a reader of the profile has to be told.
    pub warnings: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: String,
    /// The path of its binary; empty if it is in none.
    pub module: String,
}

/// A line in a function: where a sample fell, or where a call was made.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Location {
    pub function: u32,
    pub place: SourceLine,
    /// Whether the function was inlined into its caller.
    pub is_inlined: bool,
}

/// A source file and a line in it, each 0 if unknown.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLine {
    pub file: u32,
    pub line: u32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct MergedProcess {
    pub pid: u32,
    pub command: String,
}

/// A thread under one of its names.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct MergedThread {
    pub process: u32,
    pub tid: u32,
    /// The number of threads before it in its file that had the same process and tid.
    twins: u32,
    pub name: String,
}

#[derive(Clone, Copy)]
pub struct MergedSample {
    /// Counted from the first sample or marker of its recording.
    pub time_ns: u64,
    pub weight_ns: u64,
    pub thread: u32,
    pub stack: NodeId,
    /// A position in `details`.
    pub details: u32,
}

/// A named instant or span. Its times are counted like those of samples.
#[derive(Clone)]
pub struct MergedMarker {
    pub thread: u32,
    pub name: Rc<str>,
    pub start_ns: u64,
    pub end_ns: u64,
    pub is_span: bool,
}

impl Profile {
    /// Reads, merges, names and filters. `roots` says what to put first in each stack, and
    /// `retrace` restores Java names.
    pub fn load(
        paths: &[PathBuf],
        options: &Options,
        roots: Grouping,
        retrace: Option<Retrace>,
    ) -> Result<Self> {
        let mut merged = merge::merge(paths, options.clock(), &options.filter)?;
        let symbol_warnings = merged.binaries.resolve(&options.search)?;
        let mut profile = naming::name(merged, options, roots, retrace)?;
        profile.warnings.extend(symbol_warnings);
        Ok(profile)
    }

    /// The weight of the samples, without unsampled time.
    pub fn sampled_ns(&self) -> u64 {
        self.samples.iter().map(|sample| sample.weight_ns).sum()
    }

    pub fn clock_name(&self) -> &'static str {
        if self.clock == Clock::Wall { "wall" } else { "CPU" }
    }

    /// What the profile holds, and how that compares with the kernel's figure.
    pub fn summary(&self) -> [String; 2] {
        let mut is_sampled = vec![false; self.threads.len()];
        self.samples.iter().for_each(|sample| is_sampled[sample.thread as usize] = true);
        let sampled = zip(&self.threads, is_sampled).filter(|(_, is_sampled)| *is_sampled);
        let threads = sampled.unique_by(|(it, _)| (it.process, it.tid, it.twins)).count();
        let contents = format!(
            "{} of {} time in {} from {}{}",
            duration(self.sampled_ns()),
            self.clock_name(),
            counted(self.samples.len() as u64, "sample"),
            counted(threads as u64, "thread"),
            if self.is_filtered { ", chosen by the filter" } else { "" }
        );
        [contents, self.health.reconciliation()]
    }

    /// The summary and the warnings, for a format's comments.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        self.summary().into_iter().chain(self.warnings.iter().cloned())
    }

    pub fn function_names(&self) -> impl Iterator<Item = &str> {
        self.functions.iter().map(|function| function.name.as_str())
    }

    pub fn function_at(&self, location: u32) -> u32 {
        self.locations[location as usize].function
    }

    /// For each function, its file and the first line in it that any stack passes through.
    pub fn first_lines(&self) -> Vec<SourceLine> {
        let mut first_lines = vec![SourceLine::default(); self.functions.len()];
        for &Location { function, place, .. } in &self.locations {
            let first = &mut first_lines[function as usize];
            let is_better = place.line != 0 && (first.line == 0 || place.line < first.line);
            if first.file == 0 || first.file == place.file && is_better {
                *first = place;
            }
        }
        first_lines
    }

    /// A thread's name with its ids, to tell it from its namesakes.
    pub fn thread_title(&self, thread: &MergedThread) -> String {
        let pid = self.processes[thread.process as usize].pid;
        format!("{} (pid {pid}, tid {})", thread.name, thread.tid)
    }
}
