//! Labels and markers.

use std::ffi::c_char;

use profiler::Labels;
use profiler::internal::mark_since;
use profiler::internal::sys::now_ns;

use crate::status::{Failure, guarded, stackbeat_status, text_from};

/// A key of 1 to 64 bytes, and a value of up to 256.
#[repr(C)]
pub struct stackbeat_label {
    /// Copied.
    pub key: *const c_char,
    /// Copied.
    pub value: *const c_char,
}

/// A set of up to 16 labels. Up to 8,192 distinct sets can be held or applied at once.
pub struct stackbeat_labels(Labels);

/// `room` must be null or writable.
unsafe fn give(labels: Labels, room: *mut *mut stackbeat_labels) -> Result<(), Failure> {
    // SAFETY: the caller vouches for it.
    let room = unsafe { room.as_mut() }.ok_or_else(|| Failure::null("labels"))?;
    *room = Box::into_raw(Box::new(stackbeat_labels(labels)));
    Ok(())
}

/// Makes a set from `count` pairs. Labels need no running profiler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_labels_new(
    pairs: *const stackbeat_label,
    count: usize,
    labels: *mut *mut stackbeat_labels,
) -> stackbeat_status {
    // SAFETY: each pointer is null or valid, and there are `count` pairs.
    guarded(|| unsafe {
        if pairs.is_null() && count > 0 {
            return Err(Failure::null("pairs"));
        }
        let mut texts = Vec::new();
        for pair in (0..count).map(|index| &*pairs.add(index)) {
            texts.push((text_from(pair.key, "key")?, text_from(pair.value, "value")?));
        }
        give(Labels::new(texts)?, labels)
    })
}

/// Makes a set of the calling thread's labels, to put back later or to hand to another thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_labels_current(
    labels: *mut *mut stackbeat_labels,
) -> stackbeat_status {
    // SAFETY: the pointer is null or valid.
    guarded(|| unsafe { give(Labels::current(), labels) })
}

/// Replaces all of the calling thread's labels with these, or with none if it is null. Its samples
/// carry them from now on, even if the set is freed. After a thread's first call it is one store.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_labels_apply(labels: *const stackbeat_labels) {
    // SAFETY: the pointer is null or valid.
    let _ = std::panic::catch_unwind(|| match unsafe { labels.as_ref() } {
        Some(labels) => labels.0.apply(),
        None => Labels::default().apply(),
    });
}

/// Frees a set, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_labels_free(labels: *mut stackbeat_labels) {
    if !labels.is_null() {
        // SAFETY: `give` boxed it, and the caller gives it up.
        drop(unsafe { Box::from_raw(labels) });
    }
}

/// Sets one label of the calling thread, and keeps its others. A set is the quicker way to switch
/// between known values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_set_label(
    key: *const c_char,
    value: *const c_char,
) -> stackbeat_status {
    // SAFETY: each pointer is null or terminated.
    guarded(|| unsafe {
        Ok(profiler::set_label(text_from(key, "key")?, text_from(value, "value")?)?)
    })
}

/// Removes one label of the calling thread, if it has it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_remove_label(key: *const c_char) -> stackbeat_status {
    // SAFETY: the pointer is null or terminated.
    guarded(|| Ok(profiler::remove_label(unsafe { text_from(key, "key") }?)?))
}

/// Marks this moment on the calling thread, with a name of 1 to 256 bytes. It does nothing while
/// profiling is off.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_mark(name: *const c_char) -> stackbeat_status {
    // SAFETY: the pointer is null or terminated.
    guarded(|| Ok(profiler::mark(unsafe { text_from(name, "name") }?)?))
}

/// The start of a span: the nanoseconds on CLOCK_MONOTONIC.
#[unsafe(no_mangle)]
pub extern "C" fn stackbeat_span_begin() -> u64 {
    now_ns()
}

/// Like stackbeat_mark, for the span from `start` until now.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_span_end(name: *const c_char, start: u64) -> stackbeat_status {
    // SAFETY: the pointer is null or terminated.
    guarded(|| Ok(mark_since(unsafe { text_from(name, "name") }?, Some(start))?))
}
