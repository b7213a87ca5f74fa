//! Installs our signal handlers in front of the host's.
//!
//! They stay installed for good, since a signal can be pending long after its timer is gone.

use core::ffi::c_int;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use stackbeat_sampler::chain::{Action, Handler, previous};
use stackbeat_sampler::signal::fault::on_fault;
use stackbeat_sampler::{Errno, FAULT_SIGNALS, SignalSet};

use crate::sigaction::Sigaction;
use crate::sigchain;

/// With this flag, which the libc crate lacks, a fault's address keeps its tag.
const SA_EXPOSE_TAGBITS: c_int = 0x800;

/// Installs `handler` for the sampling signal, and the fault handler, unless they are in place.
///
/// # Safety
/// `handler` must be `on_signal`, or do its work.
pub unsafe fn install_handlers(
    sigaction: Sigaction,
    signal: c_int,
    handler: Handler,
) -> Result<(), Errno> {
    static IS_FIRST: AtomicBool = AtomicBool::new(true);
    let is_first = IS_FIRST.swap(false, Relaxed);
    // Reads ask the kernel first, so the built-in tracers can do without recovery.
    let leaves_faults_alone = crate::hotspot::checks_handlers();
    for fault in FAULT_SIGNALS.into_iter().filter(|_| !leaves_faults_alone) {
        let host = sigaction.get(fault)?;
        // A handler installed after ours may pass faults back to it, so ours never goes on top again.
        if is_first || !host.is_function() {
            // SAFETY: the action was installed, and `on_fault` passes the host's faults on to it.
            unsafe {
                previous(fault).set(host);
                sigaction.set(fault, fault_action(host, signal))?;
            }
        }
    }
    // SAFETY: the caller vouches for `handler`.
    unsafe { install_sampling_handler(sigaction, signal, handler) }
}

/// # Safety
/// `handler` must be `on_signal`, or do its work.
pub unsafe fn install_sampling_handler(
    sigaction: Sigaction,
    signal: c_int,
    handler: Handler,
) -> Result<(), Errno> {
    let host = sigaction.get(signal)?;
    // SAFETY: the action was installed, and the caller vouches that `handler` passes signals on to it.
    unsafe {
        if host.handler != handler as usize {
            previous(signal).set(host);
        }
        sigaction.set(signal, sampling_action(previous(signal).get(), handler))?;
    }
    guard_alternate_stacks(sigaction, signal);
    Ok(())
}

/// Our action for the sampling signal. It uses the alternate stack, unless that would move a handler
/// of the host's to a stack that may be too small for it.
pub fn sampling_action(host: Action, handler: Handler) -> Action {
    let stack = if host.is_function() { host.flags & libc::SA_ONSTACK } else { libc::SA_ONSTACK };
    // Nothing raises SIGSTKFLT. The preload library must see whether the host had it blocked.
    let mask = SignalSet::ASYNCHRONOUS.without(libc::SIGSTKFLT);
    Action { handler: handler as usize, flags: libc::SA_SIGINFO | libc::SA_RESTART | stack, mask }
}

/// Our action for a fault signal. It has the host's stack and mask, so that its handler can be
/// called just as the kernel would call it.
pub fn fault_action(host: Action, sampling_signal: c_int) -> Action {
    let (flags, mask) = if host.is_function() {
        let kept = libc::SA_ONSTACK | libc::SA_NODEFER | libc::SA_RESTART | SA_EXPOSE_TAGBITS;
        (host.flags & kept, host.mask)
    } else {
        (libc::SA_ONSTACK | libc::SA_RESTART, SignalSet::ASYNCHRONOUS)
    };
    let action =
        Action { handler: on_fault as Handler as usize, flags: flags | libc::SA_SIGINFO, mask };
    guarding_its_stack(action, sampling_signal)
}

fn is_on_alternate_stack(action: Action) -> bool {
    action.is_function() && action.flags & libc::SA_ONSTACK != 0
}

/// An alternate stack may have room for only one signal's frame, so no sample may land on a
/// handler that runs there.
pub fn guarding_its_stack(action: Action, sampling_signal: c_int) -> Action {
    let is_exposed = is_on_alternate_stack(action);
    Action {
        mask: if is_exposed { action.mask.with(sampling_signal) } else { action.mask },
        ..action
    }
}

/// Applies [`guarding_its_stack`] to every handler that is installed.
pub fn guard_alternate_stacks(sigaction: Sigaction, sampling_signal: c_int) {
    for signal in (1..=64).filter(|&signal| signal != sampling_signal) {
        let guarded = |action| guarding_its_stack(action, sampling_signal);
        if sigaction.guard(signal, guarded).is_ok_and(is_on_alternate_stack) {
            sigchain::guard_chained_handler(signal, sampling_signal);
        }
    }
}
