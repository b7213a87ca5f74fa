//! Makes way for the calls that a program could not make with our threads in it.
//!
//! The variable passes to programs whose authors never met us, such as `unshare`, `setpriv` and `sshd`.
//! So their imports of those few functions are redirected here, and each call is passed on.

use std::ffi::{CStr, c_int, c_long};
use std::panic::catch_unwind;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use rustix::thread::{Pid, capabilities, capabilities_secure_bits};
use stackbeat_engine::disk::complain;
use stackbeat_engine::{PerProcess, headroom};
use stackbeat_launch::seccomp;
use stackbeat_sampler::sys;

use super::{keeper, standby, variable};
use crate::imports::LoadedLibrary;
use crate::own_thread;
use crate::shared_profiler::SharedProfiler;

/// Each of the functions takes up to seven whole numbers or pointers, and ignores any further ones.
type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> isize;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It skips the exit handlers, and is how most forked workers end.
    Exit,
    /// The kernel refuses some namespaces to a process with threads.
    Namespace,
    /// glibc has every thread make the call, and aborts if they differ in their right to it.
    Identity,
    /// Our threads must not keep what the program gives up.
    Capabilities,
    /// It can install a filter that kills for our system calls.
    Prctl,
    /// It can do any of those.
    SystemCall,
}

macro_rules! functions {
    ($($index:literal $name:literal $kind:ident,)*) => {
        const KINDS: &[Kind] = &[$(Kind::$kind),*];
        const FUNCTIONS: &[(&CStr, Function)] = &[$(($name, stand_in::<$index>)),*];
    };
}

functions! {
    0 c"_exit" Exit,
    1 c"_Exit" Exit,
    2 c"unshare" Namespace,
    3 c"setns" Namespace,
    4 c"setuid" Identity,
    5 c"seteuid" Identity,
    6 c"setreuid" Identity,
    7 c"setresuid" Identity,
    8 c"setgid" Identity,
    9 c"setegid" Identity,
    10 c"setregid" Identity,
    11 c"setresgid" Identity,
    12 c"setgroups" Identity,
    13 c"initgroups" Identity,
    14 c"capset" Capabilities,
    15 c"prctl" Prctl,
    16 c"syscall" SystemCall,
}

/// Each is set before its import is redirected.
static REAL: [AtomicUsize; KINDS.len()] = [const { AtomicUsize::new(0) }; KINDS.len()];
/// The process that has our threads. The child of a `vfork` shares its memory, and must leave that alone.
static OWNER: AtomicU32 = AtomicU32::new(0);
/// Children inherit a filter, and this with it.
static IS_CONFINED: AtomicBool = AtomicBool::new(false);

/// It takes the loader's lock.
pub fn redirect() {
    OWNER.store(sys::process_id(), SeqCst);
    for (real, (name, _)) in REAL.iter().zip(FUNCTIONS) {
        real.store(stackbeat_launch::symbol(name) as usize, SeqCst);
    }
    let mut is_program = true;
    LoadedLibrary::each(|library| {
        // A program that is not position-independent lends a function the address of its own stub,
        // which leads through the very import that would be redirected.
        if std::mem::take(&mut is_program) {
            REAL.iter()
                .filter(|it| library.holds(it.load(SeqCst)))
                .for_each(|it| it.store(0, SeqCst));
        }
        library.redirect_named(|name| {
            let index = FUNCTIONS.iter().position(|(known, _)| *known == name)?;
            (REAL[index].load(SeqCst) != 0).then_some(FUNCTIONS[index].1 as usize)
        });
    });
}

/// Returns whether the child may be profiled.
pub fn begin_in_child() -> bool {
    OWNER.store(sys::process_id(), SeqCst);
    !IS_CONFINED.load(SeqCst)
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
        match KINDS[INDEX] {
            // Many a lock waits through this function, so it must cost nothing and add no frame.
            Kind::SystemCall if kind_of_system_call(a).is_none() => real(a, b, c, d, e, f, g),
            kind => make_way(kind, real, [a, b, c, d, e, f, g]),
        }
    }
}

#[inline]
fn kind_of_system_call(number: usize) -> Option<Kind> {
    match number as c_long {
        libc::SYS_exit_group => Some(Kind::Exit),
        libc::SYS_unshare | libc::SYS_setns => Some(Kind::Namespace),
        libc::SYS_capset => Some(Kind::Capabilities),
        libc::SYS_prctl | libc::SYS_seccomp => Some(Kind::Prctl),
        _ => None,
    }
}

/// # Safety
/// The host must have called `real`, which is of that kind, with these arguments.
#[inline(never)]
unsafe fn make_way(kind: Kind, real: Function, arguments: [usize; 7]) -> isize {
    let [a, b, c, d, e, f, g] = arguments;
    // SAFETY: the caller vouches for the call and its pointers, and errno is this thread's own.
    unsafe {
        let errno = sys::errno_location();
        let (call, errno_before) = (|| real(a, b, c, d, e, f, g), *errno);
        if OWNER.load(SeqCst) != sys::process_id() || own_thread::has_small_stack() {
            return call();
        }
        let (kind, number, rest) = match kind {
            Kind::SystemCall => (kind_of_system_call(a).unwrap_or(kind), a as c_long, [b, c, d]),
            _ => (kind, libc::SYS_prctl, [a, b, c]),
        };
        let needs_one_thread = match kind {
            Kind::Namespace => match call() {
                result
                    if result as c_int == -1 && [libc::EINVAL, libc::EUSERS].contains(&*errno) =>
                {
                    true
                }
                result => return result,
            },
            Kind::Identity => catch_unwind(rights_may_differ).unwrap_or(false),
            Kind::Capabilities => true,
            Kind::Exit => {
                keeper::finish();
                false
            }
            Kind::Prctl | Kind::SystemCall => {
                if seccomp::can_kill(number, rest) {
                    let _ = catch_unwind(leave);
                }
                false
            }
        };
        let pause = needs_one_thread.then(|| catch_unwind(Pause::begin).ok()).flatten().flatten();
        *errno = errno_before;
        let (result, errno_after) = (call(), *errno);
        let _ = pause.map(|pause| catch_unwind(|| pause.end()));
        *errno = errno_after;
        result
    }
}

/// Whether our threads could get another answer than the calling one, now or at its next call.
fn rights_may_differ() -> bool {
    let ours = [own_thread::standby_tid(), SharedProfiler::logger_tid()].into_iter().flatten();
    let mut rights = ours.map(|tid| capabilities(Pid::from_raw(tid.0 as _)));
    rights.any(|rights| rights != capabilities(None))
        || capabilities_secure_bits().is_ok_and(|bits| !bits.is_empty())
}

/// A time in which we have no thread. The new ones have the rights of the thread that ends it.
struct Pause {
    standby_defaults: Option<Vec<u8>>,
    has_logger: bool,
    _only_one: std::sync::MutexGuard<'static, ()>,
}

impl Pause {
    fn begin() -> Option<Self> {
        static ONLY_ONE: PerProcess<()> = PerProcess::new();
        let _only_one = headroom::has_a_little().then(|| ONLY_ONE.lock())?;
        let standby_defaults = standby::end();
        let has_logger = SharedProfiler::get().is_ok_and(|it| it.session().pause_logger());
        Some(Self { standby_defaults, has_logger, _only_one })
    }

    /// No thread can be started once the process has asked for a new pid namespace.
    fn end(self) {
        let profiler = SharedProfiler::get().ok().filter(|_| self.has_logger);
        if let Some(Err(cause)) = profiler.map(|it| it.session().resume_logger()) {
            end_profile(&format!("sampling stopped: {cause}"));
        }
        self.standby_defaults.map(|defaults| standby::begin(&defaults));
    }
}

fn end_profile(reason: &str) {
    if SharedProfiler::with(|profiler| profiler.note(reason)).is_ok() {
        SharedProfiler::stop().unwrap_or_else(|error| complain(&error.to_string()));
    }
}

/// Leaves the process and its descendants for good.
fn leave() {
    if !IS_CONFINED.swap(true, SeqCst) && headroom::has_for_bookkeeping() {
        standby::end();
        if keeper::is_open() {
            end_profile(
                "sampling stopped, as the program installed a seccomp filter that can kill",
            );
        }
        variable::clear();
    }
}
