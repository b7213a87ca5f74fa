//! Completes the profile before the process runs another program.
//!
//! Some of these functions take any number of arguments, so each stand-in jumps on to the real one.

use std::arch::naked_asm;
use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::unattended::keeper;

macro_rules! functions {
    ($($index:literal $name:literal,)*) => {
        const FUNCTIONS: &[(&CStr, unsafe extern "C" fn())] = &[$(($name, stand_in::<$index>)),*];
    };
}

functions! {
    0 c"execve",
    1 c"execv",
    2 c"execvp",
    3 c"execvpe",
    4 c"execl",
    5 c"execlp",
    6 c"execle",
    7 c"fexecve",
    8 c"execveat",
    // Its caller ends inside libc, unless it fails.
    9 c"daemon",
}

/// Each is set before its import is redirected.
static REAL: [AtomicUsize; FUNCTIONS.len()] = [const { AtomicUsize::new(0) }; FUNCTIONS.len()];

/// Each one's name, the place for its address, and its stand-in.
pub fn functions() -> impl Iterator<Item = (&'static CStr, &'static AtomicUsize, usize)> {
    FUNCTIONS.iter().zip(&REAL).map(|(&(name, ours), real)| (name, real, ours as usize))
}

/// Returns where to jump.
extern "C" fn before_exec<const INDEX: usize>() -> usize {
    keeper::finish();
    REAL[INDEX].load(SeqCst)
}

/// It keeps the registers that can hold a whole number or a pointer for an argument.
#[unsafe(naked)]
unsafe extern "C" fn stand_in<const INDEX: usize>() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "call {hook}",
        "mov r11, rax",
        ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "jmp r11",
        ".cfi_endproc",
        hook = sym before_exec::<INDEX>,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        // `bti c`, in a form that every assembler takes.
        "hint 34",
        "stp x29, x30, [sp, -80]!",
        ".cfi_def_cfa_offset 80",
        ".cfi_offset x29, -80",
        ".cfi_offset x30, -72",
        "mov x29, sp",
        "stp x0, x1, [sp, 16]",
        "stp x2, x3, [sp, 32]",
        "stp x4, x5, [sp, 48]",
        "stp x6, x7, [sp, 64]",
        "bl {hook}",
        "mov x16, x0",
        "ldp x0, x1, [sp, 16]",
        "ldp x2, x3, [sp, 32]",
        "ldp x4, x5, [sp, 48]",
        "ldp x6, x7, [sp, 64]",
        "ldp x29, x30, [sp], 80",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "br x16",
        ".cfi_endproc",
        hook = sym before_exec::<INDEX>,
    );
}
