//! Gets past ART's libsigchain, which interposes `sigaction` and runs ART's fault handler ahead of
//! any other. That handler must not see our faults: it would take them for Java code's, or log each.
//!
//! libsigchain keeps the host's handlers of the signals that it has claimed in a table of its own.
//! It calls them on the alternate stack, whatever their flags, and with the mask from that table.

use core::ffi::{CStr, c_int, c_void};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Sigaction, guard_alternate_stack, symbol};
use crate::signal::chain::Action;

type Function = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;

const IS_ANDROID: bool = cfg!(target_os = "android");
const LIBC: &CStr = if IS_ANDROID { c"libc.so" } else { c"libc.so.6" };
/// libsigchain's function, if the process has that library.
const INTERPOSED: Sigaction = Sigaction(libc::sigaction);

/// The function that reaches the kernel, or 0 before its first use.
static CHOSEN: AtomicUsize = AtomicUsize::new(0);

/// Any other interposer, such as a sanitizer or `stackbeat record`, has good reason to see the call.
fn libcs_own() -> Option<*mut c_void> {
    // An app's linker namespace may hide libsigchain's other symbols.
    (IS_ANDROID || !symbol(c"AddSpecialSignalHandlerFn").is_null()).then_some(())?;
    // SAFETY: the names are terminated, and nothing is loaded.
    let function = unsafe {
        let library = libc::dlopen(LIBC.as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD);
        (!library.is_null()).then(|| libc::dlsym(library, c"sigaction".as_ptr()))?
    };
    crate::signal::fault::expect_sigchain(guard_chained_handler);
    (!function.is_null()).then_some(function)
}

/// # Safety
/// As for libc's function.
pub unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    if CHOSEN.load(Relaxed) == 0 {
        let usual = INTERPOSED.0 as usize;
        CHOSEN.store(libcs_own().map_or(usual, |function| function as usize), Relaxed);
    }
    // SAFETY: either choice has that type, and the caller answers for the arguments.
    unsafe { core::mem::transmute::<usize, Function>(CHOSEN.load(Relaxed))(signal, new, old) }
}

/// Keeps samples off the stack of the handler that libsigchain holds for the signal, if it holds
/// one. For any other signal it guards the kernel's handler. It is safe in a handler.
pub fn guard_chained_handler(signal: c_int, sampling_signal: c_int) {
    if ![0, INTERPOSED.0 as usize].contains(&CHOSEN.load(Relaxed)) {
        guard_alternate_stack(INTERPOSED, signal, |action| match action.is_function() {
            true => Action { mask: action.mask.with(sampling_signal), ..action },
            false => action,
        });
    }
}
