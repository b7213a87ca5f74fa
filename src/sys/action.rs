//! libc's form of a signal's action, and the function that takes it.

use core::ffi::{CStr, c_int, c_void};

pub use form::{LibcAction, call, choose_function};

type Function<Action> = unsafe extern "C" fn(c_int, *const Action, *mut Action) -> c_int;

#[cfg(not(all(target_os = "android", target_pointer_width = "32")))]
mod form {
    pub use libc::sigaction as LibcAction;

    use super::{CStr, Function, c_int, c_void};

    /// The function's name, and the address that the loader gives it. The argument finds a symbol.
    pub fn choose_function(_: fn(&CStr) -> *mut c_void) -> (&'static CStr, usize) {
        (c"sigaction", libc::sigaction as Function<LibcAction> as usize)
    }

    /// # Safety
    /// `function` must have the name that was chosen. The rest is as for that function.
    pub unsafe fn call(
        function: usize,
        signal: c_int,
        new: *const LibcAction,
        old: *mut LibcAction,
    ) -> c_int {
        // SAFETY: the caller answers for all of it.
        unsafe { core::mem::transmute::<usize, Function<LibcAction>>(function)(signal, new, old) }
    }
}

/// 32-bit bionic's `sigaction` has room for only 32 signals in its mask, and an action of the host's
/// that went through it would lose the rest. `sigaction64` came with Android 9, and until then no
/// action could block more.
#[cfg(all(target_os = "android", target_pointer_width = "32"))]
mod form {
    use core::mem::transmute;
    use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::{CStr, Function, c_int, c_void};

    static IS_WIDE: AtomicBool = AtomicBool::new(false);

    /// bionic's `struct sigaction64`.
    #[repr(C)]
    pub struct LibcAction {
        pub sa_sigaction: usize,
        pub sa_flags: c_int,
        pub sa_restorer: Option<extern "C" fn()>,
        pub sa_mask: [u32; 2],
    }

    pub fn choose_function(symbol: fn(&CStr) -> *mut c_void) -> (&'static CStr, usize) {
        let wide = symbol(c"sigaction64") as usize;
        IS_WIDE.store(wide != 0, SeqCst);
        match wide {
            0 => (c"sigaction", libc::sigaction as Function<libc::sigaction> as usize),
            _ => (c"sigaction64", wide),
        }
    }

    /// # Safety
    /// `function` must have the name that was chosen. The rest is as for `sigaction64`.
    pub unsafe fn call(
        function: usize,
        signal: c_int,
        new: *const LibcAction,
        old: *mut LibcAction,
    ) -> c_int {
        // SAFETY: zero is a valid action, and the caller answers for the function and the pointers.
        unsafe {
            if IS_WIDE.load(SeqCst) {
                return transmute::<usize, Function<LibcAction>>(function)(signal, new, old);
            }
            let new = new.as_ref().map(|new| libc::sigaction {
                sa_sigaction: new.sa_sigaction,
                sa_mask: new.sa_mask[0],
                sa_flags: new.sa_flags,
                sa_restorer: new.sa_restorer,
            });
            let new = new.as_ref().map_or(core::ptr::null(), core::ptr::from_ref);
            let mut was: libc::sigaction = core::mem::zeroed();
            let status =
                transmute::<usize, Function<libc::sigaction>>(function)(signal, new, &mut was);
            if let (0, Some(old)) = (status, old.as_mut()) {
                let libc::sigaction { sa_sigaction, sa_mask, sa_flags, sa_restorer } = was;
                *old = LibcAction { sa_sigaction, sa_flags, sa_restorer, sa_mask: [sa_mask, 0] };
            }
            status
        }
    }
}
