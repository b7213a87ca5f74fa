//! Loads, stores and calls that survive a memory fault, with the help of the fault handler.

use core::arch::{asm, naked_asm};
use core::ffi::c_void;

/// The fault handler knows this address. It skips the instruction's four bytes and clears `r2`.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn load() {
    naked_asm!(".fnstart", "ldrd r0, r1, [r0]", "bx lr", ".fnend")
}

/// Reads eight bytes. A fault gives `None`, provided that it reaches our fault handler.
#[inline(always)]
pub fn guarded_load(address: u64) -> Option<u64> {
    let address = u32::try_from(address).ok()?;
    let (low, high, loaded): (u32, u32, u32);
    // SAFETY: `load` writes no memory. It, and any veneer on the way, change only these registers.
    unsafe {
        asm!(
            "bl {load}",
            load = sym load,
            inout("r0") address => low, out("r1") high, inout("r2") 1_u32 => loaded,
            out("r12") _, out("lr") _,
            options(nostack),
        );
    }
    (loaded != 0).then_some(u64::from(high) << 32 | u64::from(low))
}

/// The fault handler treats it as it does `load`, and so clears `stored`.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn store(address: *mut usize, value: usize, stored: usize) -> usize {
    // Writing the address back gives the instruction four bytes in Thumb too.
    naked_asm!(".fnstart", "str r1, [r0, #0]!", "mov r0, r2", "bx lr", ".fnend")
}

/// Calls `function(argument)`, and returns false if it was abandoned after a fault.
///
/// This is `sigsetjmp` with the registers kept on the stack, so the jump buffer is the one word
/// stored at `resume`. It returns only once, which a Rust caller requires.
///
/// # Safety
/// `resume` must be writable and hold 0, and `function` must hold nothing that needs cleaning up.
#[unsafe(naked)]
pub unsafe extern "C" fn guarded_call(
    argument: *mut c_void,
    function: unsafe extern "C" fn(*mut c_void),
    resume: *mut u64,
) -> bool {
    naked_asm!(
        ".fnstart",
        ".fpu vfpv3-d16",
        ".save {{r4-r12, lr}}",
        "push {{r4-r12, lr}}",
        ".vsave {{d8-d15}}",
        "vpush {{d8-d15}}",
        "mov r3, sp",
        "str r3, [r2]",
        "blx r1",
        "mov r0, #1",
        "vpop {{d8-d15}}",
        "pop {{r4-r12, pc}}",
        ".fnend",
    )
}

/// Ends a `guarded_call` whose stack pointer the fault handler has put back.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn abandon_call() {
    naked_asm!(
        ".fnstart",
        ".fpu vfpv3-d16",
        ".save {{r4-r12, lr}}",
        ".vsave {{d8-d15}}",
        "mov r0, #0",
        "vpop {{d8-d15}}",
        "pop {{r4-r12, pc}}",
        ".fnend",
    )
}
