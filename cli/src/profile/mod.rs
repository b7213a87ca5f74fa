//! Any number of traces as one profile: `merge` joins their stacks of addresses, `naming` turns
//! those into stacks of source locations, and `call_tree` adds up the weights. `timed` holds the calls
//! that were counted and not sampled.

pub mod call_tree;
pub mod details;
pub mod filter;
mod graft;
mod hiding;
mod import;
mod java_view;
mod java_waits;
mod merge;
mod naming;
pub mod parts;
pub mod rejections;
pub mod retrace;
mod sessions;
mod sources;
mod spans;
pub mod states;
pub mod timed;
mod timeline;
pub mod tracks;
mod v8_names;

use std::iter::zip;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, ensure};
use itertools::Itertools;
use rustc_hash::FxHashSet;
use stackbeat_format::Clock;
pub use stackbeat_format::read::tree;
use stackbeat_format::read::{Pack, Packed};

use self::details::Details;
use self::filter::Filter;
use self::graft::Grafter;
use self::hiding::Hiding;
use self::parts::Grouping;
use self::rejections::NothingChosen;
use self::retrace::Retrace;
use self::timed::TimedCalls;
use self::tree::{NodeId, ROOT, Tree, TreeBuilder};
use crate::health::Health;
use crate::progress;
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
    hiding: Hiding,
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

/// What to make of some traces.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub options: &'a Options,
    /// What to put first in each stack.
    pub roots: Grouping<'a>,
    /// Restores Java names.
    pub retrace: Option<Retrace<'a>>,
    /// The page shows both clocks, and chooses ranges of time itself.
    pub is_for_page: bool,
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
    /// Those of one thread and trace are nearly in the order of their times.
    pub samples: Packed<MergedSample>,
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

impl MergedProcess {
    /// Its program's name, or its command line or title if arguments were recorded.
    pub fn title(&self) -> String {
        if self.command.is_empty() { format!("process {}", self.pid) } else { self.command.clone() }
    }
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
    /// Counted from the start of its recording's first sample or marker.
    pub time_ns: u64,
    pub weight_ns: u64,
    pub thread: u32,
    pub stack: NodeId,
    /// A position in `details`.
    pub details: u32,
}

impl Pack for MergedSample {
    type Fields = [u64; 5];

    fn pack(&self) -> Self::Fields {
        [self.time_ns, self.weight_ns, self.thread.into(), self.stack.into(), self.details.into()]
    }

    fn unpack([time_ns, weight_ns, ids @ ..]: Self::Fields) -> Self {
        let [thread, stack, details] = ids.map(|id| id as u32);
        Self { time_ns, weight_ns, thread, stack, details }
    }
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
    /// Reads, merges, names and filters. There is one profile, or for a page one of each clock that
    /// the filter leaves samples of.
    pub fn load(paths: &[PathBuf], request: Request) -> Result<Vec<Self>> {
        let Options { filter, search, .. } = request.options;
        ensure!(
            filter.range().is_none_or(|range| !range.is_empty()),
            "--to must be later than --from"
        );
        let (mut profiles, mut refusal) = (Vec::new(), None);
        for mut merged in merge::merge(paths, request)? {
            let symbol_warnings = merged.binaries.resolve(search)?;
            match naming::name(merged, request) {
                Ok(mut profile) => {
                    profile.warnings.extend(symbol_warnings);
                    profiles.push(profile);
                }
                Err(error) if error.is::<NothingChosen>() => refusal = Some(error),
                Err(error) => return Err(error),
            }
        }
        refusal.filter(|_| profiles.is_empty()).map_or(Ok(profiles), Err)
    }

    /// Makes each stack in use anew. `extend` takes the new tree, a stack of it and the next item,
    /// and returns the longer stack.
    pub fn rebuild_stacks(
        &mut self,
        mut extend: impl FnMut(&mut TreeBuilder, NodeId, u32) -> NodeId,
    ) {
        let (mut stacks, mut grafter) = (TreeBuilder::default(), Grafter::new(&self.stacks));
        let mut copy =
            |stack| grafter.graft(ROOT, stack, |node, item| extend(&mut stacks, node, item));
        let samples = progress::over("Joining stacks", self.samples.iter());
        self.samples = samples.map(|it| MergedSample { stack: copy(it.stack), ..it }).collect();
        self.unsampled = self.unsampled.map(|(stack, ns)| (copy(stack), ns));
        self.stacks = stacks.finish();
    }

    /// Adds a function that is only a name, and returns its location.
    fn add_row(&mut self, name: String) -> u32 {
        let (function, place) = (self.functions.len() as u32, SourceLine::default());
        self.functions.push(Function { name, module: String::new() });
        self.locations.push(Location { function, place, is_inlined: false });
        self.locations.len() as u32 - 1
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
