//! Lets the host set and read its actions for SIGPROF and the faults, while ours stay installed.

use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use libc::{SIGPROF, sighandler_t};
use stackbeat_launch as launch;
use stackbeat_launch::Sigaction;
use stackbeat_sampler::chain::{Action, Handler, previous};
use stackbeat_sampler::signal::fault::on_fault;
use stackbeat_sampler::signal::handle_own;
use stackbeat_sampler::{Errno, FAULT_SIGNALS, SignalSet};

use crate::{masks, real, recording};

unsafe extern "C" {
    fn __sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
}

/// glibc's own. A sanitizer's would put off our signals until their context is stale.
const REAL: Sigaction = Sigaction(__sigaction);
const IGNORE: Action = Action { handler: libc::SIG_IGN, ..Action::DEFAULT };
const SIG_HOLD: sighandler_t = 2;

/// The signals to whose handler's mask we added SIGPROF.
static GUARDED: AtomicU64 = AtomicU64::new(0);

unsafe extern "C" fn on_sigprof(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the arguments are a handler's. `handle_own` takes any call that lacks one.
    unsafe {
        if !handle_own(info, context) && !masks::hold_back(&*info, context) {
            previous(signal).forward_masked(signal, info, context);
        }
    }
}

pub fn install() -> Result<(), Errno> {
    // SAFETY: the handler does the work of `on_signal`.
    unsafe { launch::install_handlers(REAL, SIGPROF, on_sigprof) }
}

/// Gives the signals back to the host. The timers must be gone.
pub fn uninstall() {
    // SAFETY: the actions are the host's own. Ignoring SIGPROF first discards any of ours.
    unsafe {
        let _ = REAL.set(SIGPROF, IGNORE);
        for signal in FAULT_SIGNALS.into_iter().chain([SIGPROF]) {
            let _ = REAL.set(signal, previous(signal).get());
        }
    }
}

pub fn host_ignores_sigprof() -> bool {
    recording::current().is_some()
        && previous(SIGPROF).get().handler == libc::SIG_IGN
        && REAL.get(SIGPROF).is_ok_and(|action| is_our_handler(action.handler))
}

/// An ignored signal stays ignored in a new program, but only if the kernel knows of it.
pub fn while_really_ignoring(start: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: it is the host's wish, and what it replaces goes back if the program stays.
    let replaced = host_ignores_sigprof().then(|| unsafe { REAL.set(SIGPROF, IGNORE) });
    let result = start();
    // Another thread that does the same may have come first.
    if let Some(Ok(ours)) = replaced
        && ours.is_function()
    {
        // SAFETY: as above.
        let _ = unsafe { REAL.set(SIGPROF, ours) };
    }
    result
}

fn is_ours(signal: c_int) -> bool {
    (signal == SIGPROF || FAULT_SIGNALS.contains(&signal)) && recording::is_sampled()
}

/// Returns the host's action from before.
unsafe fn exchange(signal: c_int, new: Option<Action>) -> Action {
    let old = previous(signal).get();
    if let Some(new) = new {
        // SAFETY: the host vouches for its action, to which our handler passes its signals.
        unsafe {
            previous(signal).set(new);
            let _ = match signal {
                SIGPROF => REAL.set(signal, launch::sampling_action(new, on_sigprof)),
                _ => REAL.set(signal, launch::fault_action(new, SIGPROF)),
            };
        }
    }
    old
}

fn is_our_handler(handler: usize) -> bool {
    handler == on_sigprof as Handler as usize || handler == on_fault as Handler as usize
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the pointers are null or the host's structures, and `new` is read before `old` is
    // written.
    unsafe {
        if recording::current().is_none() {
            return real::sigaction(signal, new, old);
        }
        let wanted = new.as_ref().map(Action::from_libc);
        if is_ours(signal) {
            // The host can learn of our handler from the kernel. As its own it would call itself.
            let before = exchange(signal, wanted.filter(|action| !is_our_handler(action.handler)));
            if !old.is_null() {
                old.write(before.to_libc());
            }
            return 0;
        }
        let guarded = wanted.map(|action| launch::guarding_its_stack(action, SIGPROF));
        let changed = guarded.filter(|_| guarded != wanted).map(Action::to_libc);
        let result = real::sigaction(signal, changed.as_ref().map_or(new, |action| action), old);
        if result != 0 {
            return result;
        }
        let bit = SignalSet::of(signal).0;
        let guarded_before = match (wanted, changed) {
            (None, _) => GUARDED.load(Relaxed),
            (_, None) => GUARDED.fetch_and(!bit, Relaxed),
            (_, Some(_)) => GUARDED.fetch_or(bit, Relaxed),
        };
        if let Some(old) = old.as_mut() {
            if is_our_handler(old.sa_sigaction) {
                *old = previous(signal).get().to_libc();
            } else if guarded_before & bit != 0 {
                old.sa_mask = SignalSet::from_libc(&old.sa_mask).without(SIGPROF).to_libc();
            }
        }
        0
    }
}

/// Defines functions that set a handler. glibc's own do not go through `sigaction` above.
macro_rules! setters {
    ($($name:ident => $real:ident, $flags:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(number: c_int, handler: sighandler_t) -> sighandler_t {
            // SAFETY: the arguments are the host's.
            unsafe {
                if handler == libc::SIG_ERR || !is_ours(number) {
                    return real::$real(number, handler);
                }
                let action = Action { handler, flags: $flags, mask: SignalSet::EMPTY };
                exchange(number, (!is_our_handler(handler)).then_some(action)).handler
            }
        }
    )*};
}

setters! {
    signal => signal, libc::SA_RESTART;
    bsd_signal => signal, libc::SA_RESTART;
    ssignal => signal, libc::SA_RESTART;
    sysv_signal => sysv_signal, libc::SA_RESETHAND | libc::SA_NODEFER;
    __sysv_signal => sysv_signal, libc::SA_RESETHAND | libc::SA_NODEFER;
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigset(number: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the arguments are the host's.
    unsafe {
        if !is_ours(number) {
            return real::sigset(number, handler);
        }
        let holds = handler == SIG_HOLD;
        let old = exchange(number, (!holds).then_some(Action { handler, ..Action::DEFAULT }));
        let blocked =
            SignalSet::of(number).apply(if holds { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK });
        if blocked.has(number) { SIG_HOLD } else { old.handler }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigignore(number: c_int) -> c_int {
    // SAFETY: ignoring runs no code.
    unsafe {
        if !is_ours(number) {
            return real::sigignore(number);
        }
        exchange(number, Some(IGNORE));
    }
    0
}
