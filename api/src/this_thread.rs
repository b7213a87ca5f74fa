//! The calling thread's entry in the table that handlers and the watchdog read.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use stackbeat_engine::{ThreadExitHook, at_fork, headroom};
use stackbeat_sampler::labels::{self, ThreadAnnotations};
use stackbeat_sampler::{Tid, sys};

use crate::{recorder, work};

// Neither has a destructor, since registering one takes the loader's lock.
thread_local! {
    static ENTRY: Cell<Option<&'static ThreadAnnotations>> = const { Cell::new(None) };
    static IS_ENDING: Cell<bool> = const { Cell::new(false) };
}

/// The entry, if the thread has declared anything.
#[inline]
pub(crate) fn existing() -> Option<&'static ThreadAnnotations> {
    ENTRY.get()
}

/// `None` if the table is full, or the thread is ending.
#[inline]
pub(crate) fn entry() -> Option<&'static ThreadAnnotations> {
    existing().or_else(claim)
}

#[cold]
fn claim() -> Option<&'static ThreadAnnotations> {
    static EXIT_HOOK: ThreadExitHook = ThreadExitHook::new(at_exit);
    if IS_ENDING.get() || !headroom::has_for_bookkeeping() {
        return None;
    }
    EXIT_HOOK.prepare().ok()?;
    watch_forks();
    EXIT_HOOK.arm(1).ok()?;
    let tid = sys::thread_id();
    ENTRY.set(labels::claim(tid));
    existing().inspect(|own| recorder::bind_thread(tid, Some(&own.labels)))
}

extern "C" fn at_exit(_: *mut c_void) {
    IS_ENDING.set(true);
    if let Some(own) = ENTRY.take() {
        work::end(own);
        recorder::bind_thread(sys::thread_id(), None);
        labels::release(|entry| ptr::eq(entry, own));
    }
}

pub(crate) fn watch_forks() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    at_fork(&IS_WATCHING, [None, None, Some(in_child)]);
}

/// The thread that forked keeps its labels, under its new tid.
extern "C" fn in_child() {
    let is_own = |entry: &ThreadAnnotations| existing().is_some_and(|own| ptr::eq(entry, own));
    let parents_tids = labels::entries().map(|(owner, _)| owner.load(Relaxed));
    parents_tids.filter(|&tid| tid != 0).for_each(|tid| recorder::bind_thread(Tid(tid), None));
    labels::release(|entry| !is_own(entry));
    if let Some((owner, own)) = labels::entries().find(|(_, entry)| is_own(entry)) {
        let tid = sys::thread_id();
        owner.store(tid.0, Relaxed);
        recorder::bind_thread(tid, Some(&own.labels));
    }
    work::WATCHDOG.store(0, Relaxed);
}
