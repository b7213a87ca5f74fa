//! The options of a profiler, with their defaults and limits.
//!
//! Every front fills in a [`Config`]: Rust, C and the command line field by field, and Java and the
//! agent [by name](by_name). [`Config::check`] turns it into what the sampler needs.

pub mod by_name;
mod list;
pub mod quantity;
pub mod tracers;

use std::ffi::c_int;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use libc::{SIGPROF, SIGURG, SIGUSR1, SIGUSR2, SIGVTALRM, SIGWINCH};
use stackbeat_sampler::unwind::frame_word::FunctionStart;
use stackbeat_sampler::{
    Geometry, MAX_COPY_BYTES, MAX_DEPTH, MAX_RATE_HZ, MAX_SLOTS, MIN_COPY_BYTES, Nanos, Settings,
};

use crate::Error;
use crate::buffers::{Connection, Destination, Ring};
use crate::error::check_time;
use crate::handlers::default_signal;
use crate::keeper::Keeper;
use crate::task::app_sandbox::runs_art;
use tracers::Tracers;

/// The trace of a front that always writes one, if the user names none.
pub const DEFAULT_FILE: &str = "stackbeat.sbt";

/// A slot's room for a note, or for the starts of the functions that a stack is the first to meet.
const TEXT_BYTES: usize = 128 * FunctionStart::BYTES;
/// A slot's room for a copy, where few stacks are copied.
const SMALL_ROOM_BYTES: usize = 4096;
const INTERVALS: RangeInclusive<Duration> = Duration::from_micros(100)..=Duration::from_secs(10);
const DETECT_INTERVALS_MS: RangeInclusive<u128> = 1..=3_600_000;

/// Timers may raise these, or a real-time signal.
const STANDARD_SIGNALS: [(&str, c_int); 6] = [
    ("SIGPROF", SIGPROF),
    ("SIGVTALRM", SIGVTALRM),
    ("SIGURG", SIGURG),
    ("SIGWINCH", SIGWINCH),
    ("SIGUSR1", SIGUSR1),
    ("SIGUSR2", SIGUSR2),
];

/// How native stacks are walked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unwind {
    /// By the binaries' unwind tables, and by frame pointers where there are none.
    #[default]
    Auto,
    /// By frame pointers, after a first step by the tables. The stack is cut where the chain breaks.
    FramePointers,
    /// As `Auto`, but the handler only copies the stack, and the logger unwinds the copy.
    Copy,
}

/// How elapsed time is sampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wall {
    /// A timer signals each thread, which ends `poll`, `nanosleep` and the like early, with `EINTR`.
    Timers,
    /// Blocked threads are unwound from outside, and get no signal. The host's tracers see only
    /// running threads.
    #[default]
    Quiet,
}

/// What a user has asked for. `stackbeat::Builder` explains the fields that it sets.
#[derive(Clone, Debug)]
pub struct Config {
    pub rate: u32,
    /// Overrides the rate.
    pub interval: Option<Duration>,
    pub cpu_clock: bool,
    pub wall_clock: bool,
    pub wall: Wall,
    pub wall_all_threads: bool,
    pub precise: bool,
    pub unwind: Unwind,
    pub copy_bytes: usize,
    pub tracers: Tracers,
    /// The built-in tracers that can work. A front adds those that it has made ready for a JVM.
    pub ready_tracers: Tracers,
    /// Without one, it is chosen at the start.
    pub signal: Option<c_int>,
    pub max_depth: usize,
    pub slots: usize,
    pub detect_interval: Duration,
    pub discover_threads: bool,
    /// Whether the JNI front may redirect imports, to sample ART's threads from their start.
    pub follow_new_threads: bool,
    pub arguments: bool,
    /// The overhead budget to start with.
    pub budget_percent: Option<f64>,
    pub lend_logger_thread: bool,
    pub files: Vec<PathBuf>,
    pub rings: Vec<Ring>,
    /// A further buffer, which is opened only once this is known to be the process's one profiler.
    pub destination: Option<Destination>,
    /// After this long the logger ends sampling, and completes every buffer.
    pub duration: Option<Duration>,
    /// A recorder that has called, and gets the trace.
    pub connection: Option<Arc<Connection>>,
    pub keeper: Option<Arc<dyn Keeper>>,
    /// Take no samples, and only wait for `record -p`.
    pub standby: bool,
    /// The program has yet to install its crash handlers, and must find the default actions.
    pub leaves_faults_alone: bool,
    /// Whether this process records others, and does not sample itself.
    pub is_recorder: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            rate: 100,
            interval: None,
            cpu_clock: true,
            wall_clock: false,
            wall: Wall::default(),
            wall_all_threads: false,
            precise: false,
            unwind: Unwind::default(),
            copy_bytes: MAX_COPY_BYTES,
            tracers: Tracers::NATIVE,
            ready_tracers: Tracers::NATIVE | Tracers::ART,
            signal: None,
            max_depth: 512,
            slots: 256,
            detect_interval: Duration::from_millis(100),
            discover_threads: false,
            follow_new_threads: true,
            arguments: false,
            budget_percent: None,
            lend_logger_thread: false,
            files: Vec::new(),
            rings: Vec::new(),
            destination: None,
            duration: None,
            connection: None,
            keeper: None,
            standby: false,
            leaves_faults_alone: false,
            is_recorder: false,
        }
    }
}

impl Config {
    /// The defaults of `stackbeat record`, whose runs are short and may hold any JVM.
    pub fn for_record() -> Self {
        let tracers = Tracers::NATIVE | tracers::HOTSPOT;
        Self {
            rate: 1000,
            // Only the slots in use take memory.
            slots: 2048,
            // The preload library keeps a program from resetting this handler.
            signal: Some(SIGPROF),
            tracers,
            ready_tracers: tracers,
            is_recorder: true,
            ..Self::default()
        }
    }

    /// The settings and the shape of a channel, unless the options are wrong or at odds.
    pub fn check(&self) -> Result<(Settings, Geometry), Error> {
        self.check_limits()?;
        let signal = self.signal.unwrap_or_else(default_signal);
        first_failure([
            (self.cpu_clock || self.wall_clock, Error::NoClock),
            // `Runtime::BlockSignals` also blocks SIGPIPE and SIGQUIT, which are never usable.
            (signal != SIGUSR1 || !runs_art(), Error::SignalBlockedByArt(signal)),
            // Events would queue up while a thread blocks it, until the kernel sends a fatal SIGIO.
            (!self.precise || signal < libc::SIGRTMIN(), Error::Signal(signal)),
        ])?;
        self.tracers.check(self.ready_tracers)?;
        let settings = self.settings(signal);
        Ok((settings, self.geometry(&settings)))
    }

    /// The checks that each look at one option, and so can be made as soon as that is set.
    fn check_limits(&self) -> Result<(), Error> {
        let &Self { rate, max_depth, slots, copy_bytes, .. } = self;
        let rate_check = match self.interval {
            Some(interval) => (INTERVALS.contains(&interval), Error::Interval),
            None => ((1..=MAX_RATE_HZ).contains(&rate), Error::Rate(rate)),
        };
        first_failure([
            rate_check,
            ((1..=MAX_DEPTH).contains(&max_depth), Error::Depth(max_depth)),
            ((1..=MAX_SLOTS).contains(&slots), Error::Slots(slots)),
            ((MIN_COPY_BYTES..=MAX_COPY_BYTES).contains(&copy_bytes), Error::CopySize(copy_bytes)),
            (
                DETECT_INTERVALS_MS.contains(&self.detect_interval.as_millis()),
                Error::DetectInterval,
            ),
        ])?;
        self.destination.as_ref().map(Destination::check_limits).transpose()?;
        self.duration.map(|time| check_time("the ms that profiling lasts", time, 1)).transpose()?;
        match self.signal {
            Some(signal) if !is_usable(signal) => Err(Error::Signal(signal)),
            _ => Ok(()),
        }
    }

    fn settings(&self, signal: c_int) -> Settings {
        let at_rate = || Nanos::from_secs(1) / u64::from(self.rate);
        let mut settings = Settings::new(self.interval.map_or_else(at_rate, Nanos::from));
        settings.signal = signal;
        settings.tracers = self.tracers.bits();
        settings.set(Settings::CPU, self.cpu_clock);
        settings.set(Settings::WALL, self.wall_clock);
        settings.set(Settings::QUIET, self.wall_clock && self.wall == Wall::Quiet);
        settings.set(Settings::PRECISE, self.precise);
        settings.set(Settings::FRAME_POINTERS, self.unwind == Unwind::FramePointers);
        settings.set(Settings::COPY, self.unwind == Unwind::Copy);
        settings.set(Settings::ARGUMENTS, self.arguments);
        if self.is_recorder { settings.recorded() } else { settings }
    }

    fn geometry(&self, settings: &Settings) -> Geometry {
        let &Self { slots, max_depth: depth, copy_bytes, .. } = self;
        if self.is_recorder {
            // Each slot's room takes address space in every process, used or not.
            let room_bytes = if settings.copies() { copy_bytes } else { SMALL_ROOM_BYTES };
            return Geometry { slots, depth, text_bytes: TEXT_BYTES, copy_bytes, room_bytes };
        }
        // Only the host's tracers give names.
        let text_bytes =
            if settings.has_host_tracers() { (depth * 64).max(4096) } else { TEXT_BYTES };
        Geometry { slots, depth, text_bytes, copy_bytes, room_bytes: copy_bytes }
    }
}

fn is_usable(signal: c_int) -> bool {
    STANDARD_SIGNALS.iter().any(|&(_, usable)| usable == signal)
        || (libc::SIGRTMIN()..=libc::SIGRTMAX()).contains(&signal)
}

/// The error beside the first condition that does not hold.
fn first_failure<const N: usize>(conditions: [(bool, Error); N]) -> Result<(), Error> {
    conditions.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, error)| Err(error))
}
