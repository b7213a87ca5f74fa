//! The functions that ours stand in front of.

use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::{
    FILE, pid_t, pthread_attr_t, pthread_t, sighandler_t, siginfo_t, sigset_t, stack_t, timespec,
};

use crate::environment::List;

fn find(cell: &AtomicUsize, name: &CStr) -> usize {
    if cell.load(Relaxed) == 0 {
        // SAFETY: the name is terminated. A failure leaves no message for the host's `dlerror`.
        unsafe {
            cell.store(libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) as usize, Relaxed);
            if cell.load(Relaxed) == 0 {
                libc::dlerror();
            }
        }
    }
    cell.load(Relaxed)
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
    fn prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int;
    fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long;
}
