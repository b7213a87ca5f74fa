//! The state of one recording in one process, which handlers share.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

use stackbeat_format::Loss;

use crate::channel::Channel;
use crate::channel::payload::Notice;
use crate::channel::settings::{Mode, Settings};
use crate::gate::{Gate, Pass};
use crate::sys::{self, Errno};
use crate::units::{AtomicNanos, Nanos, ProcessId};

/// Lends out the active sampler.
// SAFETY: a gate is all atomics.
pub(crate) static GATE: Gate<Sampler> = unsafe { core::mem::zeroed() };

/// Keeps the active sampler from being stopped.
pub type InFlight = Pass<'static, Sampler>;

pub struct Sampler {
    pub channel: Channel,
    /// The kernel's tick, on which alone CPU timers fire.
    pub tick_ns: Nanos,
    /// How many timers we may hold. They count against a limit that the host needs too.
    pub(crate) timer_allowance: u32,
    pub timers: AtomicU32,
    pub(crate) wall_timers: AtomicU32,
    /// Until then wall intervals are longer.
    pub(crate) congested_until_ns: AtomicNanos,
    /// Set once perf events have been refused.
    pub imprecise: AtomicBool,
    /// False in a pid namespace of its own, where the recorder's pid means nothing.
    pub shares_pids: AtomicBool,
    /// Set once the recorder is found dead.
    orphaned: AtomicBool,
}

impl Sampler {
    pub fn with_limits(channel: Channel, tick_ns: Nanos, timer_allowance: u32) -> Self {
        Self {
            channel,
            tick_ns,
            timer_allowance,
            timers: AtomicU32::new(0),
            wall_timers: AtomicU32::new(0),
            congested_until_ns: AtomicNanos::zero(),
            imprecise: AtomicBool::new(false),
            shares_pids: AtomicBool::new(false),
            orphaned: AtomicBool::new(false),
        }
    }

    /// The active sampler, if there is one.
    #[inline]
    pub fn enter() -> Option<InFlight> {
        GATE.enter()
    }

    /// Whether the recorder, which is another process, may unwind some of our stacks.
    pub fn is_read_by_recorder(&self) -> bool {
        let settings = self.settings();
        settings.mode() != Mode::Embedded
            && (settings.falls_back_on_copies() || settings.has(Settings::QUIET))
    }

    #[inline]
    pub fn settings(&self) -> &Settings {
        self.channel.settings()
    }

    #[inline]
    pub fn process(&self) -> ProcessId {
        self.channel.process()
    }

    /// Whether nobody drains the slots any more.
    #[inline]
    pub fn is_abandoned(&self) -> bool {
        self.channel.is_closed() || self.orphaned.load(Relaxed)
    }

    /// A pool that stays full is the only sign of a recorder that was killed.
    pub(crate) fn count_slot_miss(&self) {
        if self.channel.losses().count(Loss::SlotMisses).is_multiple_of(16)
            && self.shares_pids.load(Relaxed)
            && let Mode::Recorded { recorder } = self.settings().mode()
            && sys::signal_process(recorder, 0) == Err(Errno(libc::ESRCH))
        {
            self.orphaned.store(true, Relaxed);
        }
    }

    pub fn post(&self, notice: Notice, numbers: &[u64], text: &[u8]) {
        if !self.channel.post(self.process(), notice, numbers, text) {
            self.channel.losses().count(Loss::DroppedEvents);
        }
    }

    /// Leaves a message for the trace's reader.
    pub fn note(&self, message: &[u8], cause: Option<Errno>) {
        self.post(Notice::Note, &[cause.map_or(0, |errno| errno.0 as u64)], message);
    }
}
