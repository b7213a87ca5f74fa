//! The clocks of threads, and the monotonic clock, all read by a system call.
//!
//! libc's function can be interposed by code that locks or lies about the time. The vDSO's reads the
//! cycle counter, which any thread can turn off at any time, and then crashes. So that one serves
//! only where a sandbox refuses the call.

use core::ffi::c_int;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::sys;
use crate::units::{Nanos, Tid};

/// The libc crate lacks these for Android.
const PR_GET_TSC: usize = 25;
const PR_SET_TSC: usize = 26;
const COUNTER_ON: usize = 1;
const COUNTER_OFF: usize = 2;

type ClockFunction = unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> c_int;

static VDSO_FUNCTION: AtomicUsize = AtomicUsize::new(0);

/// # Safety
/// `address` must be that of the vDSO's `clock_gettime`.
pub unsafe fn use_vdso_function(address: u64) {
    VDSO_FUNCTION.store(address as usize, Relaxed);
}

/// In the id of a clock, this stands for the calling thread.
pub(crate) const THIS_THREAD: Tid = Tid(0);

/// The clock of the CPU time of any thread in this process.
pub fn thread_clock(tid: Tid) -> libc::clockid_t {
    const PER_THREAD_SCHEDULER_TIME: c_int = 6;
    !(tid.0 as c_int) << 3 | PER_THREAD_SCHEDULER_TIME
}

/// The same time as the kernel charges it: a whole tick to the thread that each tick finds running.
pub fn tick_clock(tid: Tid) -> libc::clockid_t {
    const PER_THREAD_USER_AND_SYSTEM_TIME: c_int = 4;
    !(tid.0 as c_int) << 3 | PER_THREAD_USER_AND_SYSTEM_TIME
}

/// The sum of the tick clocks of this process's threads.
pub(crate) const PROCESS_TICK_CLOCK: libc::clockid_t = !0 << 3;

#[inline]
pub fn now_ns() -> Nanos {
    sys::read_clock(libc::CLOCK_MONOTONIC).ok().or_else(read_through_vdso).unwrap_or_default()
}

#[cold]
fn read_through_vdso() -> Option<Nanos> {
    // SAFETY: the word is null or the function that `use_vdso_function` was promised.
    let function: Option<ClockFunction> =
        unsafe { core::mem::transmute(VDSO_FUNCTION.load(Relaxed)) };
    let function = function.filter(|_| !is_counter_off())?;
    let mut time = sys::timespec(Nanos::ZERO);
    // SAFETY: it writes one timespec.
    unsafe { function(libc::CLOCK_MONOTONIC, &mut time) };
    Some(sys::nanos(time))
}

/// Whether this thread would fault on reading the cycle counter.
pub(crate) fn is_counter_off() -> bool {
    let mut state = COUNTER_ON as c_int;
    // SAFETY: the kernel writes one int, or nothing on a processor that has no such switch.
    let _ = unsafe { sys::call(libc::SYS_prctl, [PR_GET_TSC, &raw mut state as usize]) };
    state == COUNTER_OFF as c_int
}

/// Runs `work` with this thread's cycle counter on, if the kernel lets us turn it on. Block signals
/// first, so that no handler of the host's finds it on.
pub fn with_counter_on<T>(work: impl FnOnce() -> T) -> T {
    if !is_counter_off() {
        return work();
    }
    // SAFETY: it takes no pointer.
    let switch = |state| _ = unsafe { sys::call(libc::SYS_prctl, [PR_SET_TSC, state]) };
    switch(COUNTER_ON);
    let result = work();
    switch(COUNTER_OFF);
    result
}
