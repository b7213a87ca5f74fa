//! Writing a trace: a [`file_header`], then the chunks of an [`Encoder`].

mod chunks;
mod encoder;

pub use encoder::Encoder;

use crate::{
    Clock, FrameName, Loss, Mapping, Module, Note, Outcome, Process, Session, SourceFrame, Thread,
};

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

/// One thing to log. It carries the definitions that it needs, so any encoder can take it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Entry<'a> {
    /// How the recording was set up.
    Session(&'a Session),
    /// A process began.
    Process(&'a Process),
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
