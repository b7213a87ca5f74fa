//! Has libc call this library when a thread exits or the process forks, and keeps it loaded for that.

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::per_process::PerProcess;

/// Our handlers and hooks stay installed, and a recorder reads our labels, so whatever library holds
/// this code must survive `dlclose`. The first call takes the loader's lock, so make it with no lock
/// of ours held.
pub extern "C" fn stay_loaded() {
    /// First use may be too late: in a destructor, `dlclose` has already chosen what to unload.
    #[used]
    #[unsafe(link_section = ".init_array.00097")]
    static ON_LOAD: extern "C" fn() = stay_loaded;
    // It is set first, since the loader calls the host's `malloc`, which may call us.
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    if HAS_BEGUN.swap(true, SeqCst) {
        return;
    }
    let code = stay_loaded as *const c_void;
    // SAFETY: `dladdr` fills the structure, with a terminated name if it succeeds. The library is
    // loaded already, so no code runs.
    unsafe {
        let mut library: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(code, &mut library) == 0 {
            return;
        }
        // The main program stays anyway, and the loader would search for a file of its name.
        let program_headers = libc::getauxval(libc::AT_PHDR) as usize;
        let is_program = (library.dli_fbase as usize..code as usize).contains(&program_headers);
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        if !is_program && libc::dlopen(library.dli_fname, flags).is_null() {
            libc::dlerror();
        }
    }
}

/// The process has no pthread key left, or no memory for a key's value.
#[derive(Clone, Copy, Debug)]
pub struct NoThreadKey;

/// A function that runs as each thread that has armed it exits. It goes through a pthread key, since
/// registering the destructor of a `thread_local!` takes the loader's lock.
pub struct ThreadExitHook {
    on_exit: extern "C" fn(*mut c_void),
    /// One more than the key, which is never deleted; 0 until there is one.
    key: AtomicUsize,
}

impl ThreadExitHook {
    pub const fn new(on_exit: extern "C" fn(*mut c_void)) -> Self {
        Self { on_exit, key: AtomicUsize::new(0) }
    }

    /// Makes the key if need be. That calls [`stay_loaded`], so hold no lock of ours.
    pub fn prepare(&self) -> Result<(), NoThreadKey> {
        static CREATING: PerProcess<()> = PerProcess::new();
        let has_key = || self.key.load(Acquire) != 0;
        if !has_key() {
            stay_loaded();
            let (_guard, mut key) = (CREATING.lock(), 0);
            // SAFETY: the call writes the key. The destructor is a safe function, and stays loaded.
            if !has_key() && unsafe { libc::pthread_key_create(&mut key, Some(self.on_exit)) } == 0
            {
                self.key.store(key as usize + 1, Release);
            }
        }
        if has_key() { Ok(()) } else { Err(NoThreadKey) }
    }

    /// Has the calling thread's exit pass `value` to the function, unless it is 0. It takes no lock.
    pub fn arm(&self, value: usize) -> Result<(), NoThreadKey> {
        let key = self.key.load(Acquire).checked_sub(1).ok_or(NoThreadKey)?;
        // SAFETY: the key exists, and libc never follows its value.
        match unsafe { libc::pthread_setspecific(key as _, value as *const c_void) } {
            0 => Ok(()),
            _ => Err(NoThreadKey),
        }
    }
}

/// It must not wait for a lock, since no other thread lives on in a child.
pub type ForkHandler = Option<extern "C" fn()>;

/// Registers handlers for before a fork, for the parent and for the child, unless `is_registered`.
/// A second time could deadlock, since libc may hold its lock while a fork handler of the host's
/// calls us. Two threads that come at once may both register them, which must do no harm.
pub fn at_fork(is_registered: &AtomicBool, handlers: [ForkHandler; 3]) {
    if !is_registered.load(Acquire) {
        let [before, in_parent, in_child] = handlers.map(|it| it.map(|it| it as _));
        // SAFETY: the handlers are safe functions, and libc drops them if this library is unloaded.
        let error = unsafe { libc::pthread_atfork(before, in_parent, in_child) };
        is_registered.fetch_or(error == 0, Release);
    }
}
