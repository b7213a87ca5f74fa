//! What x86_64's machine code tells about a frame that has no CFI.

use crate::unwind::Memory;
use crate::unwind::cfi::{Row, Saved};
use crate::unwind::rule::Rule;

pub const ENTRY_RULE: Rule = Rule::frameless(0);

const DIRECT_CALL: u8 = 0xe8;
const INDIRECT: u8 = 0xff;
const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

pub fn rule_without_record(memory: &mut impl Memory, pc: u64) -> Option<Rule> {
    match memory.bytes(pc)? {
        // The last two are push rbp and ret.
        ENDBR64 | [0x55 | 0xc3, ..] => Some(ENTRY_RULE),
        // mov rbp, rsp in both encodings.
        [0x48, 0x89, 0xe5, _] | [0x48, 0x8b, 0xec, _] => Some(Rule::frameless(8)),
        _ => jump_stub_slot(memory, pc).map(|_| ENTRY_RULE),
    }
}

pub fn direct_call_target(memory: &mut impl Memory, return_address: u64) -> Option<u64> {
    let [DIRECT_CALL, displacement @ ..] = memory.bytes::<5>(return_address.wrapping_sub(5))?
    else {
        return None;
    };
    Some(return_address.wrapping_add_signed(i32::from_le_bytes(displacement).into()))
}

pub fn follows_call(memory: &mut impl Memory, address: u64) -> bool {
    let is_indirect_call = |length: u64| {
        // The middle bits of the ModRM byte select `call`.
        matches!(memory.bytes(address.wrapping_sub(length)), Some([INDIRECT, m]) if m >> 3 & 7 == 2)
    };
    [2, 3, 4, 6, 7].into_iter().any(is_indirect_call)
        || direct_call_target(memory, address).is_some()
}

pub fn jump_stub_slot(memory: &mut impl Memory, address: u64) -> Option<u64> {
    const BND: u8 = 0xf2;
    let mut at = address.wrapping_add(if memory.bytes(address)? == ENDBR64 { 4 } else { 0 });
    at = at.wrapping_add((memory.byte(at)? == BND).into());
    let [INDIRECT, 0x25, displacement @ ..] = memory.bytes::<6>(at)? else { return None };
    Some(at.wrapping_add(6).wrapping_add_signed(i32::from_le_bytes(displacement).into()))
}

pub fn sets_frame_pointer_at(memory: &mut impl Memory, address: u64) -> bool {
    // mov rbp, rsp in both encodings.
    matches!(memory.bytes(address), Some([0x48, 0x89, 0xe5] | [0x48, 0x8b, 0xec]))
}

pub fn reserves_stack_at(memory: &mut impl Memory, address: u64) -> bool {
    // sub rsp, and add rsp, -128
    matches!(memory.bytes(address), Some([0x48, 0x83 | 0x81, 0xec, _] | [0x48, 0x83, 0xc4, 0x80]))
}

pub fn begins_frame_record(memory: &mut impl Memory, address: u64) -> bool {
    memory
        .bytes::<5>(address)
        .is_some_and(|code| code.strip_prefix(&ENDBR64).unwrap_or(&code).starts_with(&[0x55]))
}

/// The CFI tells the pushes, and the first `sub rsp` the rest.
pub fn bytes_below_record(memory: &mut impl Memory, row: &Row) -> u64 {
    const PROLOGUE_BYTES: u64 = 96;
    let pushed = row.registers.iter().filter_map(|saved| match saved {
        Saved::At(offset) => u64::try_from(offset.wrapping_add(row.cfa.offset).wrapping_neg()).ok(),
        _ => None,
    });
    let code = (0..PROLOGUE_BYTES).map_while(|at| memory.bytes::<7>(row.function.wrapping_add(at)));
    let before_a_return = code.take_while(|code| !matches!(code, [0x5d | 0xc9, 0xc3, ..]));
    let reserved = before_a_return.filter_map(|code| match code {
        [0x48, 0x83, 0xec, bytes @ ..0x80, ..] => Some(bytes.into()),
        // add rsp, -128
        [0x48, 0x83, 0xc4, 0x80, ..] => Some(128),
        [0x48, 0x81, 0xec, bytes @ ..] => Some(u32::from_le_bytes(bytes).into()),
        _ => None,
    });
    pushed.max().unwrap_or(0) + { reserved }.next().unwrap_or(0)
}

pub fn has_fixed_frame(memory: &mut impl Memory, function: u64, pc: u64) -> bool {
    let (mut window, mut has_record) = ([0; 3], false);
    for address in function..pc {
        let Some(byte) = memory.byte(address) else { return false };
        window = [window[1], window[2], byte];
        match window {
            // mov rbp, rsp
            [0x48, 0x89, 0xe5] | [0x48, 0x8b, 0xec] => has_record = true,
            // mov rsp, rbp, in an epilogue.
            [0x48, 0x89, 0xec] => {}
            // sub rsp and mov rsp from a register, and the `and` that aligns it.
            [0x48 | 0x4c, 0x29 | 0x89, operands] if operands & 0xc7 == 0xc4 => return false,
            [0x48, 0x83 | 0x81, 0xe4] => return false,
            _ => {}
        }
    }
    has_record
}
