//! Files and rings.

use std::ffi::c_char;

use profiler::{BufferId, Profiler, Ring};

use crate::control::with_profiler;
use crate::status::{Failure, guarded, path_from, stackbeat_status};

/// Names an attached buffer. The config's path, if it has one, is buffer 1.
pub type stackbeat_buffer = u64;

/// Keeps the newest part of a trace in memory.
pub struct stackbeat_ring(Ring);

/// `buffer` must be null or writable.
unsafe fn give(id: BufferId, buffer: *mut stackbeat_buffer) {
    if !buffer.is_null() {
        // SAFETY: the caller vouches for it.
        unsafe { buffer.write(id.number()) };
    }
}

/// `ring` must be null, or made by `stackbeat_ring_new` and not yet freed.
unsafe fn ring_from<'a>(ring: *const stackbeat_ring) -> Result<&'a Ring, Failure> {
    // SAFETY: the caller vouches for it.
    unsafe { ring.as_ref() }.map(|ring| &ring.0).ok_or_else(|| Failure::null("ring"))
}

/// Streams what is sampled from now on to a file, which it replaces. `buffer` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_attach_file(
    path: *const c_char,
    buffer: *mut stackbeat_buffer,
) -> stackbeat_status {
    // SAFETY: each pointer is null or valid.
    guarded(|| unsafe {
        let path = path_from(path)?;
        with_profiler(|profiler| profiler.attach_file(path)).map(|id| give(id, buffer))
    })
}

/// Empties a ring, and keeps in it what is sampled from now on. `buffer` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_attach_ring(
    ring: *const stackbeat_ring,
    buffer: *mut stackbeat_buffer,
) -> stackbeat_status {
    // SAFETY: each pointer is null or valid.
    guarded(|| unsafe {
        let ring = ring_from(ring)?;
        with_profiler(|profiler| profiler.attach_ring(ring)).map(|id| give(id, buffer))
    })
}

/// Completes a buffer's trace. Fails if any of it could not be written.
#[unsafe(no_mangle)]
pub extern "C" fn stackbeat_detach(buffer: stackbeat_buffer) -> stackbeat_status {
    guarded(|| with_profiler(|profiler| profiler.detach(BufferId::from_number(buffer))))
}

/// Puts every sample taken so far into the buffers.
#[unsafe(no_mangle)]
pub extern "C" fn stackbeat_flush() -> stackbeat_status {
    guarded(|| with_profiler(Profiler::flush))
}

/// Makes a ring of about `bytes`, which must be at least 65,536.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_ring_new(
    bytes: usize,
    ring: *mut *mut stackbeat_ring,
) -> stackbeat_status {
    guarded(|| {
        if ring.is_null() {
            return Err(Failure::null("ring"));
        }
        let made = Box::new(stackbeat_ring(Ring::new(bytes)?));
        // SAFETY: the caller passes room for the pointer.
        unsafe { ring.write(Box::into_raw(made)) };
        Ok(())
    })
}

/// Writes the ring's contents as a whole trace, while profiling or after it. To include the last
/// 100 ms of a running profiler, call stackbeat_flush first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_ring_save(
    ring: *const stackbeat_ring,
    path: *const c_char,
) -> stackbeat_status {
    // SAFETY: each pointer is null or valid.
    guarded(|| unsafe { Ok(ring_from(ring)?.save(path_from(path)?)?) })
}

/// Frees a ring, which may be null. An attached one lives on until it is detached.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_ring_free(ring: *mut stackbeat_ring) {
    if !ring.is_null() {
        // SAFETY: `stackbeat_ring_new` boxed it, and the caller gives it up.
        drop(unsafe { Box::from_raw(ring) });
    }
}
