//! A loaded trace.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use super::tree::{NodeId, ROOT, Tree};
use super::{Pack, Packed};
use crate::{
    Clock, FrameName, LabelSet, Loss, Mapping, Marker, Module, Note, Outcome, Process, Session,
    SourceFrame, Thread, ThreadState,
};

/// A trace whose samples take a sixth of the memory, and can be read only in order.
pub type PackedTrace = Trace<Packed<Sample>>;

/// Everything readable in one trace file. Definitions are keyed by their ids.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Trace<Samples = Vec<Sample>> {
    /// How the recording was set up.
    pub session: Session,
    /// Every process that a thread refers to, and those without samples.
    pub processes: BTreeMap<u64, Process>,
    /// Every thread that a sample, a marker or a call refers to.
    pub threads: BTreeMap<u64, Thread>,
    /// Every module that a frame refers to.
    pub modules: BTreeMap<u64, Module>,
    /// Where modules lay.
    pub mappings: Vec<Mapping>,
    /// Every name that a frame refers to.
    pub names: BTreeMap<u64, FrameName>,
    /// The names that a symbolized trace carries, by [`Frame::symbol_key`].
    pub symbols: BTreeMap<(u64, u64), Vec<SourceFrame>>,
    /// The distinct frames.
    pub frames: Vec<Frame>,
    /// The tree of stacks. Its items are positions in `frames`.
    pub nodes: Tree,
    /// The samples, in nearly the order of their times.
    pub samples: Samples,
    /// Every set of labels that a sample refers to.
    pub label_sets: BTreeMap<u64, LabelSet>,
    /// The markers, each after the id of its thread.
    pub markers: Vec<(u64, Marker)>,
    /// The changes of the mean interval.
    pub intervals: Vec<Interval>,
    /// The timed calls, batch by batch, so one edge can come many times.
    pub calls: Vec<CallEdge>,
    /// What calls were timed by, by the id of their process.
    pub cycle_counters: BTreeMap<u64, CycleCounter>,
    /// The loss counters that are not zero.
    pub lost: BTreeMap<Loss, u64>,
    /// The kernel's figure for CPU time, in steps.
    pub cpu_times: Vec<CpuTime>,
    /// Messages for the reader.
    pub notes: Vec<Note>,
    /// The latest time in the trace.
    pub end_ns: u64,
    /// How many bytes its whole chunks take.
    pub whole_bytes: u64,
    /// What could not be read.
    pub damage: Damage,
    pub(super) stacks: Vec<Stack>,
    /// By the id of their thread, in order.
    pub(super) earlier_names: BTreeMap<u64, Vec<EarlierName>>,
}

/// How many samples, markers and calls the trace had when a thread gave up a name; and that name.
type EarlierName = ([usize; 3], Vec<u8>);

/// A position in [`Trace::samples`], [`Trace::markers`] or [`Trace::calls`].
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Event {
    Sample(usize),
    Marker(usize),
    Calls(usize),
}

impl<Samples> Trace<Samples> {
    /// What each tracer found for `sample`.
    pub fn stacks(&self, sample: &Sample) -> &[Stack] {
        &self.stacks[sample.first_stack as usize..][..sample.stack_count.into()]
    }

    /// The frames of `stack`, innermost first.
    pub fn frames_of(&self, stack: &Stack) -> impl Iterator<Item = &Frame> + use<'_, Samples> {
        self.nodes.items(stack.leaf.unwrap_or(ROOT)).map(|frame| &self.frames[frame as usize])
    }

    /// The name that a thread had at an event of its own, if it was renamed after that.
    pub fn earlier_name(&self, thread: u64, event: Event) -> Option<&[u8]> {
        let names = self.earlier_names.get(&thread)?;
        let is_over = |&([samples, markers, calls], _): &EarlierName| match event {
            Event::Sample(position) => samples <= position,
            Event::Marker(position) => markers <= position,
            Event::Calls(position) => calls <= position,
        };
        names.get(names.partition_point(is_over)).map(|(_, name)| name.as_slice())
    }

    /// The CPU time that the kernel charged to the recorded processes.
    pub fn process_cpu_ns(&self) -> u64 {
        self.cpu_times.iter().fold(0, |sum, step| sum.saturating_add(step.cpu_ns))
    }
}

impl Trace {
    /// The sum of the weights of one clock's samples.
    pub fn weight_ns(&self, clock: Clock) -> u64 {
        let samples = self.samples.iter().filter(|sample| sample.clock == clock);
        samples.fold(0, |sum, sample| sum.saturating_add(sample.weight_ns))
    }
}

/// One frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Frame {
    /// Machine code.
    Native {
        /// The id of the module that holds it, if one does.
        module: Option<u64>,
        /// A virtual address as the module's ELF file has it; with no module, as the process had it.
        address: u64,
        /// Whether `address` follows a call. Look such a frame up at `address - 1`.
        is_return: bool,
    },
    /// A frame of another tracer.
    Foreign {
        /// The tracer's number.
        tracer: u8,
        /// The tracer's own id for it.
        id: u64,
        /// The id of its name, if the tracer gave one.
        name: Option<u64>,
    },
    /// A frame whose definition was in a damaged part of the file.
    Unreadable,
}

impl Frame {
    /// For machine code in a module: the module's id and the address to look up. A return address
    /// can lie past the end of its function, so this steps back into the call.
    pub fn symbol_key(&self) -> Option<(u64, u64)> {
        match *self {
            Self::Native { module, address, is_return } => {
                Some((module?, address.saturating_sub(is_return.into())))
            }
            _ => None,
        }
    }
}

/// What one tracer found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Stack {
    /// The tracer's number.
    pub tracer: u8,
    /// How the walk ended.
    pub outcome: Outcome,
    /// The innermost frame's node.
    pub leaf: Option<NodeId>,
}

/// One signal's stacks; [`Trace::stacks`] gives them.
#[derive(Clone, Debug)]
pub struct Sample {
    /// When it was taken.
    pub time_ns: u64,
    /// The time that it stands for.
    pub weight_ns: u64,
    /// The kind of that time.
    pub clock: Clock,
    /// The id of its thread.
    pub thread: u64,
    /// The id of its set of labels.
    pub labels: Option<NonZeroU64>,
    /// What the thread was doing.
    pub state: ThreadState,
    pub(super) first_stack: u32,
    pub(super) stack_count: u16,
}

impl Pack for Sample {
    type Fields = [u64; 8];

    #[inline]
    fn pack(&self) -> Self::Fields {
        [
            self.time_ns,
            self.weight_ns,
            u64::from(self.clock == Clock::Wall),
            self.thread,
            self.labels.map_or(0, NonZeroU64::get),
            self.state.code(),
            self.first_stack.into(),
            self.stack_count.into(),
        ]
    }

    #[inline]
    fn unpack(fields: Self::Fields) -> Self {
        let [time_ns, weight_ns, is_wall, thread, labels, state, first_stack, stack_count] = fields;
        Self {
            time_ns,
            weight_ns,
            clock: if is_wall == 1 { Clock::Wall } else { Clock::Cpu },
            thread,
            labels: NonZeroU64::new(labels),
            state: ThreadState::from_code(state),
            first_stack: first_stack as u32,
            stack_count: stack_count as u16,
        }
    }
}

/// A change of the mean interval between samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Interval {
    /// When it changed.
    pub time_ns: u64,
    /// The new mean.
    pub interval_ns: u64,
}

/// One batch's calls of one function from one place. Frames are positions in [`Trace::frames`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CallEdge {
    /// When the batch was closed.
    pub time_ns: u64,
    /// The id of the thread.
    pub thread: u64,
    /// The instrumented function below the callee on the shadow stack.
    pub caller: Option<u32>,
    /// The return address. It may lie in an uninstrumented function between the two.
    pub call_site: Option<u32>,
    /// The function that was called.
    pub callee: u32,
    /// How many calls there were.
    pub calls: u64,
    /// The sum of their inclusive cycles.
    pub cycles: u64,
    /// The same for those that were not inside another call of the callee.
    pub outermost_cycles: u64,
    /// The shortest call. It means nothing if `calls` is 0.
    pub min_cycles: u64,
    /// The longest call.
    pub max_cycles: u64,
}

/// What a process's calls were timed by.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CycleCounter {
    /// Cycles in a second.
    pub hz: u64,
    /// What the hooks cost for each call. It is already subtracted.
    pub hook_cycles: u64,
}

/// CPU time that the kernel charged since the step before.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CpuTime {
    /// When the figure was read.
    pub time_ns: u64,
    /// The id of the process; `None` for time that no known process accounts for.
    pub process: Option<u64>,
    /// The step.
    pub cpu_ns: u64,
}

/// What was wrong with the file. The default is a whole file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The end record is missing: the file is cut, or its writer was killed or is still running.
    pub cut: bool,
    /// Bytes that are in no whole chunk.
    pub skipped_bytes: u64,
    /// Records that made no sense although their chunk was whole.
    pub bad_records: u64,
    /// References to a definition that is missing; a placeholder stands in for each.
    pub missing_definitions: u64,
    /// Records of a kind that only a later release knows.
    pub unknown_records: u64,
}
