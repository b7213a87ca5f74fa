//! Stands in for the calls that a program could not make, or not safely, with our threads in it.
//!
//! The variable passes to programs whose authors never met us, such as `unshare`, `setpriv` and `sshd`.
//! So their imports of those few functions are redirected here, and each call is passed on.

#[cfg(target_pointer_width = "64")]
mod exec;
mod need;
mod pause;

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_long};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use libc::{
    EINVAL, EUSERS, SYS_capset, SYS_exit_group, SYS_futex, SYS_prctl, SYS_setgroups, SYS_setns,
    SYS_setuid, SYS_unshare,
};
use stackbeat_engine::without_cancellation;
use stackbeat_sampler::sys;

use super::{keeper, owner};
use crate::imports::LoadedLibrary;
use crate::own_thread;
use need::{CLOSE_RANGE, Need};
use pause::Pause;

/// Each of the functions takes up to seven whole numbers or pointers, and ignores any further ones.
type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> isize;

/// For the function whose first argument says which system call it makes.
const ANY_CALL: c_long = -1;

macro_rules! functions {
    ($($index:literal $name:literal $number:ident,)*) => {
        /// For each function, a system call that needs the same of us.
        const NUMBERS: &[c_long] = &[$($number),*];
        const FUNCTIONS: &[(&CStr, Function)] = &[$(($name, stand_in::<$index>)),*];
    };
}

functions! {
    0 c"_exit" SYS_exit_group,
    1 c"_Exit" SYS_exit_group,
    2 c"unshare" SYS_unshare,
    3 c"setns" SYS_setns,
    4 c"setuid" SYS_setuid,
    5 c"seteuid" SYS_setuid,
    6 c"setreuid" SYS_setuid,
    7 c"setresuid" SYS_setuid,
    8 c"setgid" SYS_setuid,
    9 c"setegid" SYS_setuid,
    10 c"setregid" SYS_setuid,
    11 c"setresgid" SYS_setuid,
    12 c"setgroups" SYS_setuid,
    13 c"initgroups" SYS_setgroups,
    14 c"capset" SYS_capset,
    15 c"close_range" CLOSE_RANGE,
    16 c"prctl" SYS_prctl,
    17 c"syscall" ANY_CALL,
    18 c"quick_exit" SYS_exit_group,
}

/// Each is set before its import is redirected.
static REAL: [AtomicUsize; NUMBERS.len()] = [const { AtomicUsize::new(0) }; NUMBERS.len()];

thread_local! {
    /// The real function may be a library's own, which comes here again through `syscall`.
    static HAS_MADE_WAY: Cell<bool> = const { Cell::new(false) };
}

/// It takes the loader's lock.
pub fn redirect() {
    let plain =
        FUNCTIONS.iter().zip(&REAL).map(|(&(name, ours), real)| (name, real, ours as usize));
    #[cfg(target_pointer_width = "64")]
    let plain = plain.chain(exec::functions());
    let mut all = Vec::from_iter(plain);
    all.iter()
        .for_each(|(name, real, _)| real.store(stackbeat_launch::symbol(name) as usize, SeqCst));
    let mut is_program = true;
    LoadedLibrary::each(|library| {
        // A program that is not position-independent lends a function the address of its own stub,
        // which leads through the very import that would be redirected.
        if std::mem::take(&mut is_program) {
            all.retain(|(_, real, _)| real.load(SeqCst) != 0 && !library.holds(real.load(SeqCst)));
        }
        library.redirect_named(|name| all.iter().find(|it| it.0 == name).map(|it| it.2));
    });
}

/// Whether the calling thread is the host's, in the process that has ours.
fn is_hosts_call() -> bool {
    owner::is_this_process() && !own_thread::has_small_stack()
}

unsafe extern "C" fn stand_in<const INDEX: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    g: usize,
) -> isize {
    // SAFETY: the address is that of the function which the host has called, with these arguments.
    unsafe {
        let real = std::mem::transmute::<usize, Function>(REAL[INDEX].load(SeqCst));
        let need = match NUMBERS[INDEX] {
            // Many a lock waits through this function, so it must cost next to nothing.
            ANY_CALL if a as c_long == SYS_futex => return real(a, b, c, d, e, f, g),
            ANY_CALL => Need::of(a as c_long, [b, c, d]),
            libc::SYS_setuid => Some(Need::EqualRights),
            libc::SYS_setgroups => Some(Need::EqualRightsAfterLookup),
            number => Need::of(number, [a, b, c]),
        };
        match need {
            Some(need) => make_way(need, real, [a, b, c, d, e, f, g]),
            None => real(a, b, c, d, e, f, g),
        }
    }
}

/// None of these calls is a cancellation point, though joining a thread is.
fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    without_cancellation(|| catch_unwind(AssertUnwindSafe(work)).ok())
}

/// # Safety
/// The host must have called `real` with these arguments.
#[inline(never)]
unsafe fn make_way(need: Need, real: Function, [a, b, c, d, e, f, g]: [usize; 7]) -> isize {
    let errno = sys::errno_location();
    // SAFETY: the caller vouches for the call, and errno is this thread's own.
    let (errno_before, call) = unsafe { (*errno, || (real(a, b, c, d, e, f, g), *errno)) };
    // SAFETY: as above.
    let set_errno = |value: c_int| unsafe { *errno = value };
    if !is_hosts_call() || HAS_MADE_WAY.get() {
        return call().0;
    }
    // A signal handler may change user, and with threads glibc takes a lock for that.
    let mask = matches!(need, Need::EqualRights).then(own_thread::block_hosts_signals);
    let is_main_thread = sys::thread_id().0 == sys::process_id();
    let needs_pause = match need {
        // What another thread does to itself is not done to the process.
        Need::Following => is_main_thread,
        Need::Namespace if is_main_thread => true,
        Need::Namespace => match call() {
            (result, EINVAL | EUSERS) if result as c_int == -1 => true,
            (result, _) => return result,
        },
        Need::EqualRights | Need::EqualRightsAfterLookup => {
            guarded(pause::rights_may_differ).unwrap_or(false)
        }
        Need::Leaving | Need::Exec | Need::ThreadEnd | Need::ProcessEnd => {
            guarded(|| match need {
                Need::Leaving => pause::leave(),
                Need::Exec => keeper::finish(),
                Need::ThreadEnd => pause::before_thread_ends(),
                _ => keeper::finish_for_exit(),
            });
            false
        }
    };
    HAS_MADE_WAY.set(needs_pause);
    let pause = needs_pause.then(|| guarded(Pause::begin)?).flatten();
    set_errno(errno_before);
    let (result, errno_after) = call();
    pause.map(|pause| guarded(|| pause.end()));
    HAS_MADE_WAY.set(false);
    mask.map(|mask| mask.apply(libc::SIG_SETMASK));
    set_errno(errno_after);
    result
}
