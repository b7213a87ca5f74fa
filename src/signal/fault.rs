//! The handler of SIGSEGV and SIGBUS: recovers our own faults, and passes on every other.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::arch::Context;
use crate::sampler::Sampler;
use crate::signal::chain;
use crate::slots::{Owner, SlotState};
use crate::sys;

static EXPECTS_REORDERING: AtomicBool = AtomicBool::new(false);

/// libsigchain may move its handler back to the front, and then passes faults on to ours.
pub fn expect_reordering() {
    EXPECTS_REORDERING.store(true, Relaxed);
}

/// # Safety
/// Only for the kernel, or another handler, to call with a signal's arguments.
pub unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the arguments are a handler's, or null if a host's handler passed none on.
    unsafe {
        // A code of 0 or less means that somebody sent the signal.
        let is_fault = !context.is_null() && info.as_ref().is_some_and(|info| info.si_code > 0);
        if is_fault && recover(Context::from_raw(context)) {
            return;
        }
        // Passing the fault on to the handler that it came from would go round in a circle.
        if is_previous_in_front(signal) {
            return chain::die_of(signal, info.as_ref());
        }
        chain::previous(signal).forward(signal, info, context);
    }
}

/// Whether libsigchain is back in front. If so a tracer must not fault: the runtime would see it,
/// and libsigchain aborts if it has not yet recorded our handler as its successor.
pub fn is_overtaken() -> bool {
    is_previous_in_front(libc::SIGSEGV) || is_previous_in_front(libc::SIGBUS)
}

fn is_previous_in_front(signal: c_int) -> bool {
    EXPECTS_REORDERING.load(Relaxed)
        && chain::installed_handler(signal) == Some(chain::previous(signal).get().handler)
}

fn recover(context: &mut Context) -> bool {
    context.fail_guarded_load()
        || newest_tracer_call().map(|resume| context.abandon_guarded_call(resume)).is_some()
}

/// Where this thread resumes if it is in a foreign tracer. Nested calls end innermost first.
fn newest_tracer_call() -> Option<u64> {
    let sampler = Sampler::enter_even_if_stopping()?;
    if !sampler.settings().has_host_tracers() {
        return None;
    }
    let channel = &sampler.channel;
    let this_thread = Owner::new(sampler.process(), sys::thread_id());
    let tracing = channel.slots().survey().filter_map(|(index, owner, state)| {
        let is_tracing = owner == this_thread && state == SlotState::BusyWithMetadata;
        channel.jump_buffer(index).filter(|buffer| is_tracing && buffer.resume.load(Relaxed) != 0)
    });
    Some(tracing.max_by_key(|buffer| buffer.order.load(Relaxed))?.resume.load(Relaxed))
}
