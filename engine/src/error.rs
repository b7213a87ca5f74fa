//! What can go wrong.

use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io};

use stackbeat_sampler::{MAX_DEPTH, MAX_RATE_HZ, MAX_SLOTS, Nanos};

/// Why a call failed. The host, and any trace written earlier, are as they were.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The rate is 0 or above [`MAX_RATE_HZ`].
    Rate(u32),
    /// The interval between samples is under 100 µs or over 10 s.
    Interval,
    /// The depth is 0 or above [`MAX_DEPTH`].
    Depth(usize),
    /// The number of slots is 0 or above [`MAX_SLOTS`].
    Slots(usize),
    /// The limit on a copy of a stack is under 1 KiB or over 1 MiB.
    CopySize(usize),
    /// The interval of thread detection is under a millisecond or over an hour.
    DetectInterval,
    /// A size, a count or a time is outside its limits.
    Limit {
        /// What it is, with its unit.
        what: &'static str,
        /// What it was.
        value: u64,
        /// The least that is allowed.
        least: u64,
        /// The most that is allowed.
        most: u64,
    },
    /// The ring could not hold one stack of the greatest depth.
    RingTooSmall {
        /// The depth, in frames.
        depth: usize,
        /// The bytes that a ring needs for it.
        needed: usize,
    },
    /// The overhead budget is not above 0 and at most 100.
    Budget,
    /// Hangs are being captured already.
    HangCaptureAttached,
    /// A callback tried to start or stop profiling.
    InCallback,
    /// That signal cannot be used for sampling.
    Signal(i32),
    /// The process runs ART, which blocks that signal in every thread.
    SignalBlockedByArt(i32),
    /// Neither clock is on.
    NoClock,
    /// No tracer is enabled.
    NoTracer,
    /// No tracer with this number is registered.
    UnknownTracer(u32),
    /// All 24 numbers for the host's tracers are taken.
    TooManyTracers,
    /// A profiler is running in this process.
    AlreadyRunning,
    /// The profiler has stopped, or belongs to the process that this one was forked from.
    NotRunning,
    /// This process has no thread with that id.
    NoSuchThread(u32),
    /// That thread gave no stack in time.
    NoAnswer(u32),
    /// That thread is blocked, and its stack cannot be read without waking it.
    HiddenWait(u32),
    /// A range of generated code is empty, or passes the end of memory.
    CodeRange {
        /// Its first address.
        start: usize,
        /// Its length in bytes.
        length: usize,
    },
    /// No symbol of generated code starts at that address.
    NoSuchSymbol(usize),
    /// No buffer with that id is attached.
    NoSuchBuffer,
    /// The profiler was asked to save its ring, and has none.
    NoRing,
    /// The ring is attached already, or belongs to the process that this one was forked from.
    RingInUse,
    /// The logger loop has a thread already.
    LoggerTaken,
    /// A file cannot be used as a ring: it is foreign, torn or in use, or the disk refuses.
    RingFile {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// A trace cannot be written.
    Output {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// The system refused something that sampling needs.
    System {
        /// What was tried, worded to follow "cannot".
        action: &'static str,
        /// The cause.
        source: io::Error,
    },
}

/// Checks that a size or a count is within its limits.
pub fn check_limit(what: &'static str, value: u64, least: u64, most: u64) -> Result<(), Error> {
    let is_within = (least..=most).contains(&value);
    if is_within { Ok(()) } else { Err(Error::Limit { what, value, least, most }) }
}

/// Checks a time, in milliseconds, and returns it in nanoseconds.
pub fn check_time(what: &'static str, time: Duration, least_ms: u64) -> Result<Nanos, Error> {
    const TEN_YEARS_MS: u64 = 3650 * 86_400_000;
    check_limit(what, time.as_millis().try_into().unwrap_or(u64::MAX), least_ms, TEN_YEARS_MS)?;
    Ok(time.into())
}

/// Makes an [`Error::System`] of the cause that it is given.
pub fn cannot(action: &'static str) -> impl Fn(io::Error) -> Error {
    move |source| Error::System { action, source }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Rate(rate) => {
                write!(f, "the rate must be from 1 to {MAX_RATE_HZ} Hz, not {rate}")
            }
            Self::Interval => f.write_str("the sampling interval must be from 100 µs to 10 s"),
            Self::Depth(depth) => {
                write!(f, "the depth must be from 1 to {MAX_DEPTH} frames, not {depth}")
            }
            Self::Slots(slots) => {
                write!(f, "the pool must have from 1 to {MAX_SLOTS} slots, not {slots}")
            }
            Self::CopySize(bytes) => {
                write!(f, "a copy of a stack must be from 1024 to 1048576 bytes, not {bytes}")
            }
            Self::DetectInterval => {
                f.write_str("the thread detection interval must be from 1 ms to 1 hour")
            }
            Self::Limit { what, value, least, most } => {
                write!(f, "{what} must be from {least} to {most}, not {value}")
            }
            Self::RingTooSmall { depth, needed } => write!(
                f,
                "the ring is too small for one stack of {depth} frames; give it {needed} bytes, or \
                 lower the depth"
            ),
            Self::Budget => f.write_str("the overhead budget must be above 0% and at most 100%"),
            Self::HangCaptureAttached => f.write_str("a hang capture is attached already"),
            Self::InCallback => f.write_str("a callback cannot start or stop profiling"),
            Self::Signal(signal) => write!(
                f,
                "signal {signal} cannot be used for sampling; choose SIGPROF, SIGVTALRM, SIGURG, \
                 SIGWINCH, SIGUSR1, SIGUSR2 or, unless sampling is precise, a real-time signal"
            ),
            Self::SignalBlockedByArt(signal) => write!(
                f,
                "signal {signal} cannot be used for sampling, as ART blocks it in every thread; \
                 choose another, such as SIGPROF"
            ),
            Self::NoClock => {
                f.write_str("no clock is on; turn on the CPU clock, the wall clock or both")
            }
            Self::NoTracer => f.write_str("no tracer is enabled"),
            Self::UnknownTracer(number) => {
                write!(f, "tracer {number} is enabled but not registered")
            }
            Self::TooManyTracers => f.write_str("24 tracers are registered, which is the most"),
            Self::AlreadyRunning => f.write_str("profiling is already on in this process"),
            Self::NotRunning => f.write_str("profiling is not on in this process"),
            Self::NoSuchThread(tid) => write!(f, "this process has no thread {tid}"),
            Self::NoAnswer(tid) => {
                write!(f, "thread {tid} gave no stack in time; it may be blocking the signal")
            }
            Self::HiddenWait(tid) => write!(
                f,
                "thread {tid} is blocked, and was not woken for its stack; the kernel shows that \
                 only in a process that is dumpable"
            ),
            Self::CodeRange { start, length } => {
                write!(f, "a range of {length} bytes at {start:#x} is empty, or wraps around")
            }
            Self::NoSuchSymbol(start) => write!(f, "no symbol starts at {start:#x}"),
            Self::NoSuchBuffer => f.write_str("no such buffer is attached"),
            Self::NoRing => f.write_str("the running profile has no ring"),
            Self::RingInUse => {
                f.write_str("the ring is attached already, or is the parent process's")
            }
            Self::LoggerTaken => f.write_str("the logger loop has a thread already"),
            Self::RingFile { path, source } => write!(f, "cannot use the ring {path:?}: {source}"),
            Self::Output { path, source } => write!(f, "cannot write the trace {path:?}: {source}"),
            Self::System { action, source } => write!(f, "cannot {action}: {source}"),
        }
    }
}

/// The message includes the cause, so there is no `source`.
impl std::error::Error for Error {}
