//! Tells a forked child from its parent, and keeps from it what it must not inherit.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32};

use crate::{Nanos, ensure};

const PAUSE_NS: Nanos = Nanos::from_micros(100);
/// Neither side waits for good: a signal handler may fork during the work, and a fork handler may
/// wait for the thread that has the work.
const MOST_PAUSES: u32 = 10_000;

static GENERATION: AtomicU32 = AtomicU32::new(0);
/// How many threads are inside `fork`, and how many inside [`between_forks`].
static FORKING: AtomicU32 = AtomicU32::new(0);
static WORKING: AtomicU32 = AtomicU32::new(0);
/// A wait has run out and no fork has ended since, so that another wait would only hold that fork up.
static HAS_WAITED_IN_VAIN: AtomicBool = AtomicBool::new(false);

/// Differs between a process and a child that it forked, once the fork handlers are registered.
pub fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

/// Tells this process from any that it forks. The pid alone can repeat in a new pid namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProcessIdentity(u32, u32);

impl ProcessIdentity {
    pub fn current() -> Self {
        Self(super::process_id(), generation())
    }
}

/// Does some microseconds of work while no thread forks. `None` if the forks never pause.
pub fn between_forks<T>(work: impl FnOnce() -> T) -> Option<T> {
    for _ in 0..MOST_PAUSES {
        WORKING.fetch_add(1, SeqCst);
        if FORKING.load(SeqCst) == 0 {
            let result = work();
            count_down(&WORKING);
            return Some(result);
        }
        count_down(&WORKING);
        ensure!(!HAS_WAITED_IN_VAIN.load(Relaxed));
        super::sleep(PAUSE_NS);
    }
    HAS_WAITED_IN_VAIN.store(true, Relaxed);
    None
}

/// A child starts at 0, even if its thread was counted in the parent.
fn count_down(threads: &AtomicU32) {
    let _ = threads.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
}

/// For the fork handler that runs first.
pub fn begin() {
    FORKING.fetch_add(1, SeqCst);
    for _ in 0..MOST_PAUSES {
        if WORKING.load(SeqCst) == 0 {
            return;
        }
        super::sleep(PAUSE_NS);
    }
    // After a bare `clone`, the thread that is counted does not exist.
    WORKING.store(0, SeqCst);
}

/// For the fork handler of the parent.
pub fn end() {
    count_down(&FORKING);
    HAS_WAITED_IN_VAIN.store(false, Relaxed);
}

/// For the fork handler of a child.
pub fn begin_generation() {
    GENERATION.fetch_add(1, Relaxed);
    FORKING.store(0, Relaxed);
    WORKING.store(0, Relaxed);
    HAS_WAITED_IN_VAIN.store(false, Relaxed);
}
