//! Loads, stores and calls that survive a fault, with the help of the fault handler.

use core::arch::{asm, naked_asm};
use core::ffi::c_void;

/// The fault handler knows this address. It skips the instruction and clears `x2`.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn load() {
    naked_asm!(".cfi_startproc", "ldr x0, [x0]", "ret", ".cfi_endproc")
}

/// Reads a word. A fault gives `None`, provided that it reaches our fault handler.
#[inline(always)]
pub fn guarded_load(address: u64) -> Option<u64> {
    let (value, loaded): (u64, u64);
    // SAFETY: `load` writes no memory. It, and any veneer on the way, change only these registers.
    unsafe {
        asm!(
            "bl {load}",
            load = sym load,
            inout("x0") address => value, inout("x2") 1_u64 => loaded,
            out("x16") _, out("x17") _, out("lr") _,
            options(nostack, preserves_flags),
        );
    }
    (loaded != 0).then_some(value)
}

/// The fault handler treats it as it does `load`, and so clears `stored`.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn store(address: *mut usize, value: usize, stored: usize) -> usize {
    naked_asm!(".cfi_startproc", "str x1, [x0]", "mov x0, x2", "ret", ".cfi_endproc")
}

/// The fault handler treats it as it does `load`.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn read_counter() {
    naked_asm!(".cfi_startproc", "mrs x0, cntvct_el0", "ret", ".cfi_endproc")
}

/// Reads the cycle counter. If this thread has turned it off, that is a fault, and gives `None`
/// provided that it reaches our fault handler.
#[inline(always)]
pub fn guarded_cycles() -> Option<u64> {
    let (cycles, was_read): (u64, u64);
    // SAFETY: `read_counter` writes no memory. It, and any veneer on the way, change only these
    // registers. The barrier keeps the counter from being read early.
    unsafe {
        asm!(
            "isb",
            "bl {read}",
            read = sym read_counter,
            out("x0") cycles, inout("x2") 1_u64 => was_read,
            out("x16") _, out("x17") _, out("lr") _,
            options(nostack, preserves_flags),
        );
    }
    (was_read != 0).then_some(cycles)
}

/// Stores or loads what a callee must keep, above the frame record. x18 is Android's pointer into
/// the shadow call stack, which abandoned functions would leave too high.
macro_rules! kept_registers {
    ($pair:literal, $single:literal) => {
        concat!(
            concat!($pair, " x19, x20, [sp, 16]\n", $pair, " x21, x22, [sp, 32]\n"),
            concat!($pair, " x23, x24, [sp, 48]\n", $pair, " x25, x26, [sp, 64]\n"),
            concat!($pair, " x27, x28, [sp, 80]\n", $pair, " d8, d9, [sp, 96]\n"),
            concat!($pair, " d10, d11, [sp, 112]\n", $pair, " d12, d13, [sp, 128]\n"),
            concat!($pair, " d14, d15, [sp, 144]\n", $single, " x18, [sp, 160]"),
        )
    };
}

/// Calls `function(argument)`, and returns false if it was abandoned after a fault.
///
/// This is `sigsetjmp` with the registers kept on the stack, so the jump buffer is the one word
/// stored at `resume`. It returns only once, which a Rust caller requires.
///
/// # Safety
/// `resume` must be writable, and `function` must hold nothing that needs cleaning up.
#[unsafe(naked)]
pub unsafe extern "C" fn guarded_call(
    argument: *mut c_void,
    function: unsafe extern "C" fn(*mut c_void),
    resume: *mut u64,
) -> bool {
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -176]!",
        ".cfi_def_cfa_offset 176",
        ".cfi_offset x29, -176",
        ".cfi_offset x30, -168",
        "mov x29, sp",
        kept_registers!("stp", "str"),
        "str x29, [x2]",
        "blr x1",
        "mov w0, 1",
        "ldp x29, x30, [sp], 176",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

/// Ends a `guarded_call` whose stack pointer the fault handler has put back.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn abandon_call() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_def_cfa_offset 176",
        ".cfi_offset x29, -176",
        ".cfi_offset x30, -168",
        kept_registers!("ldp", "ldr"),
        "mov w0, 0",
        "ldp x29, x30, [sp], 176",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}
