//! The heap's lock. A fork does not take it, since that could deadlock with the host's own fork
//! handlers. Instead the child opens it, as it lacks any thread that held it.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use stackbeat_sampler::{Nanos, sys};

const OPEN: u32 = 0;
const HELD: u32 = 1;
/// Held, and a thread may be waiting.
const CONTENDED: u32 = 2;

static STATE: AtomicU32 = AtomicU32::new(OPEN);
/// How many forks are under way, and in which process they began.
static FORKS: AtomicU32 = AtomicU32::new(0);
static PARENT: AtomicU32 = AtomicU32::new(0);

pub fn acquire() {
    // In a child, the host's fork handlers can come before ours.
    if FORKS.load(Acquire) != 0 && PARENT.load(Relaxed) != sys::process_id() {
        in_child();
    }
    let try_to_take = || STATE.compare_exchange(OPEN, HELD, Acquire, Relaxed).is_ok();
    let spin = |_| {
        std::hint::spin_loop();
        STATE.load(Relaxed) == OPEN && try_to_take()
    };
    if !try_to_take() && !(0..100).any(spin) {
        while STATE.swap(CONTENDED, Acquire) != OPEN {
            sys::futex_wait(&STATE, CONTENDED, Nanos::from_secs(1));
        }
    }
}

pub fn release() {
    if STATE.swap(OPEN, Release) == CONTENDED {
        sys::futex_wake(&STATE);
    }
}

pub fn watch_forks() {
    // SAFETY: the handlers are async-signal-safe, and libc drops them if this library is unloaded.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
}

extern "C" fn before_fork() {
    PARENT.store(sys::process_id(), Relaxed);
    FORKS.fetch_add(1, Release);
}

extern "C" fn in_parent() {
    FORKS.fetch_sub(1, Relaxed);
}

/// Only the first call opens the lock, as the child may have threads of its own by the next.
extern "C" fn in_child() {
    if FORKS.swap(0, Relaxed) != 0 {
        STATE.store(OPEN, Relaxed);
    }
}
