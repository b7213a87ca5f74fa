//! The functions that ours stand in front of.

use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use libc::{
    FILE, pid_t, pthread_attr_t, pthread_t, sighandler_t, siginfo_t, sigset_t, stack_t, timespec,
};

use crate::environment::List;

pub type Visitor = unsafe extern "C" fn(*mut libc::dl_phdr_info, usize, *mut c_void) -> c_int;

fn find(cell: &AtomicUsize, name: &CStr) -> usize {
    if cell.load(Relaxed) == 0 {
        cell.store(look_up(name), Relaxed);
    }
    cell.load(Relaxed)
}

/// Apart from [`find`], so that `checks/handler-safety` can tell this use of the loader from others.
#[inline(never)]
fn look_up(name: &CStr) -> usize {
    // SAFETY: the name is terminated.
    let next = address(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) });
    successor(name, next).unwrap_or(next)
}

/// A failure leaves no message for the host's `dlerror`.
fn address(found: *mut c_void) -> usize {
    if found.is_null() {
        // SAFETY: it has no preconditions.
        unsafe { libc::dlerror() };
    }
    found as usize
}

/// Before glibc 2.36, `dlsym` finds a function's oldest version. Of ours only `posix_spawn` and
/// `posix_spawnp` have one that differs, on x86_64: it gives a file that is no program to the shell.
/// What another library has put in front of glibc's stays.
fn successor(name: &CStr, found: usize) -> Option<usize> {
    let of_version = |version: &CStr| {
        // SAFETY: both strings are terminated.
        address(unsafe { libc::dlvsym(libc::RTLD_NEXT, name.as_ptr(), version.as_ptr()) })
    };
    let has_two = cfg!(target_arch = "x86_64") && name.to_bytes().starts_with(b"posix_spawn");
    (has_two && found == oldest_version(name)).then(|| of_version(c"GLIBC_2.15"))
}

macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        struct Addresses { $($name: AtomicUsize,)* }
        static ADDRESSES: Addresses = Addresses { $($name: AtomicUsize::new(0),)* };

        /// `dlsym` is not safe in the places from which these can be called.
        pub fn find_all() {
            $(functions!(@find $name);)*
        }

        $(pub unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            // SAFETY: that is the function's type. A program that calls ours has libc's too.
            unsafe { core::mem::transmute::<usize, Function>(functions!(@find $name))($($argument),*) }
        })*
    };
    (@find $name:ident) => {
        find(&ADDRESSES.$name, const {
            match CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                Ok(name) => name,
                Err(_) => panic!(),
            }
        })
    };
}

functions! {
    fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
    fn signal(number: c_int, handler: sighandler_t) -> sighandler_t;
    fn sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t;
    fn sigset(number: c_int, handler: sighandler_t) -> sighandler_t;
    fn sigignore(number: c_int) -> c_int;
    fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int;
    fn pthread_sigmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int;
    fn sigtimedwait(set: *const sigset_t, info: *mut siginfo_t, timeout: *const timespec) -> c_int;
    fn signalfd(descriptor: c_int, set: *const sigset_t, flags: c_int) -> c_int;
    fn pthread_create(thread: *mut pthread_t, attributes: *const pthread_attr_t, routine: usize, argument: usize) -> c_int;
    fn thrd_create(thread: *mut pthread_t, routine: usize, argument: usize) -> c_int;
    fn execve(path: *const c_char, arguments: List, environment: List) -> c_int;
    fn execvpe(file: *const c_char, arguments: List, environment: List) -> c_int;
    fn fexecve(descriptor: c_int, arguments: List, environment: List) -> c_int;
    fn posix_spawn(pid: *mut pid_t, path: *const c_char, actions: *const c_void, attributes: *const c_void, arguments: List, environment: List) -> c_int;
    fn posix_spawnp(pid: *mut pid_t, file: *const c_char, actions: *const c_void, attributes: *const c_void, arguments: List, environment: List) -> c_int;
    fn system(command: *const c_char) -> c_int;
    fn popen(command: *const c_char, mode: *const c_char) -> *mut FILE;
    fn dl_iterate_phdr(visitor: Visitor, data: *mut c_void) -> c_int;
    fn dlclose(library: *mut c_void) -> c_int;
    fn prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int;
    fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long;
}

/// It goes by its return address, so it must be jumped to. A library that stands in front of `dlsym`
/// may call `dlopen` from there, and so gets glibc's own while we ask.
pub fn dlopen_address() -> usize {
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    if ADDRESS.load(Relaxed) == 0 {
        ADDRESS.store(oldest_version(c"dlopen"), Relaxed);
        ADDRESS.store(look_up(c"dlopen"), Relaxed);
    }
    ADDRESS.load(Relaxed)
}

#[inline(never)]
fn oldest_version(name: &CStr) -> usize {
    let version = if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };
    // SAFETY: both strings are terminated.
    address(unsafe { libc::dlvsym(libc::RTLD_NEXT, name.as_ptr(), version.as_ptr()) })
}

pub type Hook = unsafe extern "C" fn(function: u64, site: u64);

/// 0 until [`find_hooks`].
pub static NEXT_ENTER: AtomicUsize = AtomicUsize::new(0);
pub static NEXT_EXIT: AtomicUsize = AtomicUsize::new(0);

pub extern "C" fn no_hook(_function: u64, _site: u64) {}

/// `dlsym` may call an allocator that has hooks, so those are empty until it returns.
#[inline(never)]
pub fn find_hooks() {
    let next = |name: &CStr| {
        // SAFETY: the name is terminated. glibc has both, so this leaves no error.
        unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) as usize }
    };
    let cells = [&NEXT_ENTER, &NEXT_EXIT];
    cells.iter().for_each(|cell| cell.store(no_hook as Hook as usize, Relaxed));
    let found = [c"__cyg_profile_func_enter", c"__cyg_profile_func_exit"].map(next);
    cells.iter().zip(found).for_each(|(cell, address)| cell.store(address, Relaxed));
}
