//! Units of work with a deadline, and the alarm by which they wake the watchdog.

use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use super::this_thread;
use crate::sys::clock::now_ns;
use crate::{labels, sys};

/// A shorter deadline would have the watchdog awake all the time.
const SHORTEST_DEADLINE_NS: u64 = 1_000_000;

/// The watchdog's tid, or 0 while hangs are not captured.
pub static WATCHDOG: AtomicU32 = AtomicU32::new(0);
/// When it will next look. A unit that is due later need not wake it.
static LOOKS_AT_NS: AtomicU64 = AtomicU64::new(0);
static ALARMS: AtomicU32 = AtomicU32::new(0);

/// The tid of the watchdog's thread, which is not one of the host's.
pub fn watchdog_tid() -> Option<u32> {
    Some(WATCHDOG.load(Relaxed)).filter(|&tid| tid != 0)
}

/// Begins a unit of work on the calling thread, such as a frame or a message, in place of any that
/// is under way. If it outlasts `deadline`, or 1 ms if that is longer, it is a
/// [hang](crate::Profiler::attach_hang_capture). It makes a system call only after a pause longer
/// than the deadline, and does nothing while hangs are not captured.
#[inline]
pub fn begin_work(deadline: Duration) {
    let Some(thread) = watchdog_tid().and_then(|_| this_thread::entry()) else { return end_work() };
    let deadline_ns =
        u64::try_from(deadline.as_nanos()).unwrap_or(u64::MAX).max(SHORTEST_DEADLINE_NS);
    let began_ns = now_ns();
    let due_ns = began_ns.saturating_add(deadline_ns);
    thread.began_ns.store(began_ns, Relaxed);
    thread.deadline_ns.store(deadline_ns, Relaxed);
    thread.due_ns.store(due_ns, SeqCst);
    if due_ns < LOOKS_AT_NS.load(SeqCst) {
        LOOKS_AT_NS.fetch_min(due_ns, SeqCst);
        raise_alarm();
    }
}

/// Ends the calling thread's unit of work, if it has one.
#[inline]
pub fn end_work() {
    if let Some(thread) = this_thread::existing() {
        thread.due_ns.store(0, Release);
    }
}

pub fn raise_alarm() {
    ALARMS.fetch_add(1, SeqCst);
    sys::futex_wake(&ALARMS);
}

/// A unit of work that is past its deadline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Overdue {
    pub tid: u32,
    pub began_ns: u64,
}

/// The units that are overdue now, and when there can next be another.
pub fn look() -> (Vec<Overdue>, u64) {
    let (time_ns, mut overdue, mut next_ns) = (now_ns(), Vec::new(), u64::MAX);
    for (owner, thread) in labels::entries() {
        let due_ns = thread.due_ns.load(SeqCst);
        let (began_ns, deadline_ns) =
            (thread.began_ns.load(SeqCst), thread.deadline_ns.load(SeqCst));
        if time_ns < began_ns.saturating_add(deadline_ns) {
            // More units are likely to follow. Looking before any is due spares them the alarm.
            next_ns = next_ns.min(time_ns.saturating_add(deadline_ns));
        }
        if time_ns < due_ns {
            next_ns = next_ns.min(due_ns);
        } else if due_ns != 0 && due_ns == began_ns.saturating_add(deadline_ns) {
            overdue.push(Overdue { tid: owner.load(Relaxed), began_ns });
        }
    }
    (overdue, next_ns)
}

/// Sleeps until a unit is overdue that is not among `known`, until `limit_ns`, or until
/// `is_stopping`. Returns all that are overdue.
pub fn wait_for_overdue(
    known: &[Overdue],
    limit_ns: u64,
    is_stopping: &dyn Fn() -> bool,
) -> Vec<Overdue> {
    loop {
        let alarms = ALARMS.load(SeqCst);
        // A unit that begins too late for this look raises the alarm.
        LOOKS_AT_NS.store(u64::MAX, SeqCst);
        let (overdue, next_ns) = look();
        if is_stopping() || now_ns() >= limit_ns || overdue.iter().any(|unit| !known.contains(unit))
        {
            LOOKS_AT_NS.store(0, SeqCst);
            return overdue;
        }
        LOOKS_AT_NS.store(next_ns, SeqCst);
        sys::futex_wait(&ALARMS, alarms, next_ns.min(limit_ns).saturating_sub(now_ns()));
    }
}
