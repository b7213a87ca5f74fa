//! Writing a trace: a [`file_header`], then the chunks of an [`Encoder`].

mod chunks;
mod encoder;

use crate::{
    Clock, FrameName, LabelSet, Loss, Mapping, Marker, Module, Note, Outcome, Process, Session,
    SourceFrame, Thread, ThreadState,
};
pub use encoder::Encoder;

/// The bytes that every trace starts with.
pub fn file_header() -> Vec<u8> {
    [&crate::wire::FILE_MAGIC[..], &crate::VERSION.to_le_bytes()].concat()
}

/// One frame of a stack.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Frame<'a> {
    /// Machine code.
    Native {
        /// The module that holds it, if one does.
        module: Option<&'a Module>,
        /// A virtual address as the module's ELF file has it; with no module, as the process had it.
        address: u64,
        /// Whether `address` follows a call, and is not the interrupted instruction.
        is_return: bool,
    },
    /// A frame of another tracer.
    Foreign {
        /// The tracer's number.
        tracer: u8,
        /// The tracer's own id for it.
        id: u64,
        /// Its name, if the tracer gave one.
        name: Option<&'a FrameName>,
    },
}

impl<'a> Frame<'a> {
    /// For machine code in a module: that, and the address to look up.
    fn place(&self) -> Option<(&'a Module, u64)> {
        let Self::Native { module, address, is_return } = *self else { return None };
        Some((module?, address.saturating_sub(is_return.into())))
    }
}

impl Default for Frame<'_> {
    fn default() -> Self {
        Self::Native { module: None, address: 0, is_return: false }
    }
}

/// What one tracer found.
#[derive(Clone, Copy, Debug)]
pub struct Stack<'a> {
    /// The tracer's number.
    pub tracer: u8,
    /// How the walk ended.
    pub outcome: Outcome,
    /// Innermost first.
    pub frames: &'a [Frame<'a>],
}

/// What else is known of a sample. The default takes no room in the trace.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct SampleDetails<'a> {
    /// The thread's labels.
    pub labels: Option<&'a LabelSet>,
    /// What the thread was doing.
    pub state: ThreadState,
}

impl<'a> SampleDetails<'a> {
    /// The details of a thread that has those labels and is in that state.
    pub fn new(labels: Option<&'a LabelSet>, state: ThreadState) -> Self {
        Self { labels, state }
    }
}

/// Calls of one function from one place.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct CallEdge<'a> {
    /// The instrumented function below the callee on the shadow stack.
    pub caller: Option<Frame<'a>>,
    /// The return address. It may lie in an uninstrumented function between the two.
    pub call_site: Option<Frame<'a>>,
    /// The function that was called.
    pub callee: Frame<'a>,
    /// How many calls there were.
    pub calls: u64,
    /// The sum of their inclusive cycles.
    pub cycles: u64,
    /// The same for those that were not inside another call of the callee.
    pub outermost_cycles: u64,
    /// The shortest call. It is ignored if `calls` is 0.
    pub min_cycles: u64,
    /// The longest call.
    pub max_cycles: u64,
}

/// One thing to log. It carries the definitions that it needs, so any encoder can take it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Entry<'a> {
    /// How the recording was set up.
    Session(&'a Session),
    /// A process began.
    Process(&'a Process),
    /// A process whose command has changed.
    Retitled(&'a Process),
    /// A module was found in a process, or found to be gone.
    Mapping(&'a Process, &'a Module, &'a Mapping),
    /// One signal's stacks.
    Sample {
        /// The thread's process.
        process: &'a Process,
        /// The sampled thread.
        thread: &'a Thread,
        /// When it was taken.
        time_ns: u64,
        /// The time that it stands for.
        weight_ns: u64,
        /// The kind of that time.
        clock: Clock,
        /// One for each tracer.
        stacks: &'a [Stack<'a>],
        /// Its labels and the thread's state.
        details: SampleDetails<'a>,
    },
    /// A thread marked an instant or a span.
    Marker {
        /// The thread's process.
        process: &'a Process,
        /// The thread.
        thread: &'a Thread,
        /// The marker.
        marker: &'a Marker,
    },
    /// The mean interval between samples changed.
    Interval {
        /// When.
        time_ns: u64,
        /// The new mean.
        interval_ns: u64,
    },
    /// The calls that a thread has timed since its last batch.
    Calls {
        /// The thread's process.
        process: &'a Process,
        /// The thread.
        thread: &'a Thread,
        /// When the batch was closed.
        time_ns: u64,
        /// The increases.
        edges: &'a [CallEdge<'a>],
    },
    /// What a process's calls are timed by. Write it with every batch of calls, so that any part of
    /// the stream has it.
    CycleCounter {
        /// The process.
        process: &'a Process,
        /// Cycles in a second.
        hz: u64,
        /// What the hooks cost for each call. It is already subtracted.
        hook_cycles: u64,
    },
    /// A loss counter grew.
    Lost {
        /// When that was seen.
        time_ns: u64,
        /// The counter.
        kind: Loss,
        /// By how much it grew.
        count: u64,
    },
    /// The kernel's figure for CPU time grew.
    CpuTime {
        /// When that was seen.
        time_ns: u64,
        /// Whose it is; `None` for time of a process tree that no known process accounts for.
        process: Option<&'a Process>,
        /// By how much it grew.
        cpu_ns: u64,
    },
    /// A message for the reader.
    Note(&'a Note),
    /// What an address is called, so that a reader needs no binary.
    Symbol {
        /// The id of the module.
        module: u64,
        /// The address as it is looked up: for a return address, the one before it.
        address: u64,
        /// The function and then the calls inlined into it; empty if the binary has no name for it.
        frames: &'a [SourceFrame],
    },
    /// The trace was closed in good order.
    End {
        /// When.
        time_ns: u64,
    },
}

impl<'a> Entry<'a> {
    /// Calls `visit` with the module and the address to look up, for each native frame that has both.
    pub fn for_each_address(&self, mut visit: impl FnMut(&'a Module, u64)) {
        let visit = |frame: &Frame<'a>| frame.place().into_iter().for_each(|it| visit(it.0, it.1));
        match *self {
            Self::Sample { stacks, .. } => stacks.iter().flat_map(|it| it.frames).for_each(visit),
            Self::Calls { edges, .. } => {
                let frames = edges.iter().flat_map(|edge| {
                    edge.caller.iter().chain(&edge.call_site).chain([&edge.callee])
                });
                frames.for_each(visit);
            }
            _ => {}
        }
    }
}
