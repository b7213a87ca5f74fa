//! Call frame information: how to get from any instruction to its caller's registers.
//!
//! gimli does this too, but has paths to a panic and cannot read through [`Memory`]. It checks
//! this interpreter in the tests.

mod exidx;
mod expression;
mod fde;
mod go;
pub mod go_layout;
#[cfg(test)]
mod oracle;
mod program;

use super::isa::{Isa, REGISTER_COUNT};
use super::{CallFrame, Memory};
pub use exidx::Exidx;
pub use expression::evaluate;
pub use fde::functions_in;
pub use go::GoTables;

/// How to find the canonical frame address: the caller's stack pointer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub cfa: Cfa,
    pub registers: [Saved; REGISTER_COUNT],
    pub return_column: u64,
    /// The first address of the function.
    pub function: u64,
    /// The caller was interrupted, and made no call.
    pub is_signal_frame: bool,
    /// It comes from 32-bit Arm's own tables, which say nothing of other instructions.
    pub holds_only_at_calls: bool,
    /// It is of a function of Go's, and holds only while that is on its caller's stack.
    pub may_change_stacks: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowError {
    /// The rule needs a register that the walk has not kept track of.
    UnknownRegister,
    Unreadable,
}

/// One frame's registers, as far as they are known.
#[derive(Clone, Copy)]
pub struct Registers {
    values: [u64; REGISTER_COUNT],
    known: u64,
}

impl Registers {
    const NONE: Self = Self { values: [0; REGISTER_COUNT], known: 0 };

    /// `values` are in the order of their DWARF numbers.
    pub fn all(values: &[u64]) -> Self {
        let mut registers = Self::NONE;
        values.iter().enumerate().for_each(|(number, &value)| registers.set(number, value));
        registers
    }

    /// Only the three that a frame holds.
    pub fn of(isa: Isa, frame: CallFrame) -> Self {
        let mut registers = Self::NONE;
        registers.set(isa.program_counter(), frame.pc);
        registers.set(isa.stack_pointer(), frame.sp);
        if frame.fp != CallFrame::UNKNOWN {
            registers.set(isa.frame_pointer(), frame.fp);
        }
        registers
    }

    pub fn frame(&self, isa: Isa, is_return: bool) -> CallFrame {
        let [pc, sp, fp] = [isa.program_counter(), isa.stack_pointer(), isa.frame_pointer()]
            .map(|number| self.get(number as u64).unwrap_or(CallFrame::UNKNOWN));
        CallFrame { pc, sp, fp, is_return }
    }

    #[inline]
    pub fn get(&self, register: u64) -> Result<u64, RowError> {
        let value = self.values.get(register as usize).ok_or(RowError::Unreadable)?;
        if self.known >> register & 1 == 1 { Ok(*value) } else { Err(RowError::UnknownRegister) }
    }

    pub fn set(&mut self, register: usize, value: u64) {
        if let Some(place) = self.values.get_mut(register) {
            (*place, self.known) = (value, self.known | 1 << register);
        }
    }
}

impl Row {
    /// A row in which no register has changed, and the CFA is `offset` above that register.
    pub fn new(function: u64, (register, offset): (u64, i64), return_column: u64) -> Self {
        Self {
            cfa: Cfa { register, offset, expression: None },
            registers: [Saved::Unchanged; REGISTER_COUNT],
            return_column,
            function,
            is_signal_frame: false,
            holds_only_at_calls: false,
            may_change_stacks: false,
        }
    }

    /// `None` if the module whose `.eh_frame_hdr` is at `header` has no CFI for the address.
    #[inline(never)]
    pub fn find(memory: &mut impl Memory, header: u64, address: u64) -> Option<Self> {
        let entry = fde::find(memory, header, address)?;
        program::row_at(memory, &entry, address)
    }

    /// As `find`, for a header with no table. It is too slow for a handler.
    pub fn scan(memory: &mut impl Memory, header: u64, address: u64) -> Option<Self> {
        let entry = fde::scan(memory, header, address)?;
        program::row_at(memory, &entry, address)
    }

    /// The row of the entry of `.eh_frame` at `entry`, if that holds the address.
    pub fn in_entry(memory: &mut impl Memory, entry: u64, address: u64) -> Option<Self> {
        let entry = fde::read(memory, entry, None).filter(|entry| entry.holds(address))?;
        program::row_at(memory, &entry, address)
    }

    /// The row of the entry at `entry`, in the `.debug_frame` that starts at `section`. The outer
    /// `None` is for a damaged entry, and the inner for one that does not hold the address.
    pub fn in_debug_frame(
        memory: &mut impl Memory,
        (section, address_bytes): (u64, u64),
        entry: u64,
        address: u64,
    ) -> Option<Option<Self>> {
        let entry = fde::read(memory, entry, Some((section, address_bytes)))?;
        if !entry.holds(address) {
            return Some(None);
        }
        program::row_at(memory, &entry, address).map(Some)
    }

    /// Adds these distances to the addresses of the row's function and of its expressions.
    pub fn shift(&mut self, code: u64, expressions: u64) {
        self.function = self.function.wrapping_add(code);
        self.cfa.expression = self.cfa.expression.map(|block| block.wrapping_add(expressions));
        for saved in &mut self.registers {
            if let Saved::AtExpression(block) | Saved::IsExpression(block) = saved {
                *block = block.wrapping_add(expressions);
            }
        }
    }

    /// The expression by which hand-written CFI passes a value to debuggers: it is the rule of a
    /// scratch register, and first pushes and drops the constant `mark`.
    pub fn marked_expression(&self, memory: &mut impl Memory, mark: [u8; 4]) -> Option<u64> {
        let [a, b, c, d] = mark;
        let block = self.registers.iter().find_map(|saved| match *saved {
            // The expression's length takes one byte.
            Saved::IsExpression(block) => {
                (memory.bytes(block.wrapping_add(1))? == [0x0c, a, b, c, d, 0x13]).then_some(block)
            }
            _ => None,
        })?;
        // The expression goes on to read one register. Unless the frame has saved that, as in an
        // epilogue, the value is the caller's.
        let is_callers = matches!(memory.bytes(block.wrapping_add(7)), Some([0x92, register])
            if self.registers.get(usize::from(register)) == Some(&Saved::Unchanged));
        (!is_callers).then_some(block)
    }

    pub fn return_address(&self) -> Saved {
        self.registers.get(self.return_column as usize).copied().unwrap_or(Saved::Undefined)
    }

    /// The caller's registers. Its program counter and stack pointer are known.
    #[inline(never)]
    pub fn apply(
        &self,
        isa: Isa,
        memory: &mut impl Memory,
        callee: &Registers,
    ) -> Result<Registers, RowError> {
        let cfa = match self.cfa.expression {
            Some(block) => expression::evaluate(isa, memory, block, callee, None)?,
            None => callee.get(self.cfa.register)?.wrapping_add_signed(self.cfa.offset),
        };
        let mut caller = Registers::NONE;
        for (number, saved) in self.registers.iter().enumerate() {
            let restored = match *saved {
                Saved::Unchanged if number == isa.stack_pointer() => Ok(cfa),
                Saved::Unchanged if number != isa.program_counter() => callee.get(number as u64),
                Saved::Unchanged | Saved::Undefined => Err(RowError::Unreadable),
                Saved::InRegister(other) => callee.get(other),
                Saved::Is(offset) => Ok(cfa.wrapping_add_signed(offset)),
                Saved::At(offset) => isa
                    .stack_word(memory, cfa.wrapping_add_signed(offset))
                    .ok_or(RowError::Unreadable),
                Saved::IsExpression(block) => {
                    expression::evaluate(isa, memory, block, callee, Some(cfa))
                }
                Saved::AtExpression(block) => {
                    expression::evaluate(isa, memory, block, callee, Some(cfa)).and_then(
                        |address| isa.stack_word(memory, address).ok_or(RowError::Unreadable),
                    )
                }
            };
            let is_vital = number == isa.stack_pointer() || number as u64 == self.return_column;
            match restored {
                Ok(restored) => caller.set(number, restored),
                Err(failure) if is_vital => return Err(failure),
                Err(_) => {}
            }
        }
        caller.set(isa.program_counter(), caller.get(self.return_column)?);
        Ok(caller)
    }
}
