//! The monotonic clock. libc's function can be interposed by code that locks or lies about the
//! time, so this calls the vDSO's directly.

use core::ffi::c_int;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::sys;

type ClockFunction = unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> c_int;

static VDSO_FUNCTION: AtomicUsize = AtomicUsize::new(0);

/// # Safety
/// `address` must be that of the vDSO's `clock_gettime`.
pub unsafe fn use_vdso_function(address: u64) {
    VDSO_FUNCTION.store(address as usize, Relaxed);
}

#[inline]
pub fn now_ns() -> u64 {
    // SAFETY: the word is null or the function that `use_vdso_function` was promised.
    let function: Option<ClockFunction> =
        unsafe { core::mem::transmute(VDSO_FUNCTION.load(Relaxed)) };
    let Some(function) = function else {
        return sys::read_clock(libc::CLOCK_MONOTONIC).unwrap_or(0);
    };
    let mut time = sys::timespec(0);
    // SAFETY: it writes one timespec.
    unsafe { function(libc::CLOCK_MONOTONIC, &mut time) };
    sys::nanos(time)
}
