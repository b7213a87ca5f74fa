//! Labels and markers. Their text is the data of the host's requests, so none of it is refused.

use std::ffi::c_char;

use profiler::Labels;
use profiler::bindings::{count_dropped_labels, mark_since};
use stackbeat_sampler::{Nanos, now_ns};

use crate::status::{Failure, guarded, required, stackbeat_status};
use crate::text::text_from;

/// A key is cut at 64 bytes and a value at 256, between UTF-8 characters. A label with an empty key,
/// or with a null, is dropped. Both count as "dropped_labels", and neither is an error.
#[repr(C)]
pub struct stackbeat_label {
    /// Copied.
    pub key: *const c_char,
    /// Copied.
    pub value: *const c_char,
}

/// A set of up to 16 labels. Up to 8,192 distinct sets can be held or applied at once.
/// Labels beyond that are dropped and counted.
pub struct stackbeat_labels(Labels);

/// The empty set, which is given out while there is no memory. It is never freed.
static NO_LABELS: stackbeat_labels = stackbeat_labels(Labels::from_number(0));

fn write_labels(labels: Labels, room: Option<&mut *mut stackbeat_labels>) -> Result<(), Failure> {
    let room = required(room, "labels")?;
    *room = if stackbeat_engine::headroom::has_a_little() {
        Box::into_raw(Box::new(stackbeat_labels(labels)))
    } else {
        count_dropped_labels(labels.count());
        std::ptr::from_ref(&NO_LABELS).cast_mut()
    };
    Ok(())
}

/// Makes a set from `count` pairs. Labels need no running profiler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_labels_new(
    pairs: *const stackbeat_label,
    count: usize,
    labels: Option<&mut *mut stackbeat_labels>,
) -> stackbeat_status {
    // SAFETY: each pointer is null or valid, and there are `count` pairs.
    guarded(|| unsafe {
        if pairs.is_null() && count > 0 {
            return Err(Failure::null("pairs"));
        }
        let texts = (0..count).map(|index| {
            let stackbeat_label { key, value } = *pairs.add(index);
            // An empty key has the label dropped and counted.
            (if value.is_null() { b"" } else { text_from(key) }, text_from(value))
        });
        write_labels(Labels::new(texts)?, labels)
    })
}

/// Makes a set of the calling thread's labels, to put back later or to hand to another thread.
#[unsafe(no_mangle)]
pub extern "C" fn stackbeat_labels_current(
    labels: Option<&mut *mut stackbeat_labels>,
) -> stackbeat_status {
    guarded(|| write_labels(Labels::current(), labels))
}

/// Replaces all of the calling thread's labels with these, or with none if it is null. Its samples
/// carry them from now on, even if the set is freed. After a thread's first call it is one store.
#[unsafe(no_mangle)]
pub extern "C" fn stackbeat_labels_apply(labels: Option<&stackbeat_labels>) {
    let _ = std::panic::catch_unwind(|| labels.unwrap_or(&NO_LABELS).0.apply());
}

/// Frees a set, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_labels_free(labels: *mut stackbeat_labels) {
    if !labels.is_null() && !std::ptr::eq(labels, &NO_LABELS) {
        // SAFETY: `write_labels` boxed it, and the caller gives it up.
        drop(unsafe { Box::from_raw(labels) });
    }
}

/// Sets one label of the calling thread, and keeps its others. A set is the quicker way to switch
/// between known values. The limits are those of stackbeat_label, and a null value also removes the
/// old one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_set_label(
    key: *const c_char,
    value: *const c_char,
) -> stackbeat_status {
    // SAFETY: each pointer is null or terminated.
    guarded(|| unsafe {
        if value.is_null() {
            count_dropped_labels(1);
            return Ok(profiler::remove_label(text_from(key))?);
        }
        Ok(profiler::set_label(text_from(key), text_from(value))?)
    })
}

/// Removes one label of the calling thread, if it has it. The key may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_remove_label(key: *const c_char) -> stackbeat_status {
    // SAFETY: the pointer is null or terminated.
    guarded(|| Ok(profiler::remove_label(unsafe { text_from(key) })?))
}

/// Marks this moment on the calling thread. It does nothing unless a profiler runs, or the program
/// runs under `stackbeat record`. A name is cut at 256 bytes, and a marker with a null or empty one is
/// dropped. Both count as "dropped_markers".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_mark(name: *const c_char) -> stackbeat_status {
    // SAFETY: the pointer is null or terminated.
    guarded(|| Ok(profiler::mark(unsafe { text_from(name) })?))
}

/// The start of a span: the nanoseconds on CLOCK_MONOTONIC.
#[unsafe(no_mangle)]
pub extern "C" fn stackbeat_span_begin() -> u64 {
    now_ns().0
}

/// Like stackbeat_mark, for the span from `start` until now.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_span_end(name: *const c_char, start: u64) -> stackbeat_status {
    guarded(|| {
        // SAFETY: the pointer is null or terminated.
        mark_since(unsafe { text_from(name) }, Some(Nanos(start)));
        Ok(())
    })
}
