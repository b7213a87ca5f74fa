//! What an Arm or Thumb instruction does to the stack, to registers and to the flow of control.

use super::{arm_constant, arm_word, half, signed, thumb_distance, thumb_pair};
use crate::unwind::Memory;

const IP: u32 = 12;
pub const SP: u32 = 13;
pub const LR: u32 = 14;
pub const PC: u32 = 15;
pub const ALWAYS: u32 = 14;
/// The condition of `cbz` and `cbnz`, which the flags do not decide.
pub const EITHER_WAY: u32 = 15;

/// Addresses of code have the Thumb bit.
#[derive(Clone, Copy)]
pub enum Effect {
    /// It changes these registers, one bit for each, in ways that are not followed.
    Changes(u32),
    Adds {
        to: u32,
        from: u32,
        constant: u32,
    },
    /// Moves words at `offset` from the stack pointer, which then moves by `step`.
    Transfers {
        is_load: bool,
        registers: RegisterList,
        offset: u32,
        step: u32,
    },
    Calls,
    Branches(u32),
    JumpsTo(u32),
    /// A PLT entry's or a veneer's jump to some function.
    LeavesStub,
    /// Thumb's `it`, with its operand.
    StartsBlock(u32),
    /// A trap, or a jump to a computed address.
    Ends,
}

impl Effect {
    /// Whether the next instruction runs next.
    pub fn goes_on(mut self) -> bool {
        match &mut self {
            Self::Transfers { is_load: true, registers, .. } => registers.all(|it| it != PC),
            Self::Changes(_) | Self::Adds { .. } | Self::Transfers { .. } => true,
            _ => false,
        }
    }
}

const NOTHING: Effect = Effect::Changes(0);

/// Registers in the order of their words: four bits for each, from the lowest, below a set bit.
#[derive(Clone, Copy)]
pub struct RegisterList(u128);

impl RegisterList {
    fn of(registers: impl DoubleEndedIterator<Item = u32>) -> Self {
        Self(registers.rev().fold(1, |list, register| list << 4 | u128::from(register)))
    }
}

impl Iterator for RegisterList {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        let first = (self.0 > 1).then_some(self.0 as u32 & 15)?;
        self.0 >>= 4;
        Some(first)
    }
}

pub struct Instruction {
    pub effect: Effect,
    pub bytes: u32,
    /// Its own. That of an `it` block comes on top.
    pub condition: u32,
}

pub fn decode(memory: &mut impl Memory, pc: u32) -> Option<Instruction> {
    let at = pc & !1;
    if pc & 1 == 0 {
        let word = arm_word(memory, at.into())?;
        let effect = arm(memory, at, word);
        return Some(Instruction { effect, bytes: 4, condition: (word >> 28).min(ALWAYS) });
    }
    let first = half(memory, at.into())?;
    let (bytes, (effect, condition)) = match first {
        ..0xe800 => (2, narrow(memory, at, first)),
        _ => (4, thumb_pair(memory, at.into()).map(|pair| wide(memory, at, pair))?),
    };
    Some(Instruction { effect, bytes, condition })
}

fn bit(word: u32, number: u32) -> bool {
    word >> number & 1 == 1
}

fn register(word: u32, lowest_bit: u32) -> u32 {
    word >> lowest_bit & 15
}

fn changes(register: u32) -> Effect {
    if register == PC { Effect::Ends } else { Effect::Changes(1 << register) }
}

fn adds(to: u32, from: u32, constant: u32) -> Effect {
    match (to, from) {
        (PC, _) if constant == 0 && from != PC => Effect::JumpsTo(from),
        (PC, _) | (_, PC) => changes(to),
        _ => Effect::Adds { to, from, constant },
    }
}

fn up_or_down(is_up: bool, bytes: u32) -> u32 {
    if is_up { bytes } else { bytes.wrapping_neg() }
}

fn transfers(is_load: bool, base: u32, registers: RegisterList, offset: u32, step: u32) -> Effect {
    if base == SP {
        return Effect::Transfers { is_load, registers, offset, step };
    }
    let loaded = registers.filter(|_| is_load).fold(0, |all, register| all | 1 << register);
    let changed = loaded | u32::from(step != 0) << base;
    match base {
        _ if !bit(changed, PC) => Effect::Changes(changed),
        IP | PC if loaded == 1 << PC => Effect::LeavesStub,
        _ => Effect::Ends,
    }
}

/// The offset applies before the access, after it, or both.
fn indexed(
    is_load: bool,
    base: u32,
    list: RegisterList,
    by: u32,
    before: bool,
    after: bool,
) -> Effect {
    transfers(is_load, base, list, if before { by } else { 0 }, if after { by } else { 0 })
}

fn one(register: u32) -> RegisterList {
    RegisterList::of([register].into_iter())
}

/// `ldm` and `stm`, which both encodings lay out alike.
fn multiple(word: u32) -> Effect {
    let (is_before, is_up, bytes) = (bit(word, 24), bit(word, 23), (word as u16).count_ones() * 4);
    let lowest = if is_up { 0 } else { bytes.wrapping_neg() };
    let offset = lowest.wrapping_add(if is_before == is_up { 4 } else { 0 });
    let step = if bit(word, 21) { up_or_down(is_up, bytes) } else { 0 };
    let registers = RegisterList::of((0..16).filter(|&register| bit(word, register)));
    transfers(bit(word, 20), register(word, 16), registers, offset, step)
}

/// Floating point and vectors, which both encodings lay out alike.
fn coprocessor(word: u32) -> Effect {
    let (base, target) = (register(word, 16), register(word, 12));
    match word & 0x0ff0_0000 {
        0x0c50_0000 => Effect::Changes(1 << base | 1 << target),
        _ if word & 0x0e20_0000 == 0x0c20_0000 => {
            adds(base, base, up_or_down(bit(word, 23), (word & 0xff) * 4))
        }
        _ if word & 0x0f10_0010 == 0x0e10_0010 && target != PC => changes(target),
        _ => NOTHING,
    }
}

fn arm(memory: &mut impl Memory, at: u32, word: u32) -> Effect {
    const BX_IP: u32 = 0xe12f_ff1c;
    let (base, target, source) = (register(word, 16), register(word, 12), register(word, 0));
    let (is_load, is_up, before) = (bit(word, 20), bit(word, 23), bit(word, 24));
    let after = !before || bit(word, 21);
    let other_transfer = |loaded: u32| match loaded | u32::from(after) << base {
        changed if bit(changed, PC) => Effect::Ends,
        changed => Effect::Changes(changed),
    };
    let opcode = word >> 21 & 15;
    match word >> 25 & 7 {
        5 if word >> 28 == 15 || before => Effect::Calls,
        _ if word >> 28 == 15 => NOTHING,
        5 => Effect::Branches(at.wrapping_add(8).wrapping_add(signed(word, 24) << 2)),
        _ if word & 0x0fff_fff0 == 0x012f_ff10 => adds(PC, source, 0),
        _ if word & 0x0fff_fff0 == 0x012f_ff30 => Effect::Calls,
        // `bkpt` and `udf`.
        _ if matches!(word & 0x0ff0_00f0, 0x0120_0070 | 0x07f0_00f0) => Effect::Ends,
        // Veneers: `add pc, pc, ip`, `add pc, ip, pc`, and `add ip, ip, pc` with its jump.
        _ if matches!(word, 0xe08f_f00c | 0xe08c_f00f) => Effect::LeavesStub,
        _ if word == 0xe08c_c00f && arm_word(memory, u64::from(at) + 4) == Some(BX_IP) => {
            Effect::LeavesStub
        }
        // Any case of a switch will do, so these take the first: of gcc's branches, or LLVM's offsets.
        _ if word & 0x0fff_fff0 == 0x008f_f100 => Effect::Branches(at.wrapping_add(8)),
        _ if word & 0x0ff0_fff0 == 0x0080_f000 => match arm_word(memory, u64::from(at) + 4) {
            Some(offset) if offset == signed(offset, 20) & !3 => {
                Effect::Branches(at.wrapping_add(4).wrapping_add(offset))
            }
            _ => Effect::Ends,
        },
        // Exclusive accesses and multiplications.
        0 if word & 0xf0 == 0x90 && before => changes(target),
        0 if word & 0xf0 == 0x90 => Effect::Changes(1 << base | u32::from(is_up) << target),
        // `ldrd` and `strd`.
        0 if word & 0x0050_00d0 == 0x0040_00d0 => {
            let by = up_or_down(is_up, word >> 4 & 0xf0 | source);
            let pair = RegisterList::of([target, target | 1].into_iter());
            indexed(!bit(word, 5), base, pair, by, before, after)
        }
        0 if word & 0x90 == 0x90 && is_load => other_transfer(1 << target),
        0 if word & 0xf0 == 0xd0 => other_transfer(3 << target),
        0 if word & 0x90 == 0x90 => other_transfer(0),
        // `movw` and `movt`, then comparisons and what shares their opcodes.
        1 if word & 0x01b0_0000 == 0x0100_0000 => changes(target),
        0 | 1 if (8..12).contains(&opcode) => NOTHING,
        0 if opcode == 13 && word & 0xff0 == 0 => adds(target, source, 0),
        1 if opcode == 2 || opcode == 4 => {
            adds(target, base, up_or_down(opcode == 4, arm_constant(word)))
        }
        0 | 1 => changes(target),
        2 if !bit(word, 22) => {
            indexed(is_load, base, one(target), up_or_down(is_up, word & 0xfff), before, after)
        }
        3 if bit(word, 4) => Effect::Changes(1 << target & !(1 << PC)),
        2 | 3 => other_transfer(u32::from(is_load) << target),
        4 => multiple(word),
        7 if before => changes(0),
        _ => coprocessor(word),
    }
}

fn is_table_of_branches(memory: &mut impl Memory, at: u32) -> bool {
    [0, 4].into_iter().all(|offset| {
        thumb_pair(memory, u64::from(at) + offset).is_some_and(|it| it & 0xf800_d000 == 0xf000_9000)
    })
}

/// A Thumb instruction of two bytes, and its condition.
fn narrow(memory: &mut impl Memory, at: u32, code: u32) -> (Effect, u32) {
    const BX_IP: u32 = 0x4760;
    let (low, middle, high, byte) = (code & 7, code >> 3 & 7, code >> 8 & 7, code & 0xff);
    let (any_target, any_source) = (code >> 4 & 8 | low, register(code, 3));
    let branch = |distance: u32| Effect::Branches(at.wrapping_add(5).wrapping_add(distance));
    let effect = match code {
        0x1c00..0x2000 => adds(low, middle, up_or_down(!bit(code, 9), code >> 6 & 7)),
        0x3000..0x4000 => adds(high, high, up_or_down(!bit(code, 11), byte)),
        // Comparisons.
        0x2800..0x3000 | 0x4200..0x4240 | 0x4280..0x4300 | 0x4500..0x4600 => NOTHING,
        // A veneer's `add ip, pc`.
        0x44fc if half(memory, u64::from(at) + 2) == Some(BX_IP) => Effect::LeavesStub,
        0x4400..0x4500 => changes(any_target),
        // LLVM's `mov pc` into the table of branches that follows, at the next multiple of 4.
        0x4687..0x46f0
            if any_target == PC && is_table_of_branches(memory, at.wrapping_add(5) & !3) =>
        {
            Effect::Branches(at.wrapping_add(5) & !3 | 1)
        }
        0x4600..0x4700 => adds(any_target, any_source, 0),
        // `bx pc`, which goes on in Arm code.
        0x4778 => Effect::Branches(at.wrapping_add(4) & !3),
        0x4700..0x4780 => Effect::JumpsTo(any_source),
        0x4780..0x4800 => Effect::Calls,
        0x2000..0x2800 | 0x4800..0x5000 | 0xa000..0xa800 | 0xc000..0xc800 => changes(high),
        ..0x1c00 | 0x4000..0x4400 | 0x5600..0x6000 | 0xb200..0xb300 | 0xba00..0xbb00 => {
            changes(low)
        }
        0x6000..0x9000 if bit(code, 11) => changes(low),
        0x9000..0xa000 => transfers(bit(code, 11), SP, one(high), byte * 4, 0),
        0xa800..0xb000 => adds(high, SP, byte * 4),
        0xb000..0xb100 => adds(SP, SP, up_or_down(!bit(code, 7), (code & 0x7f) * 4)),
        // `push` and `pop`, as their wide forms.
        0xb400..0xb600 => multiple(0xe92d_0000 | (code & 0x100) << 6 | byte),
        0xbc00..0xbe00 => multiple(0xe8bd_0000 | (code & 0x100) << 7 | byte),
        _ if code & 0xf500 == 0xb100 => {
            return (branch(code >> 3 & 0x40 | code >> 2 & 0x3e), EITHER_WAY);
        }
        0xbe00..0xbf00 | 0xde00..0xdf00 => Effect::Ends,
        0xbf00..0xc000 if code & 15 != 0 => Effect::StartsBlock(byte),
        0xc800..0xd000 => Effect::Changes(byte | 1 << high),
        0xd000..0xde00 => return (branch(signed(byte, 8) << 1), code >> 8 & 15),
        0xdf00..0xe000 => changes(0),
        0xe000.. => branch(signed(code, 11) << 1),
        _ => NOTHING,
    };
    (effect, ALWAYS)
}

/// The constant of a wide Thumb instruction: a repeated byte, or a rotated one.
fn thumb_constant(bits: u32) -> u32 {
    let byte = bits & 0xff;
    match bits >> 8 {
        0 => byte,
        1 => byte * 0x0001_0001,
        2 => byte * 0x0100_0100,
        3 => byte * 0x0101_0101,
        _ => (byte | 0x80).rotate_right(bits >> 7),
    }
}

/// A Thumb instruction of four bytes, and its condition.
fn wide(memory: &mut impl Memory, at: u32, pair: u32) -> (Effect, u32) {
    let (base, target, result) = (register(pair, 16), register(pair, 12), register(pair, 8));
    let branch = |distance: u32| Effect::Branches(at.wrapping_add(5).wrapping_add(distance));
    // With the program counter for its result, an instruction is a comparison.
    let computes = if result == PC { NOTHING } else { changes(result) };
    let effect = match pair >> 25 {
        0x74 if !bit(pair, 22) => multiple(pair),
        // `tbb` and `tbh`. Any case of a switch will do, so this takes the first.
        0x74 if pair & 0xffff_ffe0 == 0xe8df_f000 => {
            let mask = if bit(pair, 4) { 0xffff } else { 0xff };
            half(memory, u64::from(at) + 4).map_or(Effect::Ends, |case| branch((case & mask) * 2))
        }
        0x74 if pair & 0x0120_0000 == 0 && bit(pair, 20) => changes(target),
        0x74 if pair & 0x0120_0000 == 0 => NOTHING,
        0x74 => {
            let by = up_or_down(bit(pair, 23), (pair & 0xff) * 4);
            let both = RegisterList::of([target, result].into_iter());
            indexed(bit(pair, 20), base, both, by, bit(pair, 24), bit(pair, 21))
        }
        0x75 if pair & 0xffef_70f0 == 0xea4f_0000 => adds(result, register(pair, 0), 0),
        0x75 | 0x7d if pair >> 23 != 0x1f7 => computes,
        // Long multiplications, and divisions.
        0x7d => Effect::Changes((1 << target | 1 << result) & !(1 << PC)),
        0x76 | 0x77 if pair >> 24 != 0xef => coprocessor(pair),
        0x78..=0x7b if !bit(pair, 15) => {
            let bits = pair >> 15 & 0x800 | pair >> 4 & 0x700 | pair & 0xff;
            match pair >> 21 & 31 {
                _ if result == PC => NOTHING,
                8 => adds(result, base, thumb_constant(bits)),
                13 => adds(result, base, thumb_constant(bits).wrapping_neg()),
                16 => adds(result, base, bits),
                21 => adds(result, base, bits.wrapping_neg()),
                _ => computes,
            }
        }
        0x78..=0x7b if bit(pair, 14) => Effect::Calls,
        0x78..=0x7b if bit(pair, 12) => branch(thumb_distance(pair)),
        0x78..=0x7b if register(pair, 22) < ALWAYS => {
            let high = (pair >> 26 & 1) << 20 | (pair >> 11 & 1) << 19 | (pair >> 13 & 1) << 18;
            let low = (pair >> 16 & 0x3f) << 12 | (pair & 0x7ff) << 1;
            return (branch(signed(high | low, 21)), register(pair, 22));
        }
        0x78..=0x7b if pair & 0xfff0_f000 == 0xf7f0_a000 => Effect::Ends,
        0x7c => wide_transfer(pair),
        _ => NOTHING,
    };
    (effect, ALWAYS)
}

/// A load or store of one register, or of vector elements.
fn wide_transfer(pair: u32) -> Effect {
    let (base, target, is_load) = (register(pair, 16), register(pair, 12), bit(pair, 20));
    if bit(pair, 24) && !is_load {
        return if register(pair, 0) == PC { NOTHING } else { changes(base) };
    }
    let is_word = pair >> 21 & 3 == 2;
    let (by, before, after) = match pair {
        _ if bit(pair, 23) || base == PC => (pair & 0xfff, true, false),
        _ if bit(pair, 11) => (up_or_down(bit(pair, 9), pair & 0xff), bit(pair, 10), bit(pair, 8)),
        _ if is_load && (is_word || target != PC) => return changes(target),
        _ => return NOTHING,
    };
    match is_word {
        true => indexed(is_load, base, one(target), by, before, after),
        // With the program counter for its target, it only fetches into the cache.
        false => {
            Effect::Changes((u32::from(is_load) << target | u32::from(after) << base) & 0x7fff)
        }
    }
}
