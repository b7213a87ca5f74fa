//! Finds the library that `stackbeat record` preloads, and tells it of labels and markers. In a
//! process that is not recorded, each function does nothing.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use stackbeat_engine::AtomicRef;
use stackbeat_format::LabelSet;
use stackbeat_launch::symbol;
use stackbeat_sampler::calls::recorder_link::RecorderLink;
use stackbeat_sampler::labels::MAX_LABELS;
use stackbeat_sampler::labels::recorder_link::{LabelLink, LentBytes, LibraryId};
use stackbeat_sampler::{Nanos, Tid, calls, labels, sys};

static CALLS: AtomicRef<RecorderLink> = AtomicRef::new(None);
static LABELS: AtomicRef<LabelLink> = AtomicRef::new(None);
static HAS_LOOKED: AtomicBool = AtomicBool::new(false);

/// The first timed call may be in a signal handler, and so cannot look for the recorder itself.
#[cfg(target_env = "gnu")]
#[used]
#[unsafe(link_section = ".init_array.00098")]
static ON_LOAD: extern "C" fn() = find;

/// Looks for the recorder, unless that has been done. The constructors of a program's libraries run
/// before its own, so they can come here first. That takes the loader's lock, so hold no lock of ours.
#[inline]
pub(crate) extern "C" fn find() {
    if cfg!(target_env = "gnu") && !HAS_LOOKED.load(Acquire) {
        look();
    }
}

#[cold]
fn look() {
    // The loader calls the host's `malloc`, which may call us again.
    static LOOKING_THREAD: AtomicU32 = AtomicU32::new(0);
    let Tid(tid) = sys::thread_id();
    if LOOKING_THREAD.swap(tid, Relaxed) == tid {
        return;
    }
    // SAFETY: each address is null, or that of a static in a library that is never unloaded.
    unsafe {
        CALLS.set(symbol(calls::recorder_link::SYMBOL).cast::<RecorderLink>().as_ref());
        LABELS.set(symbol(labels::recorder_link::SYMBOL).cast::<LabelLink>().as_ref());
    }
    HAS_LOOKED.store(true, Release);
}

/// The link for timed calls and generated code; `None` unless [`find`] has found it.
#[inline]
pub(crate) fn recorder() -> Option<&'static RecorderLink> {
    CALLS.get()
}

#[inline]
fn link() -> Option<&'static LabelLink> {
    find();
    found_link()
}

#[inline]
fn found_link() -> Option<&'static LabelLink> {
    // Knowing that only these look for the link keeps its callers out of an app.
    LABELS.get().filter(|_| cfg!(target_env = "gnu"))
}

fn this_library() -> LibraryId {
    LibraryId(&raw const LABELS as usize)
}

/// Call [`find`] before locking the table.
///
/// # Safety
/// The table of labels must be locked.
pub(crate) unsafe fn define_set(set: &LabelSet) {
    let Some(link) = found_link() else { return };
    let mut labels = [[LentBytes::of(b""); 2]; MAX_LABELS];
    let lent = set.pairs.iter().map(|(key, value)| [LentBytes::of(key), LentBytes::of(value)]);
    let count = labels.iter_mut().zip(lent).map(|(to, from)| *to = from).count();
    // SAFETY: the texts outlast the call, and the caller's lock keeps other threads from making one.
    unsafe { (link.define_set)(this_library(), set.id, labels.as_ptr(), count) };
}

/// Tells where a thread keeps the id of its set, or with `None` that it no longer does. The word
/// lasts, since the library [stays loaded](stackbeat_engine::stay_loaded).
pub(crate) fn bind_thread(tid: Tid, word: Option<&'static AtomicU64>) {
    if let Some(link) = link() {
        (link.bind_thread)(this_library(), tid.0, word);
    }
}

pub(crate) fn label_virtual_thread(thread_id: u64, id: u64) {
    if let Some(link) = link() {
        (link.label_virtual_thread)(this_library(), thread_id, id);
    }
}

pub(crate) fn mark(name: &[u8], start_ns: Option<Nanos>) {
    if let Some(link) = link() {
        // SAFETY: the name outlasts the call.
        unsafe { (link.mark)(LentBytes::of(name), start_ns.as_ref().map(|start| &start.0)) };
    }
}

pub(crate) fn count_dropped_labels(count: u64) {
    if let Some(link) = link() {
        (link.count_dropped)(count, 0);
    }
}

pub(crate) fn count_dropped_marker() {
    if let Some(link) = link() {
        (link.count_dropped)(0, 1);
    }
}
