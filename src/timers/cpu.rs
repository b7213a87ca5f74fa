//! Timers on CPU time, which fire only on the kernel's tick: one for each thread, and one for the
//! whole process that discovers the threads that have none.
//!
//! They run on the tick clock, so that every tick has the same chance to become a sample. On the exact
//! clock, a tick's chance would grow with the CPU time since the one before, and that is least just
//! after a sleep.

use core::sync::atomic::Ordering::Relaxed;

use super::TimerKind;
use super::newborn::NEWBORN_TICKS;
use crate::channel::settings::Settings;
use crate::sampler::Sampler;
use crate::sys::clock::{thread_clock, tick_clock};
use crate::sys::timer::Timer;
use crate::sys::{self, Errno};
use crate::threads::{Thread, ThreadIndex, ThreadTimers};
use crate::units::{Nanos, Tid};

/// How a thread's CPU timer begins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// At a random moment of the first interval.
    Running,
    /// On each of the first ticks of a thread that has just begun.
    Newborn,
}

impl Sampler {
    pub fn start_cpu_timer(&self, index: ThreadIndex, start: Start) -> Result<(), Errno> {
        let is_precise = self.settings().has(Settings::PRECISE) && !self.imprecise.load(Relaxed);
        if is_precise && self.start_perf_event(index.thread()) {
            return Ok(());
        }
        self.start_tick_timer(index, start)
    }

    pub(super) fn stop_cpu_timer(&self, timers: &ThreadTimers) {
        timers.event.close();
        self.delete_timer(&timers.cpu);
    }

    pub(super) fn start_tick_timer(&self, index: ThreadIndex, start: Start) -> Result<(), Errno> {
        let thread = index.thread();
        let timers = &thread.timers;
        let ticked_ns = sys::read_clock(tick_clock(thread.tid()))?;
        let newborn_ticks = if start == Start::Newborn { NEWBORN_TICKS } else { 0 };
        timers.newborn_ticks_left.store(newborn_ticks, Relaxed);
        timers.cpu_from_ns.store(ticked_ns, Relaxed);
        self.create_timer(&timers.cpu, TimerKind::Cpu, index)?;
        let armed = match start {
            Start::Running => self.begin_intervals(timers, thread.tid(), ticked_ns),
            Start::Newborn => timers.cpu.fire_soon(self.cpu_period_ns()),
        };
        armed.inspect_err(|_| _ = self.delete_timer(&timers.cpu))
    }

    /// The first interval begins now, when the thread's tick clock reads `ticked_ns`.
    pub(super) fn begin_intervals(
        &self,
        timers: &ThreadTimers,
        tid: Tid,
        ticked_ns: Nanos,
    ) -> Result<(), Errno> {
        timers.cpu_weighed_ns.store(sys::read_clock(thread_clock(tid))?, Relaxed);
        timers.last_check.signals_to_skip.store(0, Relaxed);
        timers.last_check.earned_skips.store(0, Relaxed);
        self.arm_cpu_timer(timers, ticked_ns)
    }

    /// No timer fires twice in a tick, and old kernels round a shorter period up to one.
    pub(super) fn cpu_period_ns(&self) -> Nanos {
        self.channel.interval_ns().max(self.tick_ns)
    }

    fn arm_cpu_timer(&self, timers: &ThreadTimers, from_ns: Nanos) -> Result<(), Errno> {
        let period_ns = self.cpu_period_ns();
        let moment_ns = timers.random_up_to(period_ns);
        timers.cpu_period_ns.store(period_ns, Relaxed);
        timers.cpu_from_ns.store(from_ns, Relaxed);
        timers.cpu_moment_ns.store(moment_ns, Relaxed);
        timers.cpu.fire_at(from_ns + moment_ns, period_ns)
    }

    /// Returns the signal's weight.
    #[inline]
    pub(crate) fn cpu_timer_fired(&self, thread: &Thread, overruns: u32, now_ns: Nanos) -> Nanos {
        let timers = &thread.timers;
        if let Some(left) = timers.newborn_ticks_left.load(Relaxed).checked_sub(1) {
            return self.newborn_timer_fired(timers, left, overruns);
        }
        let period_ns = timers.cpu_period_ns();
        let weight_ns = timers.weigh(period_ns * (u64::from(overruns) + 1), self.tick_ns, now_ns);
        // A period of one tick leaves no moment to choose.
        if period_ns > self.tick_ns || period_ns != self.cpu_period_ns() {
            let _ = self.arm_cpu_timer(timers, timers.cpu_from_ns.load(Relaxed));
        }
        weight_ns
    }

    pub fn start_discovery_timer(&self, timer: &Timer) -> Result<(), Errno> {
        self.create_timer(timer, TimerKind::Discovery, ThreadIndex(0))?;
        timer.fire_soon(self.discovery_period_ns())
    }

    /// Each signal of the process's timer stands for this much: one thread runs no longer than a
    /// tick between two of them, so overruns are the time of other threads.
    pub(crate) fn discovery_period_ns(&self) -> Nanos {
        self.settings().interval_ns.max(self.tick_ns)
    }
}
