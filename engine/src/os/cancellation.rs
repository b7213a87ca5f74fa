//! Keeps `pthread_cancel` out of our code. Its unwinding would abort the process at Rust's frames.

use std::ffi::c_int;

/// Returns the previous state.
fn set_cancel_state(state: c_int) -> c_int {
    // bionic cannot cancel a thread, and has no such function.
    if cfg!(target_os = "android") {
        return state;
    }
    unsafe extern "C" {
        fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
    }
    let mut old = state;
    // SAFETY: it writes one integer.
    unsafe { pthread_setcancelstate(state, &mut old) };
    old
}

/// `work` must not panic.
pub fn without_cancellation<T>(work: impl FnOnce() -> T) -> T {
    const DISABLE: c_int = 1;
    let state = set_cancel_state(DISABLE);
    let result = work();
    set_cancel_state(state);
    result
}
