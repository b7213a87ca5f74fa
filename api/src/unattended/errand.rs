//! Brief threads, on stacks that libc owns.
//!
//! A forked child starts its profile on one. The host's allocator may still be locked there, as its
//! own fork handler can come after ours, so the child's one thread must not call `malloc`. glibc
//! does not, if it can reuse the stack of a thread that the parent had. So each process leaves one
//! thread unjoined for its children.

use std::ffi::c_void;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use stackbeat_sampler::{Nanos, Tid, now_ns, sys};

use crate::imports::LoadedLibrary;
use crate::own_thread::{self, SMALL_STACK_BYTES};

type Work = Box<dyn FnOnce() + Send>;

/// libc takes the host's thread-local storage out of a stack.
static STACK_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Call before the first errand. It takes the loader's lock.
pub fn prepare() {
    if STACK_BYTES.load(SeqCst) == 0 {
        let mut bytes = SMALL_STACK_BYTES;
        LoadedLibrary::each(|library| bytes += library.thread_local_bytes());
        STACK_BYTES.store(bytes, SeqCst);
    }
}

/// Runs `work` on a thread that frees itself.
pub fn send(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    start(Box::new(work), libc::PTHREAD_CREATE_DETACHED)
}

/// Runs `work` on a thread that is never joined, and waits for at most that long.
pub fn run(patience_ns: Nanos, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let finished_tid = Arc::new(AtomicU32::new(0));
    let answer = Arc::clone(&finished_tid);
    let work = move || {
        work();
        answer.store(sys::thread_id().0, SeqCst);
        sys::futex_wake(&answer);
    };
    start(Box::new(work), libc::PTHREAD_CREATE_JOINABLE)?;
    let deadline_ns = now_ns() + patience_ns;
    while let left_ns @ Nanos(1..) = deadline_ns - now_ns() {
        match finished_tid.load(SeqCst) {
            0 => sys::futex_wait(&finished_tid, 0, left_ns),
            tid => {
                own_thread::wait_until_gone(Tid(tid));
                break;
            }
        }
    }
    Ok(())
}

fn start(work: Work, detach_state: i32) -> io::Result<()> {
    extern "C" fn run(work: *mut c_void) -> *mut c_void {
        own_thread::adopt_small_stack();
        // SAFETY: `start` has boxed it for this thread alone.
        let work = unsafe { Box::from_raw(work.cast::<Work>()) };
        let _ = catch_unwind(AssertUnwindSafe(work));
        std::ptr::null_mut()
    }
    let work = Box::into_raw(Box::new(work));
    // SAFETY: the attributes take plain numbers. `run` takes the box, which is still ours if no
    // thread was made.
    unsafe {
        let configure = |attributes: &mut libc::pthread_attr_t| {
            libc::pthread_attr_setstacksize(attributes, STACK_BYTES.load(SeqCst));
            libc::pthread_attr_setdetachstate(attributes, detach_state);
        };
        let created = own_thread::create_silent(configure, run, work.cast());
        created.map(drop).inspect_err(|_| drop(Box::from_raw(work)))
    }
}
