//! 32-bit Arm. The assembly here is valid both as Arm and as Thumb code.

mod context;
mod guarded;

use core::arch::{asm, naked_asm};
use core::ffi::{c_long, c_void};

pub use context::Context;
pub(super) use guarded::store;
pub use guarded::{guarded_call, guarded_load};

/// The architecture's name in a trace.
pub const NAME: &str = "arm";

/// Makes a system call. Unlike libc's wrappers it leaves errno alone and cannot be interposed.
///
/// # Safety
/// The arguments must be right for the call.
#[inline]
pub unsafe fn syscall(number: c_long, arguments: [usize; 6]) -> isize {
    // SAFETY: the caller answers for the arguments.
    unsafe { enter_kernel(number, &arguments) }
}

/// The number goes in r7, which may be the frame pointer. In a function of its own, unwinders can be
/// told where the caller's value is meanwhile.
#[unsafe(naked)]
unsafe extern "C" fn enter_kernel(number: c_long, arguments: &[usize; 6]) -> isize {
    naked_asm!(
        ".fnstart",
        ".save {{r4, r5, r7, lr}}",
        "push {{r4, r5, r7, lr}}",
        "mov r7, r0",
        "ldm r1, {{r0-r5}}",
        "svc 0",
        "pop {{r4, r5, r7, pc}}",
        ".fnend",
    )
}

/// The address at which libc keeps the calling thread's own data.
#[inline]
pub fn thread_pointer() -> u64 {
    let pointer: u32;
    // SAFETY: libc has set it for every thread, and it is only read.
    unsafe {
        asm!("mrc p15, 0, {}, c13, c0, 3", out(reg) pointer, options(nostack, nomem, preserves_flags))
    };
    pointer.into()
}

/// Calls `function(argument)` with its stack growing down from `top`.
///
/// # Safety
/// `top` must be the 16-byte aligned end of enough writable memory that nothing else uses.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(
    argument: *mut c_void,
    function: unsafe extern "C" fn(*mut c_void),
    top: usize,
) {
    naked_asm!(
        ".fnstart",
        ".save {{r7, lr}}",
        "push {{r7, lr}}",
        ".setfp r7, sp",
        "mov r7, sp",
        "mov sp, r2",
        "blx r1",
        "mov sp, r7",
        "pop {{r7, pc}}",
        ".fnend",
    )
}
