//! Call frame information: how to get from any instruction to its caller's registers.
//!
//! gimli does this too, but has paths to a panic and cannot read through [`Memory`]. It checks
//! this interpreter in the tests.

mod entry;
mod expression;
#[cfg(test)]
mod oracle;
mod program;

use super::Memory;
use crate::arch::register::{COUNT, FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER};

/// How to find the canonical frame address: the caller's stack pointer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cfa {
    pub register: u64,
    pub offset: i64,
    /// The address of an expression that overrides the other two.
    pub expression: Option<u64>,
}

/// Where the caller's value of a register is. Offsets are from the CFA.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Saved {
    #[default]
    Unchanged,
    Undefined,
    At(i64),
    Is(i64),
    InRegister(u64),
    AtExpression(u64),
    IsExpression(u64),
}

/// The rules that hold at one address.
#[derive(Clone, Copy, Debug, Default)]
pub struct Row {
    pub cfa: Cfa,
    pub registers: [Saved; COUNT],
    /// The caller was interrupted, and made no call.
    pub is_signal_frame: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// The rule needs a register that the walk has not kept track of.
    UnknownRegister,
    Unreadable,
}

/// One frame's registers, as far as they are known.
#[derive(Clone, Copy)]
pub struct Registers {
    values: [u64; COUNT],
    known: u32,
}

impl Registers {
    #[inline]
    pub fn all(values: [u64; COUNT]) -> Self {
        Self { values, known: u32::MAX }
    }

    #[inline]
    pub fn only(pc: u64, sp: u64, fp: u64) -> Self {
        let mut values = [0; COUNT];
        (values[RETURN_ADDRESS], values[STACK_POINTER], values[FRAME_POINTER]) = (pc, sp, fp);
        Self { values, known: 1 << RETURN_ADDRESS | 1 << STACK_POINTER | 1 << FRAME_POINTER }
    }

    #[inline]
    pub fn get(&self, register: u64) -> Result<u64, Failure> {
        let value = self.values.get(register as usize).ok_or(Failure::Unreadable)?;
        if self.known >> register & 1 == 1 { Ok(*value) } else { Err(Failure::UnknownRegister) }
    }
}

impl Row {
    /// `None` if the module whose `.eh_frame_hdr` is at `header` has no CFI for the address.
    #[inline(never)]
    pub fn find(memory: &mut impl Memory, header: u64, address: u64) -> Option<Self> {
        let entry = entry::find(memory, header, address)?;
        program::row_at(memory, &entry, address)
    }

    /// The caller's registers. Its program counter and stack pointer are known.
    pub fn apply(
        &self,
        memory: &mut impl Memory,
        callee: &Registers,
    ) -> Result<Registers, Failure> {
        let cfa = match self.cfa.expression {
            Some(block) => expression::evaluate(memory, block, callee, None)?,
            None => callee.get(self.cfa.register)?.wrapping_add_signed(self.cfa.offset),
        };
        let mut caller = Registers { values: [0; COUNT], known: 0 };
        for (number, (saved, value)) in self.registers.iter().zip(&mut caller.values).enumerate() {
            let restored = match *saved {
                Saved::Unchanged if number == STACK_POINTER => Ok(cfa),
                Saved::Unchanged if number != RETURN_ADDRESS => callee.get(number as u64),
                Saved::Unchanged | Saved::Undefined => Err(Failure::Unreadable),
                Saved::InRegister(other) => callee.get(other),
                Saved::Is(offset) => Ok(cfa.wrapping_add_signed(offset)),
                Saved::At(offset) => {
                    memory.word(cfa.wrapping_add_signed(offset)).ok_or(Failure::Unreadable)
                }
                Saved::IsExpression(block) => {
                    expression::evaluate(memory, block, callee, Some(cfa))
                }
                Saved::AtExpression(block) => {
                    expression::evaluate(memory, block, callee, Some(cfa))
                        .and_then(|address| memory.word(address).ok_or(Failure::Unreadable))
                }
            };
            match restored {
                Ok(restored) => (*value, caller.known) = (restored, caller.known | 1 << number),
                Err(failure) if matches!(number, STACK_POINTER | RETURN_ADDRESS) => {
                    return Err(failure);
                }
                Err(_) => {}
            }
        }
        Ok(caller)
    }
}
