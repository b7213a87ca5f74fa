//! What can go wrong.

use std::path::PathBuf;
use std::{fmt, io};

use crate::settings::{MAX_DEPTH, MAX_RATE_HZ, MAX_SLOTS};
use crate::sys::Errno;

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
    /// The interval of thread detection is under a millisecond or over an hour.
    DetectInterval,
    /// The ring is smaller than 64 KiB.
    RingSize(usize),
    /// That signal cannot be used for sampling.
    Signal(i32),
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
    /// No buffer with that id is attached.
    NoSuchBuffer,
    /// The ring is attached already, or belongs to the process that this one was forked from.
    RingInUse,
    /// The logger loop has a thread already.
    LoggerTaken,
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

impl From<Errno> for io::Error {
    fn from(errno: Errno) -> Self {
        Self::from_raw_os_error(errno.0)
    }
}

impl Error {
    pub(crate) fn system<E: Into<io::Error>>(action: &'static str) -> impl Fn(E) -> Self {
        move |cause| Self::System { action, source: cause.into() }
    }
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
            Self::DetectInterval => {
                f.write_str("the thread detection interval must be from 1 ms to 1 hour")
            }
            Self::RingSize(bytes) => write!(f, "a ring needs at least 65536 bytes, not {bytes}"),
            Self::Signal(signal) => write!(
                f,
                "signal {signal} cannot be used for sampling; choose SIGPROF, SIGVTALRM, SIGURG, \
                 SIGWINCH, SIGUSR1, SIGUSR2 or, unless sampling is precise, a real-time signal"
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
            Self::NoSuchBuffer => f.write_str("no such buffer is attached"),
            Self::RingInUse => {
                f.write_str("the ring is attached already, or is the parent process's")
            }
            Self::LoggerTaken => f.write_str("the logger loop has a thread already"),
            Self::Output { path, source } => write!(f, "cannot write the trace {path:?}: {source}"),
            Self::System { action, source } => write!(f, "cannot {action}: {source}"),
        }
    }
}

/// The message includes the cause, so there is no `source`.
impl std::error::Error for Error {}
