//! What a walk asks of the program that it walks.

use core::ops::Range;

use super::Memory;
use super::cfi::{Failure, Registers, Row};
use super::hotspot::{self, Hotspot};
use super::isa::Isa;
use super::rule::Rule;

#[derive(Clone, Copy)]
pub struct Frame {
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
    /// Whether `pc` follows a call, and is not an interrupted instruction.
    pub is_return: bool,
}

impl Frame {
    /// The frame pointer of a thread of which the kernel told only `pc` and `sp`. It is misaligned,
    /// so no read through it succeeds.
    pub const UNKNOWN: u64 = u64::MAX;

    /// A call that never returns can be the last instruction of its function.
    #[inline]
    pub fn address_in_code(&self) -> u64 {
        self.pc.wrapping_sub(self.is_return.into())
    }
}

/// One thread's registers and memory, and the modules of its process. One module is the current.
pub trait Space: Memory + Sized {
    /// Whether the first frame can come with no frame pointer or link register.
    const MAY_LACK_REGISTERS: bool;

    fn isa(&self) -> Isa;

    fn first_frame(&self) -> Frame;

    fn first_registers(&self) -> Registers;

    /// Makes the address's module the current one, and reads no CFI.
    fn enter_module(&mut self, address: u64);

    /// Also enters the address's module.
    fn rule_at(&mut self, address: u64) -> Rule;

    /// May take any number of plain steps, for which it fills `words` and moves `frame`. Returns that
    /// number, and then does as `rule_at` for the frame that it has come to.
    #[inline]
    fn hurry(&mut self, frame: &mut Frame, _words: &mut [u64]) -> (usize, Rule) {
        (0, self.rule_at(frame.address_in_code()))
    }

    /// Also enters the address's module.
    fn row_at(&mut self, address: u64) -> Option<Row>;

    /// Whether the current module holds the address.
    fn is_in_module(&self, address: u64) -> bool;

    /// What the stack records for a frame in the current module.
    fn word_for(&mut self, frame: Frame) -> u64;

    /// Whether a frame with this stack pointer is the process's entry point.
    fn is_entry_frame(&self, stack_pointer: u64) -> bool;

    /// The JVM whose frames the walk is to follow.
    fn jvm<'j>(&self) -> Option<Hotspot<'j>>
    where
        Self: 'j;

    /// Where that JVM's generated code lies.
    #[inline]
    fn java_code(&mut self) -> Range<u64> {
        self.jvm().map_or(0..0, |jvm| hotspot::bounds(jvm.layout, self))
    }

    /// What the stack records for the method that an interpreter's frame is running. It is asked
    /// only of rows whose rule is general.
    fn interpreted_frame(&mut self, _: &Row, _: &Registers) -> Result<Option<u64>, Failure> {
        Ok(None)
    }

    /// A return address without its signature or tag.
    #[inline]
    fn code_address(&self, stored: u64) -> u64 {
        self.isa().code_address(stored)
    }

    /// Through this, cold code is built once for all spaces.
    fn as_memory(&mut self) -> &mut dyn Memory {
        self
    }
}
