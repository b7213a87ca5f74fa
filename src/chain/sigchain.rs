//! Lives with ART's libsigchain, which may move its fault handler back in front of ours.

use core::ffi::c_int;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::{installed_handler, previous};
use crate::sampler::Sampler;
use crate::sys::signal_set::FAULT_SIGNALS;

/// Adds the second signal to the mask of the handler that libsigchain holds for the first.
type Guard = fn(c_int, c_int);

/// A `Guard`, or 0 in a process with no libsigchain.
static SIGCHAIN_GUARD: AtomicUsize = AtomicUsize::new(0);

/// Call in a process that has libsigchain. `guard` must be safe in a handler.
pub fn expect_sigchain(guard: Guard) {
    SIGCHAIN_GUARD.store(guard as usize, Relaxed);
}

/// An app often installs its crash reporter after our start, and may crash before the logger has
/// noticed. For a signal that libsigchain has claimed, this makes no system call.
pub(crate) fn guard_chained_handler(signal: c_int) {
    let guard = SIGCHAIN_GUARD.load(Relaxed);
    if guard != 0
        && previous(signal).get().flags & libc::SA_ONSTACK != 0
        && let Some(sampling_signal) = Sampler::enter().map(|sampler| sampler.settings().signal)
    {
        // SAFETY: only a function of that type is stored.
        (unsafe { core::mem::transmute::<usize, Guard>(guard) })(signal, sampling_signal);
    }
}

/// Whether libsigchain is back in front. If so a tracer must not fault: the runtime would see it,
/// and libsigchain aborts if it has not yet recorded our handler as its successor.
pub fn is_overtaken() -> bool {
    FAULT_SIGNALS.into_iter().any(is_previous_in_front)
}

pub(crate) fn is_previous_in_front(signal: c_int) -> bool {
    SIGCHAIN_GUARD.load(Relaxed) != 0
        && installed_handler(signal) == Some(previous(signal).get().handler)
}
