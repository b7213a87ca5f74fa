//! The space of a handler: the thread that it interrupted, in this process.
//!
//! A warm frame's rule comes from the `cache`. On a miss, `mappings` finds the module and `cfi` the
//! row.

use stackbeat_format::{HOTSPOT_TRACER, Outcome};

use super::cfi::{Registers, Row};
use super::hotspot::Hotspot;
use super::hotspot::layout::Layout;
use super::isa::Isa;
use super::mappings::{Mapping, Tag};
use super::rule::Rule;
use super::space::{Frame, Space};
use super::walk::{Method, walk};
use super::{KnownStack, Memory, OwnMemory, cache, loader};
use crate::arch::{Context, guarded_load};
use crate::payload::NativeFrame;
use crate::sampler::Sampler;
use crate::settings::Settings;

struct OwnSpace<'a> {
    sampler: &'a Sampler,
    context: &'a Context,
    memory: OwnMemory,
    /// The current frame's, and the one before that. Both are confirmed to be there.
    mapping: Mapping,
    earlier_mapping: Mapping,
}

/// Fills `words` from the innermost frame, and returns how many there are.
#[inline]
pub fn walk_own(
    sampler: &Sampler,
    context: &Context,
    known_stack: &KnownStack,
    words: &mut [u64],
) -> (usize, Outcome) {
    let by_frame_pointers = sampler.settings().has(Settings::FRAME_POINTERS);
    let method = if by_frame_pointers { Method::FramePointers } else { Method::CachedRules };
    let memory = OwnMemory::at(first_frame(context).sp, known_stack);
    let mut space = OwnSpace {
        sampler,
        context,
        memory,
        mapping: Mapping::NONE,
        earlier_mapping: Mapping::NONE,
    };
    let (count, outcome) = walk(&mut space, method, words);
    if outcome != Outcome::Truncated {
        space.memory.remember(known_stack);
    }
    (count, outcome)
}

#[inline]
fn first_frame(context: &Context) -> Frame {
    let registers = context.registers();
    let [pc, sp, fp] = [Isa::program_counter, Isa::stack_pointer, Isa::frame_pointer]
        .map(|number| registers.get(number(Isa::HOST)).copied().unwrap_or(0));
    Frame { pc, sp, fp, is_return: false }
}

impl OwnSpace<'_> {
    #[inline]
    fn enter_tagged(&mut self, tag: Tag) -> bool {
        core::mem::swap(&mut self.mapping, &mut self.earlier_mapping);
        if self.mapping.tag != tag {
            self.mapping = Mapping::with_tag(&mut self.memory, tag).unwrap_or(Mapping::NONE);
        }
        self.mapping.tag == tag
    }

    #[cold]
    fn learn_rule(&mut self, address: u64) -> Rule {
        let row = self.row_at(address);
        let rule = Rule::learn(Isa::HOST, &mut self.memory, address, row.as_ref());
        if self.mapping.holds(address) {
            cache::put(address, rule, self.mapping.tag);
        }
        rule
    }
}

impl Memory for OwnSpace<'_> {
    #[inline]
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        self.memory.aligned_word(address)
    }

    #[inline]
    fn mapped_word(&mut self, address: u64) -> Option<u64> {
        guarded_load(address)
    }

    #[inline]
    fn stack_word(&mut self, address: u64) -> Option<u64> {
        self.memory.stack_word(address)
    }

    #[inline]
    fn is_on_stack(&self, address: u64) -> bool {
        self.memory.is_on_stack(address)
    }
}

impl Space for OwnSpace<'_> {
    const MAY_LACK_REGISTERS: bool = false;

    #[inline]
    fn isa(&self) -> Isa {
        Isa::HOST
    }

    #[inline]
    fn first_frame(&self) -> Frame {
        first_frame(self.context)
    }

    fn first_registers(&self) -> Registers {
        Registers::all(&self.context.registers())
    }

    #[inline]
    fn enter_module(&mut self, address: u64) {
        if !self.mapping.holds(address) {
            core::mem::swap(&mut self.mapping, &mut self.earlier_mapping);
            if !self.mapping.holds(address) {
                let found = Mapping::at(self.sampler, &mut self.memory, address);
                self.mapping = found.unwrap_or(Mapping::NONE);
            }
        }
    }

    #[inline]
    fn rule_at(&mut self, address: u64) -> Rule {
        match cache::get(address) {
            Some((rule, tag)) if tag == self.mapping.tag || self.enter_tagged(tag) => rule,
            _ => self.learn_rule(address),
        }
    }

    fn row_at(&mut self, address: u64) -> Option<Row> {
        self.enter_module(address);
        let header = self.mapping.holds(address).then_some(self.mapping.eh_frame_header)?;
        Row::find(&mut self.as_memory(), header, address)
    }

    #[inline]
    fn is_in_module(&self, address: u64) -> bool {
        self.mapping.holds(address)
    }

    #[inline]
    fn word_for(&mut self, frame: Frame) -> u64 {
        NativeFrame::new(frame.pc, self.mapping.addend, frame.is_return).0
    }

    fn is_entry_frame(&self, stack_pointer: u64) -> bool {
        loader::is_entry_frame(stack_pointer)
    }

    #[inline]
    fn jvm<'j>(&self) -> Option<Hotspot<'j>>
    where
        Self: 'j,
    {
        self.sampler.settings().traces(HOTSPOT_TRACER).then_some(())?;
        let (channel, process) = (&self.sampler.channel, self.sampler.process());
        Some(Hotspot { layout: Layout::get()?, channel, process })
    }
}
