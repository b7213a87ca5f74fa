//! Has each new thread start in a trampoline, which times it from its first instruction.

use core::ffi::c_int;
use core::ptr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use libc::{pthread_attr_t, pthread_t};
use stackbeat_launch::hotspot::{AttachTime, attach};
use stackbeat_launch::trampoline;
use stackbeat_sampler::{Errno, Sampler};

use crate::thread_state::PreloadThreadState;
use crate::{process, real, recording};

trampoline!(start_thread => before_routine);

/// Puts the host's argument in the place of the thread's state, and returns the host's routine.
extern "C" fn before_routine([argument, _]: &mut [usize; 2]) -> usize {
    // SAFETY: the thread was created with the address of a state, and those are static.
    let state = unsafe { &*(*argument as *const PreloadThreadState) };
    if recording::current().is_some() {
        state.begin();
    }
    *argument = state.argument.load(Relaxed);
    state.routine.load(Relaxed)
}

/// A JVM starts its first thread after it has read its options, and before it compiles anything. So
/// it needs no option, and sees none.
fn notice_jvm(sampler: &Sampler, thread_routine: usize) {
    static LAST_ROUTINE: AtomicUsize = AtomicUsize::new(0);
    if LAST_ROUTINE.swap(thread_routine, Relaxed) == thread_routine {
        return;
    }
    let errno = crate::errno();
    if let Some(warning) = attach(thread_routine as u64, AttachTime::Early).warning() {
        sampler.note(warning.as_bytes(), None);
    }
    crate::set_errno(errno);
}

/// `create` makes a thread from a routine and its argument, and returns 0 on success.
fn create_through_trampoline(
    routine: usize,
    argument: usize,
    create: impl FnOnce(usize, usize) -> c_int,
) -> c_int {
    process::start_early();
    let Some(recording) = recording::sampled() else {
        return create(routine, argument);
    };
    notice_jvm(&recording.sampler, routine);
    let Some(state) = PreloadThreadState::take() else {
        recording.sampler.count_untimed(Errno(libc::EAGAIN));
        return create(routine, argument);
    };
    state.routine.store(routine, Relaxed);
    state.argument.store(argument, Relaxed);
    let pretends =
        PreloadThreadState::current().is_some_and(|parent| parent.pretends_to_block.load(Relaxed));
    state.pretends_to_block.store(pretends, Relaxed);
    let result = create(start_thread as *const () as usize, ptr::from_ref(state) as usize);
    if result != 0 {
        state.free();
    }
    result
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pthread_create(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: usize,
    argument: usize,
) -> c_int {
    // SAFETY: the arguments are the host's, or lead to them.
    create_through_trampoline(routine, argument, |routine, argument| unsafe {
        real::pthread_create(thread, attributes, routine, argument)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn thrd_create(
    thread: *mut pthread_t,
    routine: usize,
    argument: usize,
) -> c_int {
    // SAFETY: the arguments are the host's, or lead to them.
    create_through_trampoline(routine, argument, |routine, argument| unsafe {
        real::thrd_create(thread, routine, argument)
    })
}
