//! Unwinds a thread from outside it, where code may allocate: a copy of its stack, the stack itself
//! while the thread is blocked, or a snapshot.

pub mod live;
pub mod maps;
mod modules;
pub mod snapshot;
pub mod tables;
pub mod target;

use stackbeat_format::{ART_TRACER, Loss, Outcome};

use crate::channel::Channel;
use crate::unwind::Memory;
use crate::unwind::cfi::{Failure, Registers, Row};
use crate::unwind::hotspot::Hotspot;
use crate::unwind::hotspot::layout::Layout;
use crate::unwind::isa::Isa;
use crate::unwind::rule::Rule;
use crate::unwind::space::{Frame, Space};
use crate::unwind::walk::{Method, walk};
use tables::Tables;
use target::{Source, Target};

/// With nothing to tell where a blocked thread's stack ends, this much counts as being on it.
const ASSUMED_STACK_BYTES: u64 = 1 << 12;

/// One thread at one moment.
pub struct ThreadImage<'a> {
    pub time_ns: u64,
    pub registers: Registers,
    /// The address of a copy of its stack, and the copy. `None` if the thread stands still.
    pub copy: Option<(u64, &'a [u64])>,
}

/// The unwinder of one process.
pub struct Outside {
    /// The process's id in the channel.
    process: u32,
    pub target: Target,
    tables: Tables,
    /// The JVM whose frames are followed.
    pub jvm: Option<Layout>,
    /// The stack pointer with which the process began, or 0.
    pub first_stack_pointer: u64,
}

impl Outside {
    pub fn new(process: u32, isa: Isa, source: Box<dyn Source>) -> Self {
        let (target, tables) = (Target::new(isa, source), Tables::new());
        Self { process, target, tables, jvm: None, first_stack_pointer: 0 }
    }

    /// Fills `words` from the innermost frame, and returns how many there are. Modules and methods
    /// are entered in the channel's catalog.
    pub fn walk(
        &mut self,
        channel: &Channel,
        thread: &ThreadImage,
        words: &mut [u64],
    ) -> (usize, Outcome) {
        let Self { process, target, tables, jvm, first_stack_pointer } = self;
        target.forget_blocks();
        if channel.settings().traces(ART_TRACER) {
            tables.art.get_or_insert_default();
        }
        tables.begin_walk(target, thread.time_ns);
        let mut space = Overlay {
            audience: (channel, *process),
            thread,
            target,
            tables,
            jvm: jvm.as_ref(),
            first_stack_pointer: *first_stack_pointer,
            ran_past_copy: false,
        };
        let (count, outcome) = walk(&mut space, Method::CachedRules, words);
        match outcome {
            Outcome::Truncated if space.ran_past_copy => _ = channel.count(Loss::CopyOverflows),
            Outcome::StackOverflow => _ = channel.count(Loss::StackOverflows),
            _ => {}
        }
        if tables.has_met_damage {
            channel.count(Loss::UnreadableRuntimeData);
        }
        (0..std::mem::take(&mut target.rereads)).for_each(|_| _ = channel.count(Loss::MapRereads));
        (count, outcome)
    }
}

/// Addresses inside the copy come from the copy, and all others from the process.
struct Overlay<'a> {
    audience: modules::Audience<'a>,
    thread: &'a ThreadImage<'a>,
    target: &'a mut Target,
    tables: &'a mut Tables,
    jvm: Option<&'a Layout>,
    first_stack_pointer: u64,
    ran_past_copy: bool,
}

impl Overlay<'_> {
    fn copied_word(&self, address: u64) -> Option<u64> {
        let (start, copy) = self.thread.copy?;
        copy.get((address.checked_sub(start)? / 8) as usize).copied()
    }
}

impl Memory for Overlay<'_> {
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        self.copied_word(address).or_else(|| self.tables.aligned_word(self.target, address))
    }

    /// Past the copy the thread has moved on, and its stack would give another moment's frames.
    fn stack_word(&mut self, address: u64) -> Option<u64> {
        address.is_multiple_of(8).then_some(())?;
        let Some((start, _)) = self.thread.copy else { return self.target.aligned_word(address) };
        let word = self.copied_word(address);
        self.ran_past_copy = word.is_none() && address.wrapping_sub(start) < 1 << 26;
        word
    }

    fn is_on_stack(&self, address: u64) -> bool {
        self.copied_word(address).is_some()
            || address.wrapping_sub(self.first_frame().sp) < ASSUMED_STACK_BYTES
    }
}

impl Space for Overlay<'_> {
    const MAY_LACK_REGISTERS: bool = true;

    fn isa(&self) -> Isa {
        self.target.isa
    }

    fn first_frame(&self) -> Frame {
        self.thread.registers.frame(self.isa(), false)
    }

    fn first_registers(&self) -> Registers {
        self.thread.registers
    }

    fn enter_module(&mut self, address: u64) {
        self.tables.enter(self.target, self.audience, address);
    }

    fn rule_at(&mut self, address: u64) -> Rule {
        self.enter_module(address);
        self.tables.rule(self.target, self.audience.0)
    }

    fn row_at(&mut self, address: u64) -> Option<Row> {
        self.enter_module(address);
        self.tables.row(self.target, self.audience.0)
    }

    fn is_in_module(&self, address: u64) -> bool {
        self.tables.holds(address)
    }

    fn word_for(&mut self, frame: Frame) -> u64 {
        self.tables.word_for(self.target, self.audience.0, frame)
    }

    fn interpreted_frame(&mut self, row: &Row, known: &Registers) -> Result<Option<u64>, Failure> {
        if self.tables.art.is_none() {
            return Ok(None);
        }
        let pc = row.dex_pc(self.isa(), &mut self.as_memory(), known)?;
        Ok(pc.and_then(|pc| self.tables.interpreted(self.target, self.audience.0, pc)))
    }

    fn code_address(&self, stored: u64) -> u64 {
        self.isa().code_address(stored) & self.target.code_mask
    }

    fn is_entry_frame(&self, stack_pointer: u64) -> bool {
        self.first_stack_pointer.abs_diff(stack_pointer) <= 16
    }

    fn jvm<'j>(&self) -> Option<Hotspot<'j>>
    where
        Self: 'j,
    {
        let (channel, process) = self.audience;
        Some(Hotspot { layout: self.jvm?, channel, process })
    }
}
