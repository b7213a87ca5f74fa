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

/// Takes each counter's code, its key and its description, which is also its documentation.
macro_rules! losses {
    ($($item:ident = $code:literal, $key:literal, $description:literal;)*) => {
        codes! {
            /// What a loss counter counts.
            Loss { $(#[doc = concat!("Counts ", $description, ".")] $item = $code,)* }
        }

        impl Loss {
            /// The counter's name in machine-readable output.
            pub fn key(self) -> &'static str {
                match self { $(Self::$item => $key,)* }
            }

            /// What was counted, worded to follow a number.
            pub fn description(self) -> &'static str {
                match self { $(Self::$item => $description,)* }
            }
        }
    };
}

losses! {
    SlotMisses = 0, "slot_misses", "stacks dropped because no slot was free";
    Faults = 1, "faults", "stacks cut by a memory fault";
    StackOverflows = 2, "stack_overflows", "stacks cut at the depth limit";
    BlockedSignals = 3, "blocked_signals",
        "samples dropped because the thread had blocked the signal";
    UntimedThreads = 4, "untimed_threads", "threads not sampled because no timer could be made";
    ThrottledSignals = 5, "throttled_signals",
        "signals merged into the next sample because walks were slow";
    DroppedNames = 6, "dropped_names", "frame names that found no room";
    DroppedModules = 7, "dropped_modules", "frames whose module did not fit in the module table";
    DroppedEvents = 8, "dropped_events", "process or mapping notices dropped";
    OwnWakeups = 9, "own_wakeups",
        "CPU samples dropped because wall sampling itself woke the thread";
    CopyOverflows = 10, "copy_overflows", "stacks cut because they were larger than their copy";
    UnansweredRequests = 11, "unanswered_requests",
        "requests for a stack that got no answer in time";
    UnreadableRuntimeData = 12, "unreadable_runtime_data",
        "frames whose runtime data could not be read";
    DroppedLabels = 13, "dropped_labels",
        "labels cut or dropped: past a limit, null, or of a wait that ended as it was read";
    DroppedMarkers = 14, "dropped_markers",
        "markers cut or dropped, as they were past a limit or nameless";
    UnmatchedExits = 15, "unmatched_exits", "function exits that had no entry";
    CallsTooDeep = 16, "calls_too_deep", "calls not timed because they were nested too deeply";
    DroppedCalls = 17, "dropped_calls", "calls that found no room";
    BadMapLines = 18, "bad_map_lines", "malformed lines skipped in a map of generated code";
    MapRereads = 19, "map_rereads", "re-reads of a process's memory map";
    HiddenWaits = 20, "hidden_waits", "waits with no stack because the kernel would not show them";
    UnknownJavaStacks = 21, "unknown_java_stacks",
        "samples whose Java stack could not be had in time";
    OutOfMemory = 22, "out_of_memory",
        "samples, stacks and steps of logging lost because memory had run out";
}

impl Loss {
    /// Whether the profile is the worse for it. [`MapRereads`](Self::MapRereads) is only a statistic.
    pub fn is_loss(self) -> bool {
        self != Self::MapRereads
    }
}
