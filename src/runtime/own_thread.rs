//! The one thread that the library starts.
//!
//! std's threads take the loader's lock as they begin. A library's constructor holds that lock, so
//! starting or stopping a profiler there would wait for ever.

use std::ffi::c_void;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use crate::sys;
use crate::sys::signal_set::SignalSet;

struct Start {
    tid: Arc<AtomicU32>,
    work: Box<dyn FnOnce() + Send>,
}

pub struct OwnThread {
    handle: libc::pthread_t,
    pub tid: u32,
}

extern "C" fn run(start: *mut c_void) -> *mut c_void {
    // SAFETY: `spawn` gave the box away. The name is terminated, and short enough.
    let Start { tid, work } = unsafe {
        libc::pthread_setname_np(libc::pthread_self(), c"stackbeat".as_ptr());
        *Box::from_raw(start.cast())
    };
    tid.store(sys::thread_id(), SeqCst);
    sys::futex_wake(&tid);
    let _ = catch_unwind(AssertUnwindSafe(work));
    std::ptr::null_mut()
}

impl OwnThread {
    pub fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let tid = Arc::new(AtomicU32::new(0));
        let start = Box::into_raw(Box::new(Start { tid: Arc::clone(&tid), work: Box::new(work) }));
        // The thread inherits the mask, and so never takes a signal that is meant for the host.
        // libc's own signals stay open, or `setuid` and Android's stack dumps would wait for ever.
        // bionic keeps its first one, which is for timers, blocked everywhere.
        let reserved = if cfg!(target_os = "android") { 33 } else { 32 }..libc::SIGRTMIN();
        let mask =
            reserved.fold(SignalSet::ASYNCHRONOUS, SignalSet::without).apply(libc::SIG_BLOCK);
        let mut handle = 0;
        // SAFETY: `run` takes the box.
        let error =
            unsafe { libc::pthread_create(&mut handle, std::ptr::null(), run, start.cast()) };
        mask.apply(libc::SIG_SETMASK);
        if error != 0 {
            // SAFETY: no thread took it.
            drop(unsafe { Box::from_raw(start) });
            return Err(io::Error::from_raw_os_error(error));
        }
        while tid.load(SeqCst) == 0 {
            sys::futex_wait(&tid, 0, 1_000_000_000);
        }
        Ok(Self { handle, tid: tid.load(SeqCst) })
    }

    /// Returns false, at once, on the thread itself.
    pub fn join(self) -> bool {
        // SAFETY: the thread is joinable, and this consumes its one handle.
        self.tid != sys::thread_id()
            && unsafe { libc::pthread_join(self.handle, std::ptr::null_mut()) } == 0
    }
}
