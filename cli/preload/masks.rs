//! Keeps sampling threads that block all signals, as worker threads often do.
//!
//! SIGPROF then stays open, and we only pretend that it is blocked. The kernel also saves and
//! restores masks by itself, so the pretence lasts just as long as a proxy is really blocked: a
//! signal that nothing raises, and that only "block everything" includes. A thread that blocks
//! SIGPROF alone means it, and goes unsampled.

use core::ffi::{c_int, c_void};
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::Relaxed;

use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, SIGPROF, siginfo_t, sigset_t, timespec};
use stackbeat_format::Loss;
use stackbeat_sampler::arch::Context;
use stackbeat_sampler::signal::is_own;
use stackbeat_sampler::{Nanos, SignalSet, Tid, sys};

use crate::thread_state::PreloadThreadState;
use crate::{real, recording};

const PROXY_SIGNAL: c_int = libc::SIGSTKFLT;

fn blocks_all(set: SignalSet) -> bool {
    set.has(SIGPROF) && set.has(PROXY_SIGNAL)
}

/// For a thread or program that inherited its mask.
pub fn adopt_inherited(state: &PreloadThreadState) {
    if blocks_all(SignalSet::EMPTY.apply(SIG_BLOCK)) {
        state.pretends_to_block.store(true, Relaxed);
        SignalSet::of(SIGPROF).apply(SIG_UNBLOCK);
    }
}

/// For a thread that ends. If it kept SIGPROF blocked, nothing else would explain its missing time.
pub fn count_never_delivered() {
    if let Some(recording) = recording::current()
        && SignalSet::pending().has(SIGPROF)
    {
        recording.sampler.channel.losses().count(Loss::BlockedSignals);
    }
}

/// For a thread that blocks SIGPROF and has no timers any more.
pub fn discard_own_pending() {
    let (set, no_wait) = (SignalSet::of(SIGPROF).to_libc(), sys::timespec(Nanos::ZERO));
    // SAFETY: zero is a valid `siginfo_t`, which the call fills.
    unsafe {
        let mut taken: siginfo_t = core::mem::zeroed();
        while real::sigtimedwait(&set, &mut taken, &no_wait) == SIGPROF {
            if !is_own(&taken) {
                return sys::raise_again(SIGPROF, &taken);
            }
        }
    }
}

/// Keeps a SIGPROF of the host's pending, if the host believes that this thread blocks it.
pub unsafe fn hold_back(info: &siginfo_t, context: *mut c_void) -> bool {
    // Not the context's mask: after `sigsuspend` that is not the one that let the signal in.
    let is_blocked = PreloadThreadState::current()
        .is_some_and(|state| state.pretends_to_block.load(Relaxed))
        && SignalSet::EMPTY.apply(SIG_BLOCK).has(PROXY_SIGNAL);
    if is_blocked {
        // SAFETY: the caller passes its handler's context.
        let context = unsafe { Context::from_raw(context) };
        context.blocked = context.blocked.with(SIGPROF);
        if info.si_code == libc::SI_TKILL {
            sys::raise_again(SIGPROF, info);
        } else {
            sys::raise_again_in_process(Tid(sys::process_id()), SIGPROF, info);
        }
    }
    is_blocked
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pthread_sigmask(
    how: c_int,
    new: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    // SAFETY: the pointers are null or the host's sets, and `new` is read before `old` is written.
    unsafe {
        let Some(state) = PreloadThreadState::current() else {
            return real::pthread_sigmask(how, new, old);
        };
        let asked = new.as_ref().map(SignalSet::from_libc);
        let given = asked.map(|set| {
            if how != SIG_UNBLOCK && blocks_all(set) { set.without(SIGPROF) } else { set }
        });
        let mut before = SignalSet::EMPTY.to_libc();
        let error = real::pthread_sigmask(
            how,
            given.map(SignalSet::to_libc).as_ref().map_or(null(), |set| set),
            &mut before,
        );
        if error != 0 {
            return error;
        }
        let before = SignalSet::from_libc(&before);
        let pretended = state.pretends_to_block.load(Relaxed) && before.has(PROXY_SIGNAL);
        let believed = if pretended { before.with(SIGPROF) } else { before };
        if let (Some(asked), Some(given)) = (asked, given) {
            settle(state, combine(how, believed, asked), combine(how, before, given));
        }
        if !old.is_null() {
            // The kernel too writes only this word.
            old.cast::<SignalSet>().write(believed);
        }
        0
    }
}

fn combine(how: c_int, mask: SignalSet, set: SignalSet) -> SignalSet {
    match how {
        SIG_SETMASK => set,
        SIG_BLOCK => SignalSet(mask.0 | set.0),
        _ => SignalSet(mask.0 & !set.0),
    }
}

fn settle(state: &PreloadThreadState, believed: SignalSet, real: SignalSet) {
    // Without the proxy the flag has no effect, and a mask that is restored later may need it.
    if believed.has(PROXY_SIGNAL) {
        state.pretends_to_block.store(believed.has(SIGPROF), Relaxed);
    } else if believed.has(SIGPROF) && !real.has(SIGPROF) {
        SignalSet::of(SIGPROF).apply(SIG_BLOCK);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigprocmask(
    how: c_int,
    new: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    // SAFETY: the arguments are the host's.
    match unsafe { pthread_sigmask(how, new, old) } {
        0 => 0,
        error => {
            crate::set_errno(error);
            -1
        }
    }
}

/// Waiting takes a signal whether or not it is blocked, so it can take ours.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigtimedwait(
    set: *const sigset_t,
    info: *mut siginfo_t,
    timeout: *const timespec,
) -> c_int {
    // SAFETY: the pointers are null or the host's structures. Zero is a valid `siginfo_t`.
    unsafe {
        let can_take_ours = set.as_ref().is_some_and(|set| SignalSet::from_libc(set).has(SIGPROF));
        let Some(recording) = recording::current().filter(|_| can_take_ours) else {
            return real::sigtimedwait(set, info, timeout);
        };
        let start_ns = sys::clock::now_ns();
        let mut left = timeout.as_ref().copied();
        let mut taken: siginfo_t = core::mem::zeroed();
        loop {
            let signal =
                real::sigtimedwait(set, &mut taken, left.as_ref().map_or(null(), |left| left));
            if signal != SIGPROF || !is_own(&taken) {
                if signal > 0 && !info.is_null() {
                    info.write(taken);
                }
                return signal;
            }
            recording.sampler.channel.losses().count(Loss::BlockedSignals);
            let waited_ns = sys::clock::now_ns() - start_ns;
            left = timeout.as_ref().map(|whole| sys::timespec(sys::nanos(*whole) - waited_ns));
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigwaitinfo(set: *const sigset_t, info: *mut siginfo_t) -> c_int {
    // SAFETY: the arguments are the host's.
    unsafe { sigtimedwait(set, info, null()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigwait(set: *const sigset_t, signal: *mut c_int) -> c_int {
    // SAFETY: the arguments are the host's.
    unsafe {
        loop {
            match sigtimedwait(set, null_mut(), null()) {
                -1 if crate::errno() == libc::EINTR => {}
                -1 => return crate::errno(),
                taken => {
                    signal.write(taken);
                    return 0;
                }
            }
        }
    }
}

/// Reads from it cannot be filtered, so one that takes all signals takes no SIGPROF.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn signalfd(descriptor: c_int, set: *const sigset_t, flags: c_int) -> c_int {
    // SAFETY: the arguments are the host's.
    unsafe {
        let all = set
            .as_ref()
            .map(SignalSet::from_libc)
            .filter(|&set| blocks_all(set) && recording::current().is_some());
        let narrowed = all.map(|all| all.without(SIGPROF).to_libc());
        real::signalfd(descriptor, narrowed.as_ref().map_or(set, |set| set), flags)
    }
}
