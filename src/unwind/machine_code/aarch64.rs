//! What arm64's machine code tells about a frame that has no CFI.

mod edges;

use crate::unwind::Memory;
use crate::unwind::cfi::Row;
use crate::unwind::isa::Isa;
use crate::unwind::rule::Rule;
pub use edges::rule_at_edge;

pub const ENTRY_RULE: Rule = Rule::IN_LINK_REGISTER;

const BTI_C: u32 = 0xd503_245f;
const PACIASP: u32 = 0xd503_233f;
const AUTIASP: u32 = 0xd503_23bf;
const RET: u32 = 0xd65f_03c0;
const RETAA: u32 = 0xd65f_0bff;
/// Instructions that a prologue can have.
const PROLOGUE_LENGTH: u64 = 24;

fn instruction(memory: &mut impl Memory, address: u64) -> Option<u32> {
    address.is_multiple_of(4).then(|| memory.bytes(address).map(u32::from_le_bytes))?
}

/// A signed field of `bits` bits that starts at bit `low`.
fn signed_field(word: u32, low: u32, bits: u32) -> i64 {
    ((word << (32 - low - bits)) as i32 >> (32 - bits)).into()
}

/// The operand of `add` or `sub`.
fn immediate(word: u32) -> u64 {
    u64::from(word >> 10 & 0xfff) << (12 * (word >> 22 & 1))
}

pub fn rule_without_record(memory: &mut impl Memory, pc: u64) -> Option<Rule> {
    const PUSH_RECORD: u32 = 0xa980_7bfd;
    let word = instruction(memory, pc)?;
    let is_at_an_end = matches!(word, BTI_C | PACIASP | AUTIASP | RET | RETAA)
        || word & 0xffc0_7fff == PUSH_RECORD;
    (is_at_an_end || Isa::Aarch64.is_in_jump_stub(memory, pc)).then_some(ENTRY_RULE)
}

pub fn direct_call_target(memory: &mut impl Memory, return_address: u64) -> Option<u64> {
    const BL: u32 = 0b10_0101;
    let call = return_address.wrapping_sub(4);
    let word = instruction(memory, call).filter(|word| word >> 26 == BL)?;
    Some(call.wrapping_add_signed(signed_field(word, 0, 26) * 4))
}

pub fn follows_call(memory: &mut impl Memory, address: u64) -> bool {
    // `blr`, also in its authenticating forms.
    let is_indirect = |word: u32| word & 0xfeff_f000 == 0xd63f_0000;
    instruction(memory, address.wrapping_sub(4)).is_some_and(is_indirect)
        || direct_call_target(memory, address).is_some()
}

pub fn jump_stub_slot(memory: &mut impl Memory, address: u64) -> Option<u64> {
    const ADRP_X16: u32 = 0x9000_0010;
    const LOAD_X17_FROM_X16: u32 = 0xf940_0211;
    let start = address.wrapping_add(if instruction(memory, address)? == BTI_C { 4 } else { 0 });
    let adrp = instruction(memory, start).filter(|word| word & 0x9f00_001f == ADRP_X16)?;
    let load = instruction(memory, start.wrapping_add(4))
        .filter(|word| word & 0xffc0_03ff == LOAD_X17_FROM_X16)?;
    let pages = signed_field(adrp, 5, 19) << 2 | i64::from(adrp >> 29 & 3);
    let page = (start & !0xfff).wrapping_add_signed(pages << 12);
    Some(page.wrapping_add(u64::from(load >> 10 & 0xfff) * 8))
}

fn prologue(memory: &mut impl Memory, function: u64) -> impl Iterator<Item = u32> {
    (0..PROLOGUE_LENGTH)
        .map_while(move |index| instruction(memory, function.wrapping_add(index * 4)))
        .take_while(|&word| word != RET)
}

/// `add x29, sp, #n`
fn sets_frame_pointer(word: u32) -> bool {
    word & 0xff80_03ff == 0x9100_03fd
}

pub fn sets_frame_pointer_at(memory: &mut impl Memory, address: u64) -> bool {
    instruction(memory, address).is_some_and(sets_frame_pointer)
}

pub fn begins_frame_record(memory: &mut impl Memory, address: u64) -> bool {
    prologue(memory, address).any(sets_frame_pointer)
}

pub fn bytes_below_record(memory: &mut impl Memory, row: &Row) -> u64 {
    let lowers_stack = |word: u32| word & 0xff80_03ff == 0xd100_03ff;
    prologue(memory, row.function)
        .skip_while(|&word| !sets_frame_pointer(word))
        .filter(|&word| sets_frame_pointer(word) || lowers_stack(word))
        .map(immediate)
        .sum()
}

/// `address` is that of either instruction, or the byte before the first.
pub fn place_of_interrupted_registers(memory: &mut impl Memory, address: u64) -> Option<u64> {
    // mov x8, #139; svc #0
    const CODE: u64 = 0xd400_0001_d280_1168;
    let at = address.wrapping_add(1) & !3;
    ensure!(memory.word(at) == Some(CODE) || memory.word(at.wrapping_sub(4)) == Some(CODE));
    // The signal's details, the start of the context, and the fault address come first.
    Some(128 + 176 + 8)
}

pub fn has_fixed_frame(memory: &mut impl Memory, function: u64, pc: u64) -> bool {
    // sub sp from a register; mov sp from any but x29; and the `and` that aligns it.
    let resizes = |word: u32| {
        word & 0xffe0_001f == 0xcb20_001f
            || (word & 0xffff_fc1f == 0x9100_001f && word >> 5 & 31 != 29)
            || word & 0xff80_001f == 0x9200_001f
    };
    begins_frame_record(memory, function)
        && (function..pc)
            .step_by(4)
            .all(|at| instruction(memory, at).is_some_and(|it| !resizes(it)))
}
