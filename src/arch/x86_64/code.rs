//! What machine code tells about a frame that has no CFI.

use crate::unwind::Memory;

const DIRECT_CALL: u8 = 0xe8;
const INDIRECT: u8 = 0xff;
const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

/// If the instruction at `pc` is one that runs while the frame pointer is still, or again, the
/// caller's: how far above the stack pointer the return address lies.
pub fn return_address_offset(memory: &mut impl Memory, pc: u64) -> Option<u64> {
    match memory.bytes(pc)? {
        // The last two are push rbp and ret.
        ENDBR64 | [0x55 | 0xc3, ..] => Some(0),
        // mov rbp, rsp in both encodings.
        [0x48, 0x89, 0xe5, _] | [0x48, 0x8b, 0xec, _] => Some(8),
        _ => is_jump_stub(memory, pc).then_some(0),
    }
}

/// Where the call before `return_address` went, if it was a direct one.
pub fn direct_call_target(memory: &mut impl Memory, return_address: u64) -> Option<u64> {
    let [DIRECT_CALL, displacement @ ..] = memory.bytes::<5>(return_address.wrapping_sub(5))?
    else {
        return None;
    };
    Some(return_address.wrapping_add_signed(i32::from_le_bytes(displacement).into()))
}

/// Whether the bytes before `address` can be a call instruction.
pub fn follows_call(memory: &mut impl Memory, address: u64) -> bool {
    let is_indirect_call = |length: u64| {
        // The middle bits of the ModRM byte select `call`.
        matches!(memory.bytes(address.wrapping_sub(length)), Some([INDIRECT, m]) if m >> 3 & 7 == 2)
    };
    [2, 3, 4, 6, 7].into_iter().any(is_indirect_call)
        || direct_call_target(memory, address).is_some()
}

/// Whether the code at `address` only jumps on through the GOT, as a PLT entry does.
pub fn is_jump_stub(memory: &mut impl Memory, address: u64) -> bool {
    let Some(code) = memory.bytes::<7>(address) else { return false };
    let code = code.strip_prefix(&ENDBR64).unwrap_or(&code);
    matches!(code, [INDIRECT, 0x25, ..] | [0xf2, INDIRECT, 0x25, ..])
}

/// Whether the function at `address` starts by saving the frame pointer.
pub fn begins_frame_record(memory: &mut impl Memory, address: u64) -> bool {
    memory
        .bytes::<5>(address)
        .is_some_and(|code| code.strip_prefix(&ENDBR64).unwrap_or(&code).starts_with(&[0x55]))
}
