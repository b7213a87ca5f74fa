//! What a handler needs to know of the configuration.

use core::ffi::c_int;
use core::num::NonZeroU32;

use stackbeat_format::{ART_TRACER, NATIVE_TRACER, PORTABLE_JAVA_TRACER};

use crate::units::Nanos;

/// The highest sampling rate, in samples a second on each thread and clock.
pub const MAX_RATE_HZ: u32 = 10_000;
/// The highest limit on the frames of one stack.
pub const MAX_DEPTH: usize = 16_384;
/// The largest pool of slots.
pub const MAX_SLOTS: usize = 4096;
/// The most threads that one process can have sampled at once.
pub const MAX_THREADS: usize = 1 << 14;
/// The largest limit on a copy of a stack.
pub const MAX_COPY_BYTES: usize = 1 << 20;
/// Lower numbers are for built-in tracers.
pub(crate) const FIRST_HOST_TRACER: usize = 8;

// A thread has up to four mappings.
const _: () = assert!(crate::sys::own_ranges::CAPACITY >= 4 * MAX_THREADS);

/// Plain numbers, because under `record` they cross shared memory.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Settings {
    pub interval_ns: Nanos,
    /// One bit for each enabled tracer.
    pub tracers: u32,
    pub signal: c_int,
    /// The constants below.
    pub flags: u32,
    /// See [`Mode`].
    recorder: Option<NonZeroU32>,
}

/// Who drains the slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// A thread of the sampled process.
    Embedded,
    /// The `stackbeat record` that has this pid.
    Recorded { recorder: u32 },
}

impl Settings {
    pub const CPU: u32 = 1;
    pub const WALL: u32 = 2;
    pub const PRECISE: u32 = 4;
    pub const FRAME_POINTERS: u32 = 8;
    pub const COPY: u32 = 16;
    /// Only together with `WALL`.
    pub const QUIET: u32 = 32;
    /// A process is recorded with its arguments, and not only its name.
    pub const ARGUMENTS: u32 = 64;
    /// Under `record`: calls are counted and timed.
    pub const CALLS: u32 = 128;
    /// They are timed by the processor's counter, which the recorder has found to be steady.
    pub const PROCESSORS_COUNTER: u32 = 256;

    /// CPU time and native stacks, on SIGPROF.
    pub const fn new(interval_ns: Nanos) -> Self {
        let tracers = 1 << NATIVE_TRACER;
        Self { interval_ns, tracers, signal: libc::SIGPROF, flags: Self::CPU, recorder: None }
    }

    /// Makes this process the recorder of those that get these settings.
    pub fn recorded(self) -> Self {
        Self { recorder: NonZeroU32::new(crate::sys::process_id()), ..self }
    }

    #[inline]
    pub fn mode(&self) -> Mode {
        self.recorder.map_or(Mode::Embedded, |pid| Mode::Recorded { recorder: pid.get() })
    }

    #[inline]
    pub fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    #[inline]
    pub fn traces(&self, tracer: u8) -> bool {
        self.tracers.wrapping_shr(tracer.into()) & 1 == 1
    }

    /// Whether handlers copy stacks. The portable tracer needs their native frames at once.
    #[inline]
    pub fn copies(&self) -> bool {
        (self.has(Self::COPY) || self.traces(ART_TRACER)) && !self.traces(PORTABLE_JAVA_TRACER)
    }

    /// Whether a handler that unwinds also copies the stack, if its tables leave a frame out.
    #[inline]
    pub fn falls_back_on_copies(&self) -> bool {
        self.traces(NATIVE_TRACER)
            && !self.has(Self::FRAME_POINTERS)
            && !self.traces(PORTABLE_JAVA_TRACER)
    }

    /// Whether any tracer that the host registered is on.
    pub fn has_host_tracers(&self) -> bool {
        self.tracers >> FIRST_HOST_TRACER != 0
    }

    pub fn set(&mut self, flag: u32, on: bool) {
        self.flags = if on { self.flags | flag } else { self.flags & !flag };
    }
}
