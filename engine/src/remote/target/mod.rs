//! What a remote walk unwinds. Addresses inside a thread's copied stack are read from the copy, and
//! all others from the process.
//!
//! The target lasts for one walk. `tables` finds its rules and frames, and keeps them for the next.

mod cache;
mod java;
mod tables;

use stackbeat_sampler::ensure;
use stackbeat_sampler::unwind::cfi::{Registers, Row};
use stackbeat_sampler::unwind::frame_word::NativeFrame;
use stackbeat_sampler::unwind::isa::Isa;
use stackbeat_sampler::unwind::rule::Rule;
use stackbeat_sampler::unwind::{CallFrame, Memory, UnwindTarget};

use super::registry::WalkRegistry;
use crate::art::stack::MachineFrame;
use crate::tracee::{ThreadImage, Tracee};
pub(super) use tables::{CodeOwner, CodeTables};

/// With nothing to tell where a blocked thread's stack ends, this much counts as being on it.
const ASSUMED_STACK_BYTES: u64 = 1 << 12;

/// Most of its methods answer for the address of code that was last entered.
pub(super) struct RemoteTarget<'a> {
    pub registry: &'a WalkRegistry<'a>,
    pub thread: &'a ThreadImage<'a>,
    pub tracee: &'a mut Tracee,
    pub tables: &'a mut CodeTables,
    pub address: u64,
    pub code: CodeOwner,
    /// A frame has lost its name or its caller to data that could not be read.
    pub has_met_damage: bool,
    /// The last read of the stack was above the end of its copy, and near enough to be on that stack.
    pub ran_past_copy: bool,
    /// With ART, a word is an index in here, as a frame can stand for several methods or for none.
    pub frames: Vec<MachineFrame>,
}

impl RemoteTarget<'_> {
    /// Returns the word that stands for the frame.
    pub fn keep(&mut self, frame: MachineFrame) -> u64 {
        self.frames.push(frame);
        self.frames.len() as u64 - 1
    }
}

impl Memory for RemoteTarget<'_> {
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        self.thread.copied_word(address).or_else(|| self.word_outside_copy(address))
    }

    /// Past the copy the thread has moved on, and its stack would give another moment's frames.
    fn stack_word(&mut self, address: u64) -> Option<u64> {
        ensure!(address.is_multiple_of(8));
        let Some(start) = self.thread.copy_start() else {
            return self.tracee.aligned_word(address);
        };
        let word = self.thread.copied_word(address);
        self.ran_past_copy = word.is_none() && address.wrapping_sub(start) < 1 << 26;
        word
    }

    fn is_on_stack(&self, address: u64) -> bool {
        self.thread.copied_word(address).is_some()
            || address.wrapping_sub(self.first_frame().sp) < ASSUMED_STACK_BYTES
    }
}

impl UnwindTarget for RemoteTarget<'_> {
    const MAY_LACK_REGISTERS: bool = true;

    fn isa(&self) -> Isa {
        self.tracee.isa
    }

    fn first_frame(&self) -> CallFrame {
        self.thread.registers.frame(self.isa(), false)
    }

    fn first_registers(&self) -> Registers {
        self.thread.registers
    }

    fn enter_module(&mut self, address: u64) {
        let is_same = std::mem::replace(&mut self.address, address) == address;
        if !is_same && !self.module().is_some_and(|module| module.image.holds(address)) {
            self.code = self.find_owner(address);
        }
    }

    fn rule_at(&mut self, address: u64) -> Rule {
        self.enter_module(address);
        self.facts().rule
    }

    fn row_at(&mut self, address: u64) -> Option<Row> {
        self.enter_module(address);
        let facts = self.facts();
        let from_stack_map = || self.tables.java.row.filter(|(at, _)| *at == address);
        self.tables.cache.row(&facts).or_else(|| from_stack_map().map(|(_, row)| row))
    }

    fn is_in_module(&self, address: u64) -> bool {
        match &self.code {
            CodeOwner::Jit(code) => code.covers.contains(&address),
            CodeOwner::Unreadable | CodeOwner::LostJit => address == self.address,
            _ => self.module().is_some_and(|module| module.image.holds(address)),
        }
    }

    fn word_for(&mut self, frame: CallFrame) -> u64 {
        if self.tables.art.is_none() {
            return self.plain_word(frame);
        }
        let frame = self.frame_in_art(frame);
        self.keep(frame)
    }

    fn word_for_doubt(&mut self) -> u64 {
        match self.tables.art {
            Some(_) => self.keep(MachineFrame::Plain(NativeFrame::DOUBT)),
            None => NativeFrame::DOUBT,
        }
    }

    fn code_address(&self, stored: u64) -> u64 {
        self.isa().code_address(stored) & self.tracee.code_mask
    }

    fn is_entry_frame(&self, stack_pointer: u64) -> bool {
        self.tracee.first_stack_pointer.abs_diff(stack_pointer) <= 16
    }
}
