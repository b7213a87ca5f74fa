//! What the instructions of a program tell where its CFI is missing, or describes only the body of a
//! function. Each instruction set has a file with the same functions.

mod aarch64;
pub(super) mod arm;
mod x86_64;

use core::ops::Range;

use super::Memory;
use super::cfi::{Registers, Row, Saved};
use super::isa::Isa;
use super::rule::Rule;

const LONGEST_FUNCTION: u64 = 64 << 10;

/// Calls the function of that name in the instruction set's module.
macro_rules! for_isa {
    ($isa:expr, $($call:tt)*) => {
        match $isa {
            Isa::X86_64 => x86_64::$($call)*,
            Isa::Aarch64 => aarch64::$($call)*,
            Isa::Arm => arm::$($call)*,
        }
    };
}

impl Rule {
    /// The rule at `address`, which has that row or none.
    pub fn learn(isa: Isa, memory: &mut impl Memory, address: u64, row: Option<&Row>) -> Self {
        match row {
            _ if isa.is_signal_return(memory, address) => Self::GENERAL,
            _ if isa == Isa::Arm && arm::is_outermost_call(memory, address) => Self::ROOT,
            Some(row) if row.return_address() == Saved::Undefined => Self::ROOT,
            Some(row) => match Self::simple(isa, row) {
                Some(rule) if isa == Isa::Aarch64 => {
                    aarch64::rule_at_edge(memory, address, row, rule).unwrap_or(rule)
                }
                rule => rule.unwrap_or(Self::GENERAL),
            },
            None => Self::NO_CFI,
        }
    }
}

impl Isa {
    /// The rule at a function's first instruction.
    pub(crate) const fn entry_rule(self) -> Rule {
        for_isa!(self, ENTRY_RULE)
    }

    /// The rule, if the instruction at `pc` runs while the frame pointer is still, or again, the
    /// caller's.
    #[inline]
    pub(crate) fn rule_without_record(self, memory: &mut impl Memory, pc: u64) -> Option<Rule> {
        for_isa!(self, rule_without_record(memory, pc))
    }

    /// Where the call before `return_address` went, if it was a direct one.
    #[inline]
    pub(crate) fn direct_call_target(
        self,
        memory: &mut impl Memory,
        return_address: u64,
    ) -> Option<u64> {
        for_isa!(self, direct_call_target(memory, return_address))
    }

    /// Whether the bytes before `address` can be a call instruction.
    #[inline]
    pub(crate) fn follows_call(self, memory: &mut impl Memory, address: u64) -> bool {
        for_isa!(self, follows_call(memory, address))
    }

    /// If the code at `address` only jumps on, as a PLT entry does: the GOT entry that says where.
    #[inline]
    pub(crate) fn jump_stub_slot(self, memory: &mut impl Memory, address: u64) -> Option<u64> {
        for_isa!(self, jump_stub_slot(memory, address))
    }

    /// Whether the function at `address` starts by saving the frame pointer.
    #[inline]
    pub(crate) fn begins_frame_record(self, memory: &mut impl Memory, address: u64) -> bool {
        for_isa!(self, begins_frame_record(memory, address))
    }

    /// Whether any of these instructions can be one that points the frame pointer at a new record.
    pub(crate) fn sets_frame_pointer_in(self, memory: &mut impl Memory, code: Range<u64>) -> bool {
        code.into_iter().any(|address| match self {
            Self::X86_64 => x86_64::sets_frame_pointer_at(memory, address),
            Self::Aarch64 => aarch64::sets_frame_pointer_at(memory, address),
            Self::Arm => true,
        })
    }

    /// Whether any of them can put variables where a leaf would have its return address.
    pub(crate) fn reserves_stack_in(self, memory: &mut impl Memory, mut code: Range<u64>) -> bool {
        self == Self::X86_64 && code.any(|address| x86_64::reserves_stack_at(memory, address))
    }

    /// Whether `pc` is in code that only jumps on, as a PLT entry does.
    pub(crate) fn is_in_jump_stub(self, memory: &mut impl Memory, pc: u64) -> bool {
        let earlier_instructions = if self == Self::X86_64 { 0 } else { 3 };
        let mut starts = (0..=earlier_instructions).map(|back| pc.wrapping_sub(4 * back));
        starts.any(|start| self.jump_stub_slot(memory, start).is_some())
    }

    /// How far the prologue of `row`'s function puts the stack pointer below the frame pointer.
    #[inline]
    pub(crate) fn bytes_below_record(self, memory: &mut impl Memory, row: &Row) -> u64 {
        for_isa!(self, bytes_below_record(memory, row))
    }

    /// Whether the function has a prologue, and from there to `pc` nothing like `alloca`.
    #[inline]
    pub(crate) fn has_fixed_frame(self, memory: &mut impl Memory, function: u64, pc: u64) -> bool {
        pc.wrapping_sub(function) < LONGEST_FUNCTION
            && for_isa!(self, has_fixed_frame(memory, function, pc))
    }

    /// Whether `address` is in code that returns from a signal handler, and has no CFI to trust.
    #[inline]
    pub(crate) fn is_signal_return(self, memory: &mut impl Memory, address: u64) -> bool {
        self.place_of_interrupted_registers(memory, address).is_some()
    }

    /// In code that returns from a handler: how far above the stack pointer the registers are.
    #[inline]
    fn place_of_interrupted_registers(self, memory: &mut impl Memory, address: u64) -> Option<u64> {
        match self {
            Self::X86_64 => None,
            Self::Aarch64 => aarch64::place_of_interrupted_registers(memory, address),
            Self::Arm => arm::place_of_interrupted_registers(memory, address),
        }
    }

    /// In code that returns from a handler: the registers that the signal interrupted.
    pub(crate) fn interrupted_registers(
        self,
        memory: &mut impl Memory,
        address: u64,
        sp: u64,
    ) -> Option<Registers> {
        let mut slot = sp.wrapping_add(self.place_of_interrupted_registers(memory, address)?);
        let mut registers = Registers::all(&[]);
        for number in 0..self.register_count() {
            registers.set(number, self.stack_word(memory, slot)?);
            slot = slot.wrapping_add(self.word_bytes());
        }
        Some(registers)
    }
}
