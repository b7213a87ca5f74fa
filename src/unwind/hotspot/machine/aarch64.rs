//! HotSpot's frames on arm64. A call leaves its return address in the link register, where it stays
//! valid after it is saved. So only the instructions tell how far the stack pointer has moved.

use super::{Extent, LONGEST_ADAPTER, Transit};
use crate::unwind::CallFrame;
use crate::unwind::cfi::Registers;
use crate::unwind::hotspot::code_cache::Jvm;
use crate::unwind::hotspot::fields::Fields;
use crate::unwind::hotspot::{LARGEST_FRAME, LAST_SP};
use crate::unwind::isa::Isa;

/// In a call from the interpreter, and into it.
const CALLEE: u64 = 12;
const LINK: u64 = 30;
/// Instructions before the first of a frame's code, with a second entry's and the stack's probes.
const LONGEST_PROLOGUE: usize = 256;
/// From the first that takes the frame down to `ret`, with the poll for a safepoint.
const LONGEST_EPILOGUE: usize = 8;

/// What matters of an instruction.
#[derive(Clone, Copy)]
enum Effect {
    /// Adds to the stack pointer.
    Moves(i64),
    /// Stores the frame record, and moves the stack pointer so far.
    Saves(i64),
    /// Loads it, likewise.
    Restores(i64),
    Returns,
    /// Goes elsewhere whatever the flags are, or sets the stack pointer from a register.
    Leaves,
    Other,
}

fn effect_at(jvm: &mut Jvm, address: u64) -> Effect {
    const RECORD: u32 = 30 << 10 | 29;
    let Some(word) = jvm.number(address, 0, 4).map(|word| word as u32) else {
        return Effect::Leaves;
    };
    let operand = i64::from(word >> 10 & 0xfff) << (12 * (word >> 22 & 1));
    // A pair at the stack pointer: with an offset, or with the pointer moved before or after.
    if word & 0xfe00_03e0 == 0xa800_03e0 {
        let is_indexed = word >> 23 & 1 != 0;
        let moved = if is_indexed { i64::from((word << 10) as i32 >> 25) * 8 } else { 0 };
        return match (word & 0x7c1f == RECORD, word >> 22 & 1) {
            (true, 0) => Effect::Saves(moved),
            (true, _) => Effect::Restores(moved),
            (false, _) => Effect::Moves(moved),
        };
    }
    match word {
        0xd65f_03c0 => Effect::Returns,
        _ if word & 0xff80_03ff == 0x9100_03ff => Effect::Moves(operand),
        _ if word & 0xff80_03ff == 0xd100_03ff => Effect::Moves(-operand),
        // b and bl; br and blr; add and sub into sp, of a constant and of a register.
        _ if word & 0x7c00_0000 == 0x1400_0000
            || word & 0xffdf_fc1f == 0xd61f_0000
            || word & 0xbf80_001f == 0x9100_001f
            || word & 0xbfe0_001f == 0x8b20_001f =>
        {
            Effect::Leaves
        }
        _ => Effect::Other,
    }
}

pub fn likeliest_extent(
    jvm: &mut Jvm,
    frame: CallFrame,
    frame_bytes: u64,
    prologue: Option<u64>,
) -> Extent {
    if let Some(start) = prologue {
        return built_so_far(jvm, start, frame.pc);
    }
    let in_epilogue = (!frame.is_return).then(|| left_to_take_down(jvm, frame.pc)).flatten();
    in_epilogue.unwrap_or_else(|| {
        // Around a call to native code, a pair is pushed just before and popped just after.
        let is_pushed = matches!(effect_at(jvm, frame.pc), Effect::Moves(16))
            || matches!(effect_at(jvm, frame.pc.wrapping_sub(4)), Effect::Moves(-16));
        Extent::with_record(frame_bytes + if is_pushed { 16 } else { 0 })
    })
}

/// Follows a prologue up to `pc`.
fn built_so_far(jvm: &mut Jvm, start: u64, pc: u64) -> Extent {
    let mut extent = Extent::ENTERED;
    for address in (start..pc).step_by(4).take(LONGEST_PROLOGUE) {
        let effect = effect_at(jvm, address);
        if let Effect::Moves(moved) | Effect::Saves(moved) = effect {
            extent.bytes = extent.bytes.wrapping_add_signed(-moved);
        }
        extent.has_record |= matches!(effect, Effect::Saves(_));
    }
    extent
}

/// Runs ahead to a return. `None` if none comes soon, as the frame is then whole.
fn left_to_take_down(jvm: &mut Jvm, pc: u64) -> Option<Extent> {
    let mut extent = Extent::ENTERED;
    for address in (pc..u64::MAX).step_by(4).take(LONGEST_EPILOGUE) {
        match effect_at(jvm, address) {
            Effect::Moves(moved) => extent.bytes = extent.bytes.wrapping_add_signed(moved),
            Effect::Restores(moved) => {
                extent = Extent::with_record(extent.bytes.wrapping_add_signed(moved));
            }
            Effect::Returns => return Some(extent),
            Effect::Saves(_) | Effect::Leaves => return None,
            Effect::Other => {}
        }
    }
    None
}

/// Such a stub may have pushed a frame record, which then repeats the link register.
pub fn extent_of_leaf_stub(jvm: &mut Jvm, frame: CallFrame) -> Extent {
    if matches!(effect_at(jvm, frame.pc.wrapping_sub(4)), Effect::Saves(-16)) {
        return Extent::with_record(16);
    }
    let recorded = jvm.by_frame_record(frame).filter(|caller| Some(caller.pc) == jvm.link());
    match recorded {
        Some(caller) if jvm.interpreted_place(frame).is_none() => {
            Extent::with_record(caller.sp.wrapping_sub(frame.sp))
        }
        _ => Extent::ENTERED,
    }
}

/// A frame that is in a call is innermost only if the link register leads back to the interpreter.
pub fn is_innermost_interpreted(
    jvm: &mut Jvm,
    frame: CallFrame,
    registers: &Registers,
) -> Option<bool> {
    let link = Isa::Aarch64.code_address(registers.get(LINK).ok()?);
    Some(jvm.slot(frame, LAST_SP)? == 0 || jvm.interpreter.contains(&link))
}

/// The register in which the interpreter is told its caller's stack pointer.
fn sender_sp_register(jvm: &Jvm) -> u64 {
    if jvm.layout.version >= 20 { 19 } else { 13 }
}

pub fn has_set_sender_sp(jvm: &mut Jvm, pc: u64) -> bool {
    let copy_of_sp = 0x9100_03e0 | sender_sp_register(jvm);
    (4..LONGEST_ADAPTER).step_by(4).map(|back| pc.wrapping_sub(back)).find_map(|address| {
        let is_copy = jvm.number(address, 0, 4)? == copy_of_sp;
        (is_copy || matches!(effect_at(jvm, address), Effect::Leaves)).then_some(is_copy)
    }) == Some(true)
}

pub fn transit(jvm: &mut Jvm, frame: CallFrame, registers: &Registers) -> Option<Transit> {
    let sp = registers.get(sender_sp_register(jvm)).ok()?;
    ensure!(sp.wrapping_sub(frame.sp) < LARGEST_FRAME);
    // The new frame's record is there before the rest of it.
    let caller = match (frame.sp..sp).contains(&frame.fp) {
        true => CallFrame { sp, ..jvm.by_frame_record(frame)? },
        false => CallFrame { pc: jvm.link()?, sp, fp: frame.fp, is_return: true },
    };
    // In a return the registers are left over from the last call, and only the link is right.
    ensure!(left_to_take_down(jvm, frame.pc).is_none());
    Some(Transit { caller, callee: Some(registers.get(CALLEE).ok()?) })
}

pub fn stack_switch_at(jvm: &mut Jvm, address: u64) -> Option<u64> {
    // ldr x8, [x28, offset]; mov sp, x8
    ensure!(address.is_multiple_of(4));
    let (load, copy) = (jvm.number(address, 0, 4)?, jvm.number(address, 4, 4)?);
    (load & 0xffc0_03ff == 0xf940_0388 && copy == 0x9100_011f).then_some((load >> 10 & 0xfff) * 8)
}
