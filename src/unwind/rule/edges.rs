//! The rule inside an arm64 function's prologue or epilogue, from its instructions.
//!
//! Before LLVM 15, and so in most of Android, CFI describes only a function's body. Taken at its
//! word, it would repeat the caller in a prologue and skip it in an epilogue.

use super::{Kind, Rule};
use crate::unwind::Memory;

/// No prologue or epilogue has more instructions.
const LONGEST: u64 = 16;
const FRAME_POINTER: u32 = 29;
const LINK_REGISTER: u32 = 30;
const STACK_POINTER: u32 = 31;

#[derive(Clone, Copy)]
enum Instruction {
    /// A load or store at the stack pointer, which then moves by `step`.
    Transfer {
        is_load: bool,
        registers: [Option<u32>; 2],
        offset: i64,
        step: i64,
    },
    MovesStack(i64),
    SetsFramePointer,
    Returns,
    Jumps,
    /// It goes on to the next, and changes nothing that a walk needs.
    Harmless,
}

fn signed_field(word: u32, low: u32, bits: u32) -> i64 {
    ((word << (32 - low - bits)) as i32 >> (32 - bits)).into()
}

fn decode_transfer(word: u32) -> Option<Instruction> {
    let (is_load, is_vector) = (word >> 22 & 1 == 1, word >> 26 & 1 == 1);
    let general = |low: u32| (!is_vector).then_some(word >> low & 31);
    let is_pair = matches!(word & 0xfe00_0000, 0xa800_0000 | 0x6c00_0000);
    let (registers, bytes, indexing) = match word & 0xfb80_0000 {
        _ if is_pair => ([general(0), general(10)], signed_field(word, 15, 7) * 8, word >> 23 & 3),
        0xf900_0000 => ([general(0), None], i64::from(word >> 10 & 0xfff) * 8, 2),
        0xf800_0000 if word & 0x20_0400 == 0x400 => {
            ([general(0), None], signed_field(word, 12, 9), word >> 10 & 3)
        }
        _ => return None,
    };
    let (offset, step) = match indexing {
        1 => (0, bytes),
        3 => (bytes, bytes),
        _ => (bytes, 0),
    };
    (word >> 5 & 31 == STACK_POINTER).then_some(Instruction::Transfer {
        is_load,
        registers,
        offset,
        step,
    })
}

fn decode(memory: &mut impl Memory, address: u64) -> Option<Instruction> {
    let word = u32::from_le_bytes(memory.bytes(address)?);
    let immediate = i64::from(word >> 10 & 0xfff) << (12 * (word >> 22 & 1));
    let is_arithmetic = word >> 26 & 7 == 0b100 || word >> 25 & 7 == 0b101;
    Some(match word {
        // `ret` and its authenticating forms.
        0xd65f_03c0 | 0xd65f_0bff | 0xd65f_0fff => Instruction::Returns,
        // Signing and authenticating x30, and taking it from the shadow call stack.
        0xd503_233f | 0xd503_237f | 0xd503_23bf | 0xd503_23ff | 0xf85f_8e5e => {
            Instruction::Harmless
        }
        _ if word >> 26 == 0b101 || word & 0xffff_fc1f == 0xd61f_0000 => Instruction::Jumps,
        _ if word & 0xff80_03ff == 0x9100_03ff => Instruction::MovesStack(immediate),
        _ if word & 0xff80_03ff == 0xd100_03ff => Instruction::MovesStack(-immediate),
        _ if word & 0xff80_03ff == 0x9100_03fd => Instruction::SetsFramePointer,
        _ if is_arithmetic && word & 31 < FRAME_POINTER => Instruction::Harmless,
        _ => decode_transfer(word)?,
    })
}

/// For an instruction at which the CFI says that nothing has been pushed.
pub fn in_prologue(memory: &mut impl Memory, pc: u64, function: u64) -> Option<Rule> {
    let mut pushed = 0;
    for back in 1..=LONGEST.min(pc.wrapping_sub(function) / 4) {
        match decode(memory, pc.wrapping_sub(back * 4)) {
            Some(Instruction::SetsFramePointer) => return Some(Rule::FRAME_RECORD),
            Some(Instruction::Transfer { is_load: false, step: step @ ..=0, .. })
            | Some(Instruction::MovesStack(step @ ..0)) => pushed -= step,
            Some(Instruction::Harmless) => {}
            _ => break,
        }
    }
    Rule::checked(Kind::FromStackPointer, pushed, 0, 0).filter(|_| pushed > 0)
}

/// Follows the instructions to the function's end, if they do nothing but go there.
pub fn in_epilogue(memory: &mut impl Memory, pc: u64) -> Option<Rule> {
    let (mut popped, mut link, mut frame_pointer) = (0, None, None);
    // A jump is a tail call only if the frame has just been given up.
    let mut is_given_up =
        (1..=2).map_while(|back| decode(memory, pc.wrapping_sub(back * 4))).any(|before| {
            match before {
                Instruction::Transfer { is_load, step, .. } => is_load && step > 0,
                Instruction::MovesStack(step) => step > 0,
                _ => false,
            }
        });
    for index in 0..LONGEST {
        match decode(memory, pc.wrapping_add(index * 4))? {
            Instruction::Transfer { is_load: true, registers, offset, step: step @ 0.. } => {
                for (register, place) in registers.into_iter().zip([offset, offset + 8]) {
                    match register {
                        Some(FRAME_POINTER) => frame_pointer = Some(popped + place),
                        Some(LINK_REGISTER) => link = Some(popped + place),
                        _ => {}
                    }
                }
                popped += step;
            }
            Instruction::MovesStack(step @ 0..) => popped += step,
            Instruction::Harmless => {}
            Instruction::Jumps if !is_given_up => return None,
            Instruction::Returns | Instruction::Jumps => {
                let [link, frame_pointer] =
                    [link, frame_pointer].map(|at| popped - at.unwrap_or(popped));
                return Rule::checked(Kind::FromStackPointer, popped, link, frame_pointer);
            }
            _ => return None,
        }
        is_given_up |= popped > 0;
    }
    None
}
