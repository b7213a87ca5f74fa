//! The handler of SIGSEGV and SIGBUS: recovers our own faults, and passes on every other.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use crate::arch::Context;
use crate::chain::{self, Handler, sigchain};
use crate::sampler::GATE;
use crate::slots::{SlotOwner, SlotState};
use crate::sys::signal_set::{FAULT_SIGNALS, SignalSet, is_sent};
use crate::{sys, threads};

/// # Safety
/// Only for the kernel, or another handler, to call with a signal's arguments.
pub unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the arguments are a handler's, or null if a host's handler passed none on.
    unsafe {
        let is_settled = match info.as_ref() {
            Some(info) if is_sent(info) => hold_if_blocked(info),
            Some(_) => !context.is_null() && recover(Context::from_raw(context)),
            None => false,
        };
        if is_settled {
            return;
        }
        // Passing the fault on to the handler that it came from would go round in a circle.
        if sigchain::is_previous_in_front(signal) {
            return chain::die_of(signal, info.as_ref());
        }
        sigchain::guard_chained_handler(signal);
        chain::previous(signal).forward(signal, info, context);
    }
}

/// Whether one of the `blocked` signals is pending for a handler that is not ours, and so cannot be held.
#[cold]
pub(super) fn would_reach_host(blocked: SignalSet) -> bool {
    let is_hosts = |signal| chain::installed_handler(signal) != Some(on_fault as Handler as usize);
    let is_exposed =
        |signal| blocked.has(signal) && is_hosts(signal) && SignalSet::pending().has(signal);
    FAULT_SIGNALS.into_iter().any(is_exposed)
}

fn hold_if_blocked(info: &libc::siginfo_t) -> bool {
    threads::with_tid(sys::thread_id()).any(|index| index.thread().sent_faults.hold(info))
}

fn recover(context: &mut Context) -> bool {
    context.fail_guarded_access()
        || newest_tracer_call().map(|resume| context.abandon_guarded_call(resume)).is_some()
}

/// Where this thread resumes if it is in a foreign tracer. Nested calls end innermost first.
fn newest_tracer_call() -> Option<u64> {
    // The fault may be that of a sample which `deactivate` is waiting for.
    let sampler = GATE.enter_even_if_closing()?;
    if !sampler.settings().has_host_tracers() {
        return None;
    }
    let channel = &sampler.channel;
    let this_thread = SlotOwner::new(sampler.process(), sys::thread_id());
    let tracing = channel.slots().survey().filter_map(|(index, owner, state)| {
        let is_tracing = owner == this_thread && state == SlotState::BusyWithMetadata;
        let buffer = channel.pool().jump_buffer(index)?;
        (is_tracing && buffer.resume.load(Relaxed) != 0).then_some(buffer)
    });
    Some(tracing.max_by_key(|buffer| buffer.order.load(Relaxed))?.resume.load(Relaxed))
}
