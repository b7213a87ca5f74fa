//! The Rust view of a profiler's options. Their defaults and limits are those of [`Config`].

use std::path::PathBuf;
use std::time::Duration;

use stackbeat_engine::{Config, Error, Ring, Tracers, Unwind, Wall};

use crate::profiler::Profiler;

/// Sets up a [`Profiler`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder(Config);

impl Profiler {
    /// The default options: every thread's CPU time at 100 Hz, and no buffer yet.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Builder {
    /// Samples a second, for each thread and clock. The default is 100.
    pub fn rate(self, hz: u32) -> Self {
        Self(Config { rate: hz, interval: None, ..self.0 })
    }

    /// The rate as the mean time between samples, from 100 µs to 10 s.
    pub fn interval(self, interval: Duration) -> Self {
        Self(Config { interval: Some(interval), ..self.0 })
    }

    /// Samples the time that any thread spends on a CPU. On by default.
    pub fn cpu_clock(self, on: bool) -> Self {
        Self(Config { cpu_clock: on, ..self.0 })
    }

    /// Samples the elapsed time of the thread that starts the profiler, and of those
    /// [on the whitelist](Profiler::add_to_whitelist), or of [all](Self::wall_all_threads). See
    /// [`Wall`]. Off by default.
    pub fn wall_clock(self, on: bool) -> Self {
        Self(Config { wall_clock: on, ..self.0 })
    }

    /// Samples CPU time with perf events, which can fire between the kernel's ticks but see only
    /// user mode. Where they are refused, timers take over and the trace says so.
    pub fn precise(self, on: bool) -> Self {
        Self(Config { precise: on, ..self.0 })
    }

    /// How native stacks are walked.
    pub fn unwind(self, unwind: Unwind) -> Self {
        Self(Config { unwind, ..self.0 })
    }

    /// The most that is copied of one stack, from 1 KiB to 1 MiB. The default is 1 MiB.
    pub fn copy_bytes(self, copy_bytes: usize) -> Self {
        Self(Config { copy_bytes, ..self.0 })
    }

    /// How the wall clock, if it is on, samples. The default is [`Wall::Quiet`].
    pub fn wall_mode(self, mode: Wall) -> Self {
        Self(Config { wall: mode, ..self.0 })
    }

    /// Puts every thread on the wall clock's whitelist, also those that start later. Off by default.
    pub fn wall_all_threads(self, on: bool) -> Self {
        Self(Config { wall_all_threads: on, ..self.0 })
    }

    /// The tracers that each signal runs. The default is [`Tracers::NATIVE`].
    pub fn tracers(self, tracers: Tracers) -> Self {
        Self(Config { tracers, ..self.0 })
    }

    /// The signal that timers raise. The default is `SIGURG`, which cannot kill a host that resets its
    /// handlers, or `SIGPROF` in a host that uses `SIGURG`. `SIGUSR1` is refused on ART.
    pub fn signal(self, signal: i32) -> Self {
        Self(Config { signal: Some(signal), ..self.0 })
    }

    /// The most frames kept of one stack. The default is 512.
    pub fn max_depth(self, frames: usize) -> Self {
        Self(Config { max_depth: frames, ..self.0 })
    }

    /// How many stacks can wait for the logger. The default is 256.
    pub fn slots(self, slots: usize) -> Self {
        Self(Config { slots, ..self.0 })
    }

    /// How often to look for new and ended threads. The default is 100 ms. While the process is
    /// idle, it is six times as long.
    pub fn thread_detect_interval(self, interval: Duration) -> Self {
        Self(Config { detect_interval: interval, ..self.0 })
    }

    /// Also samples threads that detection has not found yet, through the process's CPU timer.
    /// Off by default, because its signal can wake a sleeping thread when the running one blocks it.
    /// Before Linux 6.4 it always would, so there this only leaves a note in the trace.
    pub fn discover_threads(self, on: bool) -> Self {
        Self(Config { discover_threads: on, ..self.0 })
    }

    /// Records the process's arguments, which may hold secrets. Off by default, when a trace has only
    /// the program's name.
    pub fn arguments(self, on: bool) -> Self {
        Self(Config { arguments: on, ..self.0 })
    }

    /// Starts no thread. One of the host's must then [run the logger loop](Profiler::logger_loop).
    pub fn lend_logger_thread(self, on: bool) -> Self {
        Self(Config { lend_logger_thread: on, ..self.0 })
    }

    /// Streams the trace to a file. An earlier trace is replaced if starting succeeds, and any other
    /// file that is not empty is refused.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.files.push(path.into());
        self
    }

    /// Keeps the end of the trace in a ring.
    pub fn ring(mut self, ring: &Ring) -> Self {
        self.0.rings.push(ring.clone());
        self
    }

    /// Starts sampling. A process has one profiler at a time.
    pub fn start(&self) -> Result<Profiler, Error> {
        Profiler::start(&self.0)
    }
}
