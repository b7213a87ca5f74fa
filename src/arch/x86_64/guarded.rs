//! Loads, stores and calls that survive a fault, with the help of the fault handler.

use core::arch::{asm, naked_asm};
use core::ffi::c_void;

/// The length of the instruction that can fault, in `load`, `store` and `read_counter`.
pub(super) const LOAD_BYTES: u64 = 3;

/// The fault handler knows this address. It skips the instruction and clears `edx`.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn load() {
    naked_asm!(".cfi_startproc", "mov rax, [rdi]", "ret", ".cfi_endproc")
}

/// Reads a word. A fault gives `None`, provided that it reaches our fault handler.
#[inline(always)]
pub fn guarded_load(address: u64) -> Option<u64> {
    let (value, loaded): (u64, u32);
    // SAFETY: `load` writes no memory but its return address, and changes only these registers.
    unsafe {
        asm!(
            "call {load}",
            load = sym load,
            in("rdi") address, out("rax") value, inout("edx") 1 => loaded,
            options(preserves_flags),
        );
    }
    (loaded != 0).then_some(value)
}

/// The fault handler treats it as it does `load`, and so clears `stored`.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn store(address: *mut usize, value: usize, stored: usize) -> usize {
    naked_asm!(".cfi_startproc", "mov [rdi], rsi", "mov eax, edx", "ret", ".cfi_endproc")
}

/// The fault handler treats it as it does `load`. The `nop` makes up the length.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn read_counter() {
    naked_asm!(".cfi_startproc", "rdtsc", "nop", "ret", ".cfi_endproc")
}

/// Reads the cycle counter. If this thread has turned it off, that is a fault, and gives `None`
/// provided that it reaches our fault handler.
#[inline(always)]
pub fn guarded_cycles() -> Option<u64> {
    let (low, high): (u64, u64);
    // SAFETY: `read_counter` writes no memory but its return address, and changes only these registers.
    unsafe {
        asm!(
            "call {read}",
            read = sym read_counter,
            inout("rax") 0_u64 => low, out("rdx") high,
            options(preserves_flags),
        );
    }
    Some(high << 32 | low).filter(|&cycles| cycles != 0)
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
        "sub rsp, 56",
        ".cfi_def_cfa_offset 64",
        "mov [rsp], rbx",
        "mov [rsp + 8], rbp",
        "mov [rsp + 16], r12",
        "mov [rsp + 24], r13",
        "mov [rsp + 32], r14",
        "mov [rsp + 40], r15",
        "mov [rdx], rsp",
        "call rsi",
        "mov eax, 1",
        "add rsp, 56",
        ".cfi_def_cfa_offset 8",
        "ret",
        ".cfi_endproc",
    )
}

/// Ends a `guarded_call` whose stack pointer the fault handler has put back.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn abandon_call() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_def_cfa_offset 64",
        "cld",
        "mov rbx, [rsp]",
        "mov rbp, [rsp + 8]",
        "mov r12, [rsp + 16]",
        "mov r13, [rsp + 24]",
        "mov r14, [rsp + 32]",
        "mov r15, [rsp + 40]",
        "xor eax, eax",
        "add rsp, 56",
        ".cfi_def_cfa_offset 8",
        "ret",
        ".cfi_endproc",
    )
}
