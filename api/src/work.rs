//! Units of work with a deadline, and the alarm by which they wake the watchdog.
//!
//! A thread writes its unit's times into its own entry, and the watchdog surveys all entries.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use stackbeat_engine::PerProcess;
use stackbeat_engine::quiet::stops;
use stackbeat_sampler::labels::{self, ThreadAnnotations};
use stackbeat_sampler::{AtomicNanos, Nanos, ThreadId, Tid, now_ns, sys, threads};

/// A shorter deadline would have the watchdog awake all the time.
const SHORTEST_DEADLINE_NS: Nanos = Nanos::from_millis(1);
/// A unit is sampled from an eighth of its deadline. Ordinary frames and messages end within the
/// first of these limits, and beyond the second the watchdog's wake-ups cost nothing anyway.
const USUAL_UNIT_NS: Nanos = Nanos::from_millis(16);
const LONGEST_LEAD_NS: Nanos = Nanos::from_millis(250);
/// Further hangs that end before the watchdog comes are only counted.
const MAX_LATE_ENDS: usize = 1024;

/// The watchdog's tid, or 0 while hangs are not captured.
pub(crate) static WATCHDOG: AtomicU32 = AtomicU32::new(0);
/// When the watchdog will next look. A unit that is to be sampled later need not wake it.
static LOOKS_AT_NS: AtomicNanos = AtomicNanos::zero();
static ALARMS: AtomicU32 = AtomicU32::new(0);
static LATE_ENDS: PerProcess<LateEnds> = PerProcess::new();

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Unit {
    pub tid: Tid,
    pub began_ns: Nanos,
    pub due_ns: Nanos,
}

/// What a thread leaves of a hang, since the watchdog may come only after the thread has exited.
pub(crate) struct LateEnd {
    pub unit: Unit,
    pub ended_ns: Nanos,
    /// The thread's id in the trace, if it has one.
    pub thread: Option<ThreadId>,
    pub thread_name: [u8; 16],
}

#[derive(Default)]
pub(crate) struct LateEnds {
    pub kept: Vec<LateEnd>,
    pub dropped: u64,
}

/// How long a unit with this deadline goes unsampled.
#[inline]
pub(crate) fn lead_ns(deadline_ns: Nanos) -> Nanos {
    let least_ns = (deadline_ns / 2).clamp(SHORTEST_DEADLINE_NS, USUAL_UNIT_NS);
    (deadline_ns / 8).clamp(least_ns, LONGEST_LEAD_NS)
}

/// The tid of the watchdog's thread, which is not one of the host's.
pub(crate) fn watchdog_tid() -> Option<Tid> {
    Some(WATCHDOG.load(Relaxed)).filter(|&tid| tid != 0).map(Tid)
}

/// Call it on the thread itself.
#[inline]
pub(crate) fn begin(thread: &ThreadAnnotations, deadline_ns: Nanos) {
    let deadline_ns = deadline_ns.max(SHORTEST_DEADLINE_NS);
    let began_ns = now_ns();
    report_if_late(thread, began_ns);
    let due_ns = began_ns + deadline_ns;
    thread.began_ns.store(began_ns, Relaxed);
    thread.deadline_ns.store(deadline_ns, Relaxed);
    thread.due_ns.store(due_ns, SeqCst);
    let first_look_ns = began_ns + lead_ns(deadline_ns);
    if first_look_ns < LOOKS_AT_NS.load(SeqCst) {
        LOOKS_AT_NS.fetch_min(first_look_ns, SeqCst);
        raise_alarm();
    }
}

/// Ends the unit that is under way, if any. Call it on the thread itself.
#[inline]
pub(crate) fn end(thread: &ThreadAnnotations) {
    if !thread.due_ns.load(Relaxed).is_zero() {
        report_if_late(thread, now_ns());
        thread.due_ns.store(Nanos::ZERO, Release);
    }
}

#[inline]
fn report_if_late(thread: &ThreadAnnotations, time_ns: Nanos) {
    if (Nanos(1)..=time_ns).contains(&thread.due_ns.load(Relaxed)) && watchdog_tid().is_some() {
        report_late_end(thread, time_ns);
    }
}

#[cold]
fn report_late_end(own: &ThreadAnnotations, ended_ns: Nanos) {
    let (tid, thread_name) = (sys::thread_id(), sys::thread_name());
    let thread = threads::with_tid(tid).next().map(|index| index.thread().id());
    let mut ends = LATE_ENDS.lock();
    // Under the lock, so that a survey finds the unit either under way or ended.
    let unit = Unit {
        tid,
        began_ns: own.began_ns.load(Relaxed),
        due_ns: own.due_ns.swap(Nanos::ZERO, SeqCst),
    };
    if ends.kept.len() < MAX_LATE_ENDS && ends.kept.try_reserve(1).is_ok() {
        ends.kept.push(LateEnd { unit, ended_ns, thread, thread_name });
    } else {
        ends.dropped += 1;
    }
    drop(ends);
    raise_alarm();
}

pub(crate) fn raise_alarm() {
    ALARMS.fetch_add(1, SeqCst);
    sys::futex_wake(&ALARMS);
}

/// All units of work at one moment.
pub(crate) struct Survey {
    pub time_ns: Nanos,
    pub under_way: Vec<Unit>,
    /// The hangs that have ended since the last survey.
    pub late_ends: LateEnds,
    /// The next survey must come by then. A unit that needs an earlier one raises the alarm.
    horizon_ns: Nanos,
    alarms: u32,
}

impl Survey {
    /// Leaves out the units that are due from `until_ns` on, and leaves their ends to the next watchdog.
    pub(crate) fn take(until_ns: &AtomicNanos) -> Self {
        let is_included = |unit: &Unit| unit.due_ns < until_ns.load(SeqCst);
        let (alarms, time_ns) = (ALARMS.load(SeqCst), now_ns());
        // More units are likely to follow a recent one. Coming by in time spares them the alarm.
        let leads = labels::entries().filter_map(|(_, thread)| {
            let deadline_ns = Some(thread.deadline_ns.load(SeqCst)).filter(|ns| !ns.is_zero())?;
            let age_ns = time_ns - thread.began_ns.load(SeqCst);
            Some(lead_ns(deadline_ns)).filter(|&lead_ns| age_ns < 2 * lead_ns)
        });
        let horizon_ns = leads.min().map_or(Nanos::MAX, |lead_ns| time_ns + lead_ns);
        // A unit that begins before this store is among those below.
        LOOKS_AT_NS.store(horizon_ns, SeqCst);
        let mut late_ends = LATE_ENDS.lock();
        let under_way = labels::entries().filter_map(|(owner, thread)| {
            let (due_ns, began_ns) = (thread.due_ns.load(SeqCst), thread.began_ns.load(SeqCst));
            let is_whole = due_ns == began_ns + thread.deadline_ns.load(SeqCst);
            let unit = Unit { tid: Tid(owner.load(SeqCst)), began_ns, due_ns };
            (!due_ns.is_zero() && unit.tid != Tid(0) && is_whole).then_some(unit)
        });
        let under_way = under_way.filter(is_included).collect();
        let kept = late_ends.kept.extract_if(.., |end| is_included(&end.unit)).collect();
        let late_ends = LateEnds { kept, dropped: std::mem::take(&mut late_ends.dropped) };
        Self { time_ns, under_way, late_ends, horizon_ns, alarms }
    }

    /// Sleeps until the next survey is needed, and at most until `limit_ns`. Returns whether units
    /// had paused, so that only the alarm could end the sleep, and when the process was stopped.
    pub(crate) fn sleep(&self, limit_ns: Nanos) -> (bool, Option<Range<Nanos>>) {
        let until_ns = self.horizon_ns.min(limit_ns);
        let timeout_ns = until_ns - now_ns();
        let sleep = || sys::futex_wait(&ALARMS, self.alarms, timeout_ns);
        (until_ns == Nanos::MAX, stops::sleep_and_notice(sleep, timeout_ns).1)
    }
}
