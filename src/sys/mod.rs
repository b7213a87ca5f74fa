//! The system calls that the sampler makes.

pub mod action;
pub mod clock;
pub mod fork;
mod mapping;
pub mod own_ranges;
pub(crate) mod perf_event;
pub mod signal_set;
pub mod switches;
pub mod text;
pub(crate) mod thread_name;
pub mod timer;
pub mod widths;

use core::ffi::{CStr, c_int, c_long};
use core::sync::atomic::AtomicU32;

use crate::arch;
pub use crate::arch::is_readable;
use crate::units::{Nanos, Tid};
pub use action::LibcAction;
pub use mapping::{
    Succession, locks_new_mappings, map, map_stack, map_successor, unmap, unmap_stack,
};
pub(crate) use mapping::{avoid_huge_pages, map_once};
use widths::FileStatus;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// Why the kernel refused a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub c_int);

/// # Safety
/// The arguments must be right for the call.
#[inline]
pub unsafe fn call<const N: usize>(number: c_long, given: [usize; N]) -> Result<usize, Errno> {
    let mut arguments = [0; 6];
    arguments.iter_mut().zip(given).for_each(|(argument, value)| *argument = value);
    // SAFETY: the caller answers for the arguments.
    match unsafe { arch::syscall(number, arguments) } {
        error @ -4095..0 => Err(Errno(-error as c_int)),
        value => Ok(value as usize),
    }
}

/// For calls that take only numbers and change no memory.
fn call_plain<const N: usize>(number: c_long, arguments: [usize; N]) -> Result<usize, Errno> {
    // SAFETY: each use in this module passes no pointer.
    unsafe { call(number, arguments) }
}

/// Where this thread's errno is. Both libcs keep it at a fixed place, so a handler may ask.
#[inline]
pub fn errno_location() -> *mut c_int {
    #[cfg(target_os = "android")]
    use libc::__errno as location;
    #[cfg(not(target_os = "android"))]
    use libc::__errno_location as location;
    // SAFETY: it has no preconditions.
    unsafe { location() }
}

pub fn process_id() -> u32 {
    call_plain(libc::SYS_getpid, []).unwrap_or(0) as u32
}

pub fn thread_id() -> Tid {
    Tid(call_plain(libc::SYS_gettid, []).unwrap_or(0) as u32)
}

/// Sends a signal to a thread of this process. Signal 0 only asks whether it exists.
pub fn signal_thread(tid: Tid, signal: c_int) -> Result<(), Errno> {
    signal_thread_of(process_id(), tid, signal)
}

pub fn signal_thread_of(pid: u32, tid: Tid, signal: c_int) -> Result<(), Errno> {
    call_plain(libc::SYS_tgkill, [pid as usize, tid.0 as usize, signal as usize]).map(drop)
}

/// Sends a signal to a process. Signal 0 only asks whether it exists.
pub fn signal_process(pid: u32, signal: c_int) -> Result<(), Errno> {
    call_plain(libc::SYS_kill, [pid as usize, signal as usize]).map(drop)
}

/// Raises `signal` on this thread again, with the details that it came with.
pub fn raise_again(signal: c_int, info: &libc::siginfo_t) {
    let (pid, tid) = (process_id() as usize, thread_id());
    let arguments = [pid, tid.0 as usize, signal as usize, core::ptr::from_ref(info) as usize];
    // SAFETY: the kernel only reads `info`.
    if unsafe { call(libc::SYS_rt_tgsigqueueinfo, arguments) }.is_err() {
        let _ = signal_thread(tid, signal);
    }
}

/// The same, for whichever thread will take it. The kernel asks the `first` one first, and keeps all
/// details only if that is the caller.
pub fn raise_again_in_process(first: Tid, signal: c_int, info: &libc::siginfo_t) {
    let arguments = [first.0 as usize, signal as usize, core::ptr::from_ref(info) as usize];
    // SAFETY: the kernel only reads `info`.
    if unsafe { call(libc::SYS_rt_sigqueueinfo, arguments) }.is_err() {
        let _ = signal_process(process_id(), signal);
    }
}

pub fn thread_name() -> [u8; 16] {
    let mut name = [0; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    let _ = unsafe { call(libc::SYS_prctl, [libc::PR_GET_NAME as usize, &raw mut name as usize]) };
    name
}

/// Whether the calling thread is under a seccomp filter, or the kernel will not say.
pub fn may_have_seccomp_filter() -> bool {
    call_plain(libc::SYS_prctl, [libc::PR_GET_SECCOMP as usize]) != Ok(0)
}

/// What the kernel has counted for the calling thread.
pub(crate) fn thread_usage() -> libc::rusage {
    const RUSAGE_THREAD: usize = 1;
    // SAFETY: the structure holds only numbers, and the kernel writes nothing else.
    unsafe {
        let mut usage: libc::rusage = core::mem::zeroed();
        let _ = call(libc::SYS_getrusage, [RUSAGE_THREAD, &raw mut usage as usize]);
        usage
    }
}

pub fn timespec(Nanos(nanos): Nanos) -> libc::timespec {
    libc::timespec {
        tv_sec: (nanos / NANOS_PER_SECOND).min(libc::time_t::MAX as u64) as libc::time_t,
        tv_nsec: (nanos % NANOS_PER_SECOND) as c_long,
    }
}

pub fn nanos(time: libc::timespec) -> Nanos {
    Nanos::from_secs(time.tv_sec as u64) + Nanos(time.tv_nsec as u64)
}

pub fn read_clock(clock: libc::clockid_t) -> Result<Nanos, Errno> {
    let mut time = timespec(Nanos::ZERO);
    // SAFETY: the kernel writes one timespec.
    unsafe { call(libc::SYS_clock_gettime, [clock as usize, &raw mut time as usize]) }?;
    Ok(nanos(time))
}

pub fn sleep(nanos: Nanos) {
    let time = timespec(nanos);
    // SAFETY: the kernel only reads `time`.
    let _ = unsafe { call(libc::SYS_nanosleep, [&raw const time as usize, 0]) };
}

/// Sleeps while `word` is `expected`, for at most `timeout_ns`. Works across processes.
pub fn futex_wait(word: &AtomicU32, expected: u32, timeout_ns: Nanos) {
    let timeout = timespec(timeout_ns);
    let (word, operation) = (word.as_ptr() as usize, libc::FUTEX_WAIT as usize);
    // SAFETY: the kernel only reads the word and the timeout.
    let _ = unsafe {
        call(libc::SYS_futex, [word, operation, expected as usize, &raw const timeout as usize])
    };
}

pub fn futex_wake(word: &AtomicU32) {
    let arguments = [word.as_ptr() as usize, libc::FUTEX_WAKE as usize, i32::MAX as usize];
    // SAFETY: the kernel uses the address only as a key.
    let _ = unsafe { call(libc::SYS_futex, arguments) };
}

/// Has the kernel compare four bytes at any address, so that no fault can come of it even if another
/// thread unmaps them. `None` if the kernel will not, as for an address that is no multiple of 4.
pub(crate) fn memory_equals(address: usize, expected: u32) -> Option<bool> {
    let operation = (libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: with counts of 0 it wakes and moves no waiter, and only reads the word.
    match unsafe { call(libc::SYS_futex, [address, operation, 0, 0, address, expected as usize]) } {
        Ok(_) => Some(true),
        Err(Errno(libc::EAGAIN | libc::EFAULT)) => Some(false),
        Err(_) => None,
    }
}

/// This thread's alternate signal stack.
pub fn alternate_stack() -> Result<libc::stack_t, Errno> {
    let mut stack = NO_ALTERNATE_STACK;
    // SAFETY: the kernel writes one structure.
    unsafe { call(libc::SYS_sigaltstack, [0, &raw mut stack as usize]) }.map(|_| stack)
}

/// # Safety
/// The stack must stay mapped, and otherwise unused, while it is set.
pub unsafe fn set_alternate_stack(stack: &libc::stack_t) -> Result<(), Errno> {
    // SAFETY: the kernel reads one structure, and the caller vouches for the stack.
    unsafe { call(libc::SYS_sigaltstack, [core::ptr::from_ref(stack) as usize, 0]) }.map(drop)
}

/// The kernel refuses while the thread runs on that stack.
pub fn disable_alternate_stack() -> Result<(), Errno> {
    // SAFETY: no stack is set.
    unsafe { set_alternate_stack(&NO_ALTERNATE_STACK) }
}

pub const NO_ALTERNATE_STACK: libc::stack_t =
    libc::stack_t { ss_sp: core::ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

/// Returns the length of the link's target, which is now in `target`.
pub fn read_link(directory: c_int, path: &CStr, target: &mut [u8]) -> Result<usize, Errno> {
    let (path, buffer) = (path.as_ptr() as usize, target.as_mut_ptr() as usize);
    // SAFETY: the kernel reads a terminated string, and writes within `target`.
    unsafe { call(libc::SYS_readlinkat, [directory as usize, path, buffer, target.len()]) }
}

/// The status of the file at `path`, or of `directory` itself if the path is empty.
pub fn status(directory: c_int, path: &CStr) -> Result<FileStatus, Errno> {
    // SAFETY: the structure holds only numbers. The kernel reads a terminated string and fills it.
    unsafe {
        let mut status: FileStatus = core::mem::zeroed();
        let (path, flags) = (path.as_ptr() as usize, libc::AT_EMPTY_PATH as usize);
        call(widths::FSTATAT, [directory as usize, path, &raw mut status as usize, flags])?;
        Ok(status)
    }
}

/// When a file was last changed, in nanoseconds since 1970.
pub fn modified_unix_ns(file: FileStatus) -> u64 {
    // A 32-bit kernel's seconds have no sign.
    let seconds = file.st_mtime as usize as u64;
    seconds.saturating_mul(NANOS_PER_SECOND).saturating_add(file.st_mtime_nsec as u64)
}

/// What `/proc` adds to the path of a file that has lost it.
pub const DELETED_SUFFIX: &[u8] = b" (deleted)";

/// A descriptor of ours, closed on drop. Unlike std's, it tolerates a host that closed it first.
pub struct Descriptor(pub c_int);

impl Descriptor {
    pub fn open(directory: c_int, path: &CStr, flags: c_int) -> Result<Self, Errno> {
        let flags = (flags | libc::O_CLOEXEC | libc::O_NOCTTY) as usize;
        let arguments = [directory as usize, path.as_ptr() as usize, flags, 0o666];
        // SAFETY: the kernel only reads the terminated string.
        unsafe { call(libc::SYS_openat, arguments) }.map(|file| Self(file as c_int))
    }

    /// Returns how many bytes it read.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize, Errno> {
        let (file, start, bytes) = (self.0 as usize, buffer.as_mut_ptr() as usize, buffer.len());
        let arguments = match usize::BITS {
            // The offset takes two registers, of which the first has an even number.
            32 => [file, start, bytes, 0, offset as usize, (offset >> 32) as usize],
            _ => [file, start, bytes, offset as usize, 0, 0],
        };
        // SAFETY: the kernel writes within `buffer`.
        unsafe { call(libc::SYS_pread64, arguments) }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        let _ = call_plain(libc::SYS_close, [self.0 as usize]);
    }
}
