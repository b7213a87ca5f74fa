//! What 32-bit Arm's machine code tells about calls and signal frames.
//!
//! Code is in one of two encodings, Arm or Thumb. A stored address of Thumb code has its lowest bit
//! set, and a frame's has not. Compilers agree on no frame record, so none is ever followed.

mod decode;
pub mod run_ahead;

use crate::unwind::Memory;
use crate::unwind::cfi::Row;
use crate::unwind::isa::Isa;
use crate::unwind::rule::Rule;
use decode::{ALWAYS, LR, decode};

pub const FRAME_POINTER: usize = Isa::Arm.frame_pointer();
pub const STACK_POINTER: usize = Isa::Arm.stack_pointer();
pub const PROGRAM_COUNTER: usize = Isa::Arm.program_counter();
pub const ENTRY_RULE: Rule = Rule::IN_LINK_REGISTER;

fn half(memory: &mut impl Memory, address: u64) -> Option<u32> {
    ensure!(address.is_multiple_of(2));
    Some((memory.aligned_word(address & !7)? >> ((address & 6) * 8)) as u16 as u32)
}

/// A Thumb instruction of four bytes, with its first half on top as the manual writes it.
fn thumb_pair(memory: &mut impl Memory, address: u64) -> Option<u32> {
    Some(half(memory, address)? << 16 | half(memory, address.wrapping_add(2))?)
}

fn arm_word(memory: &mut impl Memory, address: u64) -> Option<u32> {
    ensure!(address.is_multiple_of(4));
    Some((memory.aligned_word(address & !7)? >> ((address & 4) * 8)) as u32)
}

/// The lowest `bits` bits, with their sign.
fn signed(value: u32, bits: u32) -> u32 {
    ((value << (32 - bits)) as i32 >> (32 - bits)) as u32
}

/// How far Thumb's `b.w`, `bl` or `blx` goes.
fn thumb_distance(pair: u32) -> u32 {
    let sign = pair >> 26 & 1;
    let high = |bit: u32| !(pair >> bit ^ sign) & 1;
    let low = (pair >> 16 & 0x3ff) << 12 | (pair & 0x7ff) << 1;
    signed(sign << 24 | high(13) << 23 | high(11) << 22 | low, 25)
}

fn thumb_call_target(memory: &mut impl Memory, after: u64) -> Option<u32> {
    let pair = thumb_pair(memory, after.wrapping_sub(4))?;
    let target = (after as u32).wrapping_add(thumb_distance(pair));
    match pair & 0xf800_d000 {
        0xf000_d000 => Some(target | 1),
        0xf000_c000 if pair & 1 == 0 => Some(target & !3),
        _ => None,
    }
}

fn arm_call_target(memory: &mut impl Memory, after: u64) -> Option<u32> {
    let word = arm_word(memory, after.wrapping_sub(4))?;
    let target = (after as u32).wrapping_add(4).wrapping_add(signed(word, 24) << 2);
    match word >> 24 {
        0xfa | 0xfb => Some(target | word >> 23 & 2 | 1),
        top => (top & 15 == 0xb).then_some(target),
    }
}

/// Whether a call, in the encoding that its lowest bit gives, would have left this address.
pub fn is_return_address(memory: &mut impl Memory, stored: u64) -> bool {
    const MOV_LR_PC: u32 = 0xe1a0_e00f;
    let after = stored & !1;
    if stored & 1 == 1 {
        return half(memory, after.wrapping_sub(2)).is_some_and(|it| it & 0xff87 == 0x4780)
            || thumb_call_target(memory, after).is_some();
    }
    arm_word(memory, after.wrapping_sub(4)).is_some_and(|it| it & 0x0fff_fff0 == 0x012f_ff30)
        || arm_call_target(memory, after).is_some()
        || arm_word(memory, after.wrapping_sub(8)) == Some(MOV_LR_PC)
}

pub fn follows_call(memory: &mut impl Memory, address: u64) -> bool {
    is_return_address(memory, address | 1) || is_return_address(memory, address)
}

/// The target keeps its Thumb bit.
pub fn direct_call_target(memory: &mut impl Memory, return_address: u64) -> Option<u64> {
    let target = thumb_call_target(memory, return_address);
    target.or_else(|| arm_call_target(memory, return_address)).map(u64::from)
}

/// The constant of an Arm instruction: eight bits, rotated.
fn arm_constant(word: u32) -> u32 {
    (word & 0xff).rotate_right((word >> 8 & 15) * 2)
}

pub fn jump_stub_slot(memory: &mut impl Memory, address: u64) -> Option<u64> {
    const ADD_IP_PC: u32 = 0xe28f_c000;
    const ADD_IP_IP: u32 = 0xe28c_c000;
    const LOAD_PC_FROM_IP: u32 = 0xe5bc_f000;
    let mut slot = (address as u32).wrapping_add(8);
    for index in 0..4 {
        let word = arm_word(memory, address.wrapping_add(index * 4))?;
        match (index, word & !0xfff) {
            (0, ADD_IP_PC) | (1.., ADD_IP_IP) => slot = slot.wrapping_add(arm_constant(word)),
            (1.., LOAD_PC_FROM_IP) => return Some(slot.wrapping_add(word & 0xfff).into()),
            _ => break,
        }
    }
    None
}

/// Whether the function runs into `pc` at once, as libc's wrapper of a system call does.
pub fn leads_straight_to(memory: &mut impl Memory, function: u64, pc: u64) -> bool {
    const LONGEST_WRAPPER: u64 = 64;
    let mut at = function;
    while (1..=LONGEST_WRAPPER).contains(&pc.wrapping_sub(at & !1)) {
        match decode(memory, at as u32) {
            Some(it) if it.condition != ALWAYS || it.effect.goes_on() => at += u64::from(it.bytes),
            _ => return false,
        }
    }
    at & !1 == pc
}

/// Whether the instruction pushes the link register, as a function does once. The address has the
/// Thumb bit.
pub fn pushes_link(memory: &mut impl Memory, address: u64) -> bool {
    address % 4 != 2
        && decode(memory, address as u32).is_some_and(|it| match it.effect {
            decode::Effect::Transfers { is_load: false, mut registers, step: 1.., .. } => {
                registers.any(|register| register == LR)
            }
            _ => false,
        })
}

/// bionic's roots have 0 for a return address. But with older start-up code the main thread keeps
/// that of the linker, whose table does not mark a root: `mov r0, sp; bl`, and then a jump to r0.
pub fn is_outermost_call(memory: &mut impl Memory, last_byte: u64) -> bool {
    let after = last_byte.wrapping_add(1);
    matches!(arm_word(memory, after), Some(0xe12f_ff10 | 0xe1a0_f000))
        && arm_word(memory, after.wrapping_sub(8)) == Some(0xe1a0_000d)
}

pub fn rule_without_record(_: &mut impl Memory, _pc: u64) -> Option<Rule> {
    None
}

pub fn begins_frame_record(_: &mut impl Memory, _address: u64) -> bool {
    false
}

pub fn bytes_below_record(_: &mut impl Memory, _: &Row) -> u64 {
    0
}

pub fn has_fixed_frame(_: &mut impl Memory, _function: u64, _pc: u64) -> bool {
    false
}

/// `address` is that of either instruction, or the byte before the first.
pub fn place_of_interrupted_registers(memory: &mut impl Memory, address: u64) -> Option<u64> {
    const SIGRETURN: u32 = 119;
    const RT_SIGRETURN: u32 = 173;
    let at = address.wrapping_add(1) & !1;
    let number = [0, 2, 4].into_iter().find_map(|back| {
        let start = at.wrapping_sub(back);
        let (first, next) = (thumb_pair(memory, start)?, half(memory, start.wrapping_add(4)));
        // `mov r7, #number; svc`, in Thumb's two encodings and in Arm's.
        match (first, back) {
            (_, 0 | 2) if first & 0xff00_ffff == 0x2700_df00 => Some(first >> 16 & 0xff),
            (0xf04f_0700..=0xf04f_07ff, 0 | 4) if next == Some(0xdf00) => Some(first & 0xff),
            (_, 0 | 4) if first & 0xff00_ffff == 0x7000_e3a0 => {
                let is_call = arm_word(memory, start.wrapping_add(4))? >> 24 == 0xef;
                is_call.then_some(first >> 16 & 0xff)
            }
            _ => None,
        }
    })?;
    // The context starts with eight other words, and may follow the signal's details.
    match number {
        SIGRETURN => Some(32),
        RT_SIGRETURN => Some(128 + 32),
        _ => None,
    }
}
