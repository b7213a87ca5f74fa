//! Keeps `fork` working, and the child from using its parent's state.
//!
//! Older kernels start a fork again at every signal, so a large process would never finish one.
//! The sampling signal is therefore blocked across it.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};

use stackbeat_sampler::{BriefBlock, Sampler, SignalSet, sys};

/// A thread inside `fork` for which we blocked a signal. Thread-local storage could allocate.
struct ForkingThread {
    /// Its `pthread_t`, which is the same in the child; or 0.
    thread: AtomicUsize,
    signal: AtomicI32,
}

static FORKING: [ForkingThread; 64] =
    [const { ForkingThread { thread: AtomicUsize::new(0), signal: AtomicI32::new(0) } }; 64];

/// Registers the fork handlers, once.
pub fn watch() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.swap(true, Relaxed) {
        // SAFETY: the handlers are async-signal-safe, and this library is never unloaded.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    }
}

fn this_thread() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

extern "C" fn before() {
    sys::fork::begin();
    let Some(signal) = Sampler::enter().map(|sampler| sampler.settings().signal) else { return };
    let claim = |cell: &&ForkingThread| {
        cell.thread.compare_exchange(0, this_thread(), Relaxed, Relaxed).is_ok()
    };
    if let Some(cell) = FORKING.iter().find(claim) {
        let was_blocked = SignalSet::of(signal).apply(libc::SIG_BLOCK).has(signal);
        cell.signal.store(if was_blocked { 0 } else { signal }, Relaxed);
    }
}

extern "C" fn in_parent() {
    sys::fork::end();
    restore_mask();
}

fn restore_mask() {
    if let Some(cell) = FORKING.iter().find(|cell| cell.thread.load(Relaxed) == this_thread()) {
        let signal = cell.signal.load(Relaxed);
        cell.thread.store(0, Relaxed);
        BriefBlock::Fork.end(signal);
    }
}

extern "C" fn in_child() {
    sys::fork::begin_generation();
    Sampler::forget_parent();
    restore_mask();
    FORKING.iter().for_each(|cell| cell.thread.store(0, Relaxed));
}
