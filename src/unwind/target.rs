//! What a walk asks of the program that it walks.

use core::ops::Range;

use super::cfi::{Registers, Row};
use super::frame_word::NativeFrame;
use super::isa::Isa;
use super::rule::Rule;
use super::{CallFrame, Memory};

/// One thread's registers and memory, and the modules of its process. A walk stays in
/// one module for many frames, so the target remembers the last that it entered: the current module.
pub trait UnwindTarget: Memory + Sized {
    /// Whether the first frame can come with no frame pointer or link register.
    const MAY_LACK_REGISTERS: bool;

    fn isa(&self) -> Isa;

    fn first_frame(&self) -> CallFrame;

    fn first_registers(&self) -> Registers;

    /// Makes the address's module the current one, and reads no CFI.
    fn enter_module(&mut self, address: u64);

    /// Also enters the address's module.
    fn rule_at(&mut self, address: u64) -> Rule;

    /// May take any number of steps by cached rules, for which it fills `words` and moves `frame`.
    /// Returns that number, and `rule_at` of the frame that it has come to. If that frame is in a
    /// runtime's `generated` code, any rule will do.
    #[inline]
    fn step_cached_frames(
        &mut self,
        frame: &mut CallFrame,
        _words: &mut [u64],
        _generated: &Range<u64>,
    ) -> (usize, Rule) {
        (0, self.rule_at(frame.address_in_code()))
    }

    /// Also enters the address's module.
    fn row_at(&mut self, address: u64) -> Option<Row>;

    /// Whether the current module holds the address.
    fn is_in_module(&self, address: u64) -> bool;

    /// What the stack records for a frame in the current module.
    fn word_for(&mut self, frame: CallFrame) -> u64;

    /// What the stack records where a caller may be missing.
    fn word_for_doubt(&mut self) -> u64 {
        NativeFrame::DOUBT
    }

    /// No table that the target can read describes this frame, which is so deep in the stack.
    fn note_undescribed(&mut self, _frame: CallFrame, _depth: usize) {}

    /// Whether a frame with this stack pointer is the process's entry point.
    fn is_entry_frame(&self, stack_pointer: u64) -> bool;

    /// A return address without its signature or tag.
    #[inline]
    fn code_address(&self, stored: u64) -> u64 {
        self.isa().code_address(stored)
    }

    /// Cold code reads through this, so that it is compiled once and not for each target.
    fn as_memory(&mut self) -> &mut dyn Memory {
        self
    }
}
