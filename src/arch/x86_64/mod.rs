//! x86_64.

mod context;
mod guarded;

use core::arch::{asm, naked_asm};
use core::ffi::c_void;

pub use context::Context;
pub(super) use guarded::store;
pub use guarded::{guarded_call, guarded_cycles, guarded_load};

/// The architecture's name in a trace.
pub const NAME: &str = "x86_64";

/// Makes a system call. Unlike libc's wrappers it leaves errno alone and cannot be interposed.
///
/// # Safety
/// The arguments must be right for the call.
#[inline]
pub unsafe fn syscall(number: i64, arguments: [usize; 6]) -> isize {
    let result;
    // SAFETY: the kernel changes only these registers, and the caller answers for the arguments.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

/// The address at which libc keeps the calling thread's own data.
#[inline]
pub fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: libc has set it for every thread, and it is only read.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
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
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
