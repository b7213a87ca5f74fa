//! Gives the host's signals the treatment that they would have had without us.

mod action;
pub mod sigchain;

use core::ffi::{c_int, c_void};

use crate::arch::Context;
use crate::sys;
use crate::sys::signal_set::{SignalSet, is_sent};
use crate::timers::copy_tag;
pub use action::{Action, HostAction};

pub type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

// SAFETY: these are all atomic integers. Zero is the default action.
static PREVIOUS: [HostAction; 64] = unsafe { core::mem::zeroed() };

pub fn previous(signal: c_int) -> &'static HostAction {
    &PREVIOUS[signal as usize % 64]
}

impl HostAction {
    /// Like `forward`, for a handler that was not installed with the host's mask.
    ///
    /// # Safety
    /// The arguments must be those of a running handler, and not null.
    pub unsafe fn forward_masked(
        &self,
        signal: c_int,
        info: *mut libc::siginfo_t,
        context: *mut c_void,
    ) {
        // SAFETY: the caller vouches for the arguments.
        unsafe {
            let mark = place_for_mark(info);
            if mark.is_some_and(|mark| mark.replace(copy_tag()) != 0) {
                return;
            }
            let action = self.get();
            if action.is_function() {
                let mask = SignalSet(Context::from_raw(context).blocked.0 | action.mask.0);
                let defers = action.flags & libc::SA_NODEFER == 0;
                if defers { mask.with(signal) } else { mask }.apply(libc::SIG_SETMASK);
            }
            self.forward(signal, info, context);
            // Old kernels do not clear the padding, so the next signal could find the mark there.
            mark.inspect(|mark| mark.write(0));
        }
    }

    /// Runs the host's handler, or ignores the signal, or dies of it.
    ///
    /// # Safety
    /// The arguments must be those of a running handler.
    pub(crate) unsafe fn forward(
        &self,
        signal: c_int,
        info: *mut libc::siginfo_t,
        context: *mut c_void,
    ) {
        let action = self.get();
        if action.is_function() {
            // SAFETY: the host installed this function for this signal. One that takes only the
            // number ignores the rest, which the kernel passes too.
            unsafe {
                if action.flags & libc::SA_RESETHAND != 0 {
                    self.set(Action { handler: libc::SIG_DFL, ..action });
                }
                return core::mem::transmute::<usize, Handler>(action.handler)(
                    signal, info, context,
                );
            }
        }
        // SAFETY: it is null or the signal's details.
        let info = unsafe { info.as_ref() };
        // The kernel does not let a thread ignore its own fault.
        let is_fault = SignalSet::FAULTS.has(signal) && !info.is_some_and(is_sent);
        let is_harmless = matches!(signal, libc::SIGURG | libc::SIGWINCH);
        if is_fault || (action.handler == libc::SIG_DFL && !is_harmless) {
            die_of(signal, info);
        }
    }
}

/// The handler that the kernel calls for the signal.
pub(crate) fn installed_handler(signal: c_int) -> Option<usize> {
    let mut action = [0_usize; 5];
    let arguments = [signal as usize, 0, &raw mut action as usize, size_of::<SignalSet>()];
    // SAFETY: the kernel writes its own structure, of at most five words.
    unsafe { sys::call(libc::SYS_rt_sigaction, arguments) }.ok().map(|_| action[0])
}

/// The signal arrives again when the handler returns, so a core dump shows the original context.
pub(crate) fn die_of(signal: c_int, info: Option<&libc::siginfo_t>) {
    let default_action = [0_usize; 5];
    let arguments =
        [signal as usize, &raw const default_action as usize, 0, size_of::<SignalSet>()];
    // SAFETY: the kernel reads its own structure, of at most five words.
    let _ = unsafe { sys::call(libc::SYS_rt_sigaction, arguments) };
    if let Some(info) = info {
        sys::raise_again(signal, info);
    }
}

/// Where this copy of the library marks a signal as seen. If the host installed a handler that
/// passes signals on to ours, and we then started again, each is the other's predecessor.
///
/// # Safety
/// `info` must be a running handler's.
unsafe fn place_for_mark(info: *mut libc::siginfo_t) -> Option<*mut u32> {
    const MARKS: usize = 4;
    // SAFETY: the structure ends in padding that no signal uses.
    let marks = unsafe { &mut *info.add(1).cast::<[u32; MARKS]>().sub(1) };
    marks.iter_mut().find(|mark| **mark == 0 || **mark == copy_tag()).map(core::ptr::from_mut)
}
