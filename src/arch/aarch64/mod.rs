//! arm64.

mod context;
mod guarded;
mod tags;

use core::arch::{asm, naked_asm};
use core::ffi::c_void;

pub use context::Context;
pub(super) use guarded::store;
pub use guarded::{guarded_call, guarded_cycles, guarded_load};
pub use tags::{learn_processor, suspend_tag_checks, untagged};

/// The architecture's name in a trace.
pub const NAME: &str = "aarch64";

/// Makes a system call. Unlike libc's wrappers it leaves errno alone and cannot be interposed.
///
/// # Safety
/// The arguments must be right for the call.
#[inline]
pub unsafe fn syscall(number: i64, arguments: [usize; 6]) -> isize {
    let result;
    // SAFETY: the kernel changes only x0, and the caller answers for the arguments.
    unsafe {
        asm!(
            "svc 0",
            in("x8") number,
            inlateout("x0") arguments[0] => result, in("x1") arguments[1], in("x2") arguments[2],
            in("x3") arguments[3], in("x4") arguments[4], in("x5") arguments[5],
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
    unsafe {
        asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem, preserves_flags))
    };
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
        "stp x29, x30, [sp, -16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], 16",
        ".cfi_def_cfa sp, 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}
