//! The small numbers that a handler produces and a trace stores. Their values never change.

/// The tracer number of the built-in native unwinder.
pub const NATIVE_TRACER: u8 = 0;
/// The tracer number of HotSpot's Java frames. They lie among the native tracer's frames, and their
/// own id is their line, or 0.
pub const HOTSPOT_TRACER: u8 = 1;
/// The same for Java frames that came from the runtime's own stack API.
pub const PORTABLE_JAVA_TRACER: u8 = 2;
/// The same for ART's Java frames.
pub const ART_TRACER: u8 = 3;
/// The tracer number of a named range of generated code. Such a frame lies among the native
/// tracer's frames, and its own id is the offset in the range.
pub const GENERATED_CODE_TRACER: u8 = 4;
/// The tracer number of a function that the host named when it reported a call of it.
pub const SCRIPT_CALL_TRACER: u8 = 5;

/// What a sampled thread was doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ThreadState {
    /// The sampler could not tell, or did not ask.
    #[default]
    Unknown,
    /// It was on a CPU. Where the sampler cannot tell the two apart, it may have been runnable.
    Running,
    /// It was waiting in the kernel.
    Blocked {
        /// The system call that it was in, as the session's architecture numbers them.
        system_call: Option<u32>,
    },
    /// It was ready to run, and waiting for a CPU.
    Runnable,
    /// A signal such as SIGSTOP, or a debugger, had stopped it.
    Stopped,
}

macro_rules! codes {
    ($(#[$doc:meta])* $name:ident { $($(#[$item_doc:meta])* $item:ident = $code:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        #[non_exhaustive]
        pub enum $name { $($(#[$item_doc])* $item = $code,)* }

        impl $name {
            /// Every value, in the order of their codes.
            pub const ALL: &[Self] = &[$(Self::$item),*];

            /// The value that `code` stands for, if this release knows it.
            #[inline]
            pub fn from_code(code: u64) -> Option<Self> {
                match code {
                    $($code => Some(Self::$item),)*
                    _ => None,
                }
            }
        }
    };
}

codes! {
    /// The kind of time that a sample's weight measures.
    Clock {
        /// Time that the thread spent on a CPU.
        Cpu = 0,
        /// Elapsed time, running or not.
        Wall = 1,
    }
}

codes! {
    /// How a tracer's walk of one stack ended.
    Outcome {
        /// The walk reached the root.
        Complete = 0,
        /// The tracer found no frames.
        Empty = 1,
        /// The stack is deeper than the limit; its innermost frames are kept.
        StackOverflow = 2,
        /// The tracer does not know this thread.
        NoStackForThread = 3,
        /// A memory fault ended the walk; the frames so far are kept.
        Faulted = 4,
        /// The tracer found no way on from its last frame.
        Truncated = 5,
    }
}

codes! {
    /// What a loss counter counts.
    Loss {
        /// Stacks dropped because no slot was free.
        SlotMisses = 0,
        /// Walks ended by a memory fault.
        Faults = 1,
        /// Stacks cut at the depth limit.
        StackOverflows = 2,
        /// Samples dropped because the thread had blocked the signal, so that it came too late.
        BlockedSignals = 3,
        /// Threads for which no timer could be made.
        UntimedThreads = 4,
        /// Signals whose weight went to the thread's next sample, because walks were slow.
        ThrottledSignals = 5,
        /// Frame names that did not fit in their slot, or in the table of methods.
        DroppedNames = 6,
        /// Lookups of a module that did not fit in the module table.
        DroppedModules = 7,
        /// Notices of processes and mappings that found no slot, and slots found damaged.
        DroppedEvents = 8,
        /// CPU samples dropped because they measured a sleeping thread's wake-up by a wall timer.
        OwnWakeups = 9,
        /// Stacks cut because they were larger than their copy.
        CopyOverflows = 10,
        /// Requests for a thread's stack that got no answer in time.
        UnansweredRequests = 11,
        /// Frames whose data in a managed runtime could not be read.
        UnreadableRuntimeData = 12,
        /// Labels that were cut, or found no room.
        DroppedLabels = 13,
        /// Markers that were cut, or found no room.
        DroppedMarkers = 14,
        /// Exits from a function whose entry was not seen.
        UnmatchedExits = 15,
        /// Calls past the shadow stack's limit.
        CallsTooDeep = 16,
        /// Calls that found no room.
        DroppedCalls = 17,
        /// Malformed lines in a map of generated code.
        BadMapLines = 18,
        /// Times that a process's memory map was read again. This is a statistic, not a loss.
        MapRereads = 19,
        /// Waits that have no stack, because the kernel would not show where the thread was.
        HiddenWaits = 20,
        /// Samples whose Java frames the portable tracer could not get, or got too late.
        UnknownJavaStacks = 21,
        /// Samples, stacks, and other steps of logging, that found no memory.
        OutOfMemory = 22,
    }
}

impl Loss {
    /// Whether the profile is the worse for it. The other counters are statistics.
    pub fn is_loss(self) -> bool {
        self != Self::MapRereads
    }

    /// The counter's name in machine-readable output.
    pub fn key(self) -> &'static str {
        match self {
            Self::SlotMisses => "slot_misses",
            Self::Faults => "faults",
            Self::StackOverflows => "stack_overflows",
            Self::BlockedSignals => "blocked_signals",
            Self::UntimedThreads => "untimed_threads",
            Self::ThrottledSignals => "throttled_signals",
            Self::DroppedNames => "dropped_names",
            Self::DroppedModules => "dropped_modules",
            Self::DroppedEvents => "dropped_events",
            Self::OwnWakeups => "own_wakeups",
            Self::CopyOverflows => "copy_overflows",
            Self::UnansweredRequests => "unanswered_requests",
            Self::UnreadableRuntimeData => "unreadable_runtime_data",
            Self::DroppedLabels => "dropped_labels",
            Self::DroppedMarkers => "dropped_markers",
            Self::UnmatchedExits => "unmatched_exits",
            Self::CallsTooDeep => "calls_too_deep",
            Self::DroppedCalls => "dropped_calls",
            Self::BadMapLines => "bad_map_lines",
            Self::MapRereads => "map_rereads",
            Self::HiddenWaits => "hidden_waits",
            Self::UnknownJavaStacks => "unknown_java_stacks",
            Self::OutOfMemory => "out_of_memory",
        }
    }

    /// What was counted, worded to follow a number.
    pub fn description(self) -> &'static str {
        match self {
            Self::SlotMisses => "stacks dropped because no slot was free",
            Self::Faults => "stacks cut by a memory fault",
            Self::StackOverflows => "stacks cut at the depth limit",
            Self::BlockedSignals => "samples dropped because the thread had blocked the signal",
            Self::UntimedThreads => "threads not sampled because no timer could be made",
            Self::ThrottledSignals => "signals merged into the next sample because walks were slow",
            Self::DroppedNames => "frame names that found no room",
            Self::DroppedModules => "frames whose module did not fit in the module table",
            Self::DroppedEvents => "process or mapping notices dropped",
            Self::OwnWakeups => "CPU samples dropped because wall sampling itself woke the thread",
            Self::CopyOverflows => "stacks cut because they were larger than their copy",
            Self::UnansweredRequests => "requests for a stack that got no answer in time",
            Self::UnreadableRuntimeData => "frames whose runtime data could not be read",
            Self::DroppedLabels => "labels cut or dropped, as they were past a limit or null",
            Self::DroppedMarkers => "markers cut or dropped, as they were past a limit or nameless",
            Self::UnmatchedExits => "function exits that had no entry",
            Self::CallsTooDeep => "calls not timed because they were nested too deeply",
            Self::DroppedCalls => "calls that found no room",
            Self::BadMapLines => "malformed lines skipped in a map of generated code",
            Self::MapRereads => "re-reads of a process's memory map",
            Self::HiddenWaits => "waits with no stack because the kernel would not show them",
            Self::UnknownJavaStacks => "samples whose Java stack could not be had in time",
            Self::OutOfMemory => {
                "samples, stacks and steps of logging lost because memory had run out"
            }
        }
    }
}
