//! Times the threads of an Android app from their first instruction.
//!
//! ART tells a release app nothing of new threads, and a process's CPU timer would wake the main
//! thread on most phones. But every release starts its threads through its import of
//! `pthread_create`. So that import is redirected, and those of the other libraries, and each new
//! thread makes and deletes its own timer. This needs none of ART's structures or locks.
//!
//! Crash reporters start threads from signal handlers, so neither the creator nor the new thread
//! allocates or waits here. Like our handlers, the redirection outlasts a stop, and then passes
//! each call straight on.

pub(super) mod claims;
mod shortfall;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use libc::{pthread_attr_t, pthread_t};
use stackbeat_engine::{NoThreadKey, ThreadExitHook, stay_loaded};
use stackbeat_launch as launch;
use stackbeat_sampler::{InFlight, Sampler, Settings, Start, sys, threads};

use crate::imports::LoadedLibrary;
pub use crate::imports::Refusal;
use claims::TidClaim;

type Create = unsafe extern "C" fn(*mut pthread_t, *const pthread_attr_t, usize, usize) -> c_int;

/// These are set before any import is redirected.
static REAL_CREATE: AtomicUsize = AtomicUsize::new(0);
static REAL_DLSYM: AtomicUsize = AtomicUsize::new(0);
static EXIT_HOOK: ThreadExitHook = ThreadExitHook::new(on_thread_exit);

static IS_WANTED: AtomicBool = AtomicBool::new(false);

/// What a thread is to run, from its creation until it does.
struct PendingStart {
    /// 0 if the cell is free.
    routine: AtomicUsize,
    argument: AtomicUsize,
}

/// A thread that finds no cell is left to the detector.
static PENDING: [PendingStart; 1024] =
    [const { PendingStart { routine: AtomicUsize::new(0), argument: AtomicUsize::new(0) } }; 1024];

/// Whether the address lies in ART's library.
pub fn is_in_art(address: usize) -> bool {
    let mut is_art = false;
    LoadedLibrary::each(|library| is_art |= library.holds(address) && library.is_art());
    is_art
}

/// Makes the running profiler time each thread from its start, and fails if that does not hold for
/// the threads of the runtime whose library has the address `runtime`.
///
/// It takes the loader's lock, so call it with no lock of ours held.
pub fn follow(runtime: usize) -> Result<(), Refusal> {
    IS_WANTED.store(true, Relaxed);
    if cpu_sampler().is_none() {
        return Ok(());
    }
    stay_loaded();
    shortfall::reset();
    // Only the first answer is kept. A later one could be another library's hook, which calls ours.
    for (real, name) in [(&REAL_CREATE, c"pthread_create"), (&REAL_DLSYM, c"dlsym")] {
        let _ = real.compare_exchange(0, launch::symbol(name) as usize, Release, Relaxed);
    }
    EXIT_HOOK.prepare().map_err(|NoThreadKey| Refusal::NoThreadKey)?;
    let mut outcome = Err(Refusal::NoImport);
    LoadedLibrary::each(|library| {
        let redirected = redirect_creation(library);
        if library.holds(runtime) {
            outcome = redirected;
            // Without this, only the libraries that are loaded by now have their threads followed.
            let _ = library.redirect(REAL_DLSYM.load(Relaxed), dlsym as *const () as usize);
        }
    });
    outcome
}

/// Leaves new threads to the detector, and redirects no more imports.
pub fn leave_alone() {
    IS_WANTED.store(false, Relaxed);
}

fn cpu_sampler() -> Option<InFlight> {
    IS_WANTED.load(Relaxed).then(Sampler::enter)?.filter(|it| it.settings().has(Settings::CPU))
}

fn redirect_creation(library: &LoadedLibrary) -> Result<(), Refusal> {
    let ours = create_thread as Create as usize;
    // Our own threads are not to be sampled.
    if library.holds(ours) { Ok(()) } else { library.redirect(REAL_CREATE.load(Relaxed), ours) }
}

launch::trampoline!(dlsym => before_dlsym);

/// ART looks for `JNI_OnLoad` in each library that it has loaded. That thread is about to take the
/// loader's lock anyway. The logger must never take it: a constructor may be waiting for the logger.
extern "C" fn before_dlsym(&mut [_, name]: &mut [usize; 2]) -> usize {
    // SAFETY: `dlsym` is given a terminated name.
    let is_load = name != 0 && unsafe { CStr::from_ptr(name as *const c_char) } == c"JNI_OnLoad";
    if is_load && cpu_sampler().is_some() {
        LoadedLibrary::each(|library| _ = redirect_creation(library));
    }
    REAL_DLSYM.load(Acquire)
}

/// # Safety
/// As for `pthread_create`.
unsafe extern "C" fn create_thread(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: usize,
    argument: usize,
) -> c_int {
    let create = |routine, argument| {
        // SAFETY: the address is that of `pthread_create`. The arguments are the caller's, or lead
        // the new thread to them.
        unsafe {
            let real = std::mem::transmute::<usize, Create>(REAL_CREATE.load(Acquire));
            real(thread, attributes, routine, argument)
        }
    };
    let take = |cell: &PendingStart| {
        cell.routine.load(Relaxed) == 0
            && cell.routine.compare_exchange(0, routine, Acquire, Relaxed).is_ok()
    };
    let is_followed = routine != 0 && cpu_sampler().is_some();
    let Some(index) = is_followed.then(|| PENDING.iter().position(take)).flatten() else {
        return create(routine, argument);
    };
    let cell = &PENDING[index];
    cell.argument.store(argument, Relaxed);
    let error = create(start_thread as *const () as usize, index);
    if error != 0 {
        cell.routine.store(0, Release);
    }
    error
}

launch::trampoline!(start_thread => before_routine);

/// Puts the host's argument in the place of the cell's index, and returns the host's routine.
extern "C" fn before_routine([argument, _]: &mut [usize; 2]) -> usize {
    let cell = &PENDING[*argument % PENDING.len()];
    *argument = cell.argument.load(Relaxed);
    let routine = cell.routine.swap(0, Release);
    time_this_thread();
    routine
}

/// Whatever this leaves undone, the detector does when it meets the thread.
fn time_this_thread() {
    let Some(sampler) = cpu_sampler() else { return };
    let tid = sys::thread_id();
    if let Some(claim) = TidClaim::for_new_thread(tid)
        && threads::with_tid(tid).next().is_none()
        && let Ok(index) = sampler.add_thread(tid)
    {
        let errno = sampler.start_cpu_timer(index, Start::Newborn).err().map_or(0, |errno| errno.0);
        match EXIT_HOOK.arm(errno as usize + 1) {
            Ok(()) => claim.keep_entry(tid),
            Err(NoThreadKey) => sampler.remove_thread(index),
        }
    }
}

/// The value is one more than the error with which the thread's timer was refused, if it was.
/// That is counted only now, since the detector tries again for each thread that it meets.
extern "C" fn on_thread_exit(value: *mut c_void) {
    let tid = sys::thread_id();
    let Some(sampler) = Sampler::enter() else { return };
    let Some(_claim) = TidClaim::for_ending_thread(tid) else { return };
    threads::with_tid(tid).for_each(|index| sampler.remove_thread(index));
    match value as usize - 1 {
        0 if sampler.settings().has(Settings::PRECISE) && !sampler.imprecise.load(Relaxed) => {}
        0 => shortfall::add_ending_thread(&sampler),
        errno => sampler.count_untimed(sys::Errno(errno as c_int)),
    }
}
