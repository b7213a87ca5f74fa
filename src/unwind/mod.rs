//! The native tracer. It follows CFI wherever there is some, and frame pointers elsewhere.
//!
//! A warm frame costs one lookup in the `cache`, which gives a `rule` that needs only the program
//! counter, stack pointer and frame pointer. On a miss, `mappings` finds the module and `cfi` the
//! row. The rare row that needs another register makes the walk start again and track them all.

mod cache;
mod cfi;
mod cursor;
mod guess;
pub mod hotspot;
mod identify;
mod image;
pub mod loader;
mod mappings;
mod memory;
mod rule;

use stackbeat_format::{HOTSPOT_TRACER, Outcome};

use crate::arch::register::{FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER};
use crate::arch::{self, Context};
use crate::payload::NativeFrame;
use crate::sampler::Sampler;
use crate::settings::Settings;
use cfi::{Failure, Registers, Row};
pub use cursor::Cursor;
use hotspot::layout::Layout;
pub use image::Image;
use mappings::Mapping;
pub use memory::{KnownStack, Memory, OwnMemory};
use rule::{Kind, Rule};

/// A caller's frame lies above its callee's, except where the thread changed stacks. Allowing that
/// only a few times ends a walk that goes in circles.
const MAX_STACK_CHANGES: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    CachedRules,
    /// Interprets every row, to keep track of every register.
    AllRegisters,
    /// CFI for the first step, which may be in a function with no frame yet.
    FramePointers,
}

#[derive(Clone, Copy)]
struct Frame {
    pc: u64,
    sp: u64,
    fp: u64,
    /// Whether `pc` follows a call, and is not an interrupted instruction.
    is_return: bool,
}

impl Frame {
    #[inline]
    fn of(registers: &Registers, is_return: bool) -> Self {
        let get = |register| registers.get(register as u64).unwrap_or(0);
        Self { pc: get(RETURN_ADDRESS), sp: get(STACK_POINTER), fp: get(FRAME_POINTER), is_return }
    }

    /// A call that never returns can be the last instruction of its function.
    #[inline]
    fn address_in_code(&self) -> u64 {
        self.pc.wrapping_sub(self.is_return.into())
    }
}

enum End {
    Root,
    Broken,
    TooDeep,
    NeedsAllRegisters,
    /// The walk has come to this frame of a JVM's generated code.
    InJava(Frame),
}

/// Call while no walk runs. The ids of modules and methods belong to one recording.
pub fn forget_modules() {
    mappings::forget_all();
    hotspot::forget_methods();
}

struct Walk<'a> {
    sampler: &'a Sampler,
    memory: OwnMemory,
    /// Empty unless the HotSpot tracer is on.
    java_code: core::ops::Range<u64>,
    /// The current frame's, and the one before that. Both are confirmed to be there.
    mapping: Mapping,
    earlier_mapping: Mapping,
    /// All that is known of the frame at `registers_depth`.
    registers: Registers,
    registers_depth: usize,
}

/// Fills `frames` from the innermost, and returns how many there are.
#[inline]
pub fn walk(
    sampler: &Sampler,
    context: &Context,
    known_stack: &KnownStack,
    frames: &mut [u64],
) -> (usize, Outcome) {
    let by_frame_pointers = sampler.settings().has(Settings::FRAME_POINTERS);
    let mut method = if by_frame_pointers { Method::FramePointers } else { Method::CachedRules };
    let jvm = Layout::get().filter(|_| sampler.settings().traces(HOTSPOT_TRACER));
    loop {
        let registers = Registers::all(context.registers());
        let first = Frame::of(&registers, false);
        let mut walk = Walk {
            sampler,
            memory: OwnMemory::at(first.sp, known_stack),
            java_code: jvm.map_or(0..0, hotspot::bounds),
            mapping: Mapping::NONE,
            earlier_mapping: Mapping::NONE,
            registers,
            registers_depth: 0,
        };
        let (count, end) = walk.run_with_java(jvm, first, method, frames);
        let outcome = match end {
            End::NeedsAllRegisters if method == Method::CachedRules => {
                method = Method::AllRegisters;
                continue;
            }
            End::Broken | End::NeedsAllRegisters | End::InJava(_) => {
                return (count, Outcome::Truncated);
            }
            End::Root => Outcome::Complete,
            End::TooDeep => Outcome::StackOverflow,
        };
        walk.memory.remember(known_stack);
        return (count, outcome);
    }
}

impl Walk<'_> {
    #[inline]
    fn run_with_java(
        &mut self,
        jvm: Option<&'static Layout>,
        mut frame: Frame,
        method: Method,
        frames: &mut [u64],
    ) -> (usize, End) {
        let mut count = 0;
        loop {
            let (depth, end) = self.run(frame, method, frames, count);
            let (End::InJava(java), Some(jvm)) = (&end, jvm) else { return (depth, end) };
            let was_interrupted = !java.is_return && self.registers_depth == depth;
            let register = arch::hotspot::Scratch::read(|number| self.registers.get(number).ok())
                .filter(|_| was_interrupted);
            match hotspot::walk(
                jvm,
                &self.sampler.channel,
                &mut self.memory,
                (*java, register),
                (frames, depth),
            ) {
                (depth, Ok(caller)) => {
                    (frame, count, self.registers_depth) = (caller, depth, usize::MAX)
                }
                (depth, Err(end)) => return (depth, end),
            }
        }
    }

    /// Goes on after the first `count` of `frames`.
    #[inline]
    fn run(
        &mut self,
        mut frame: Frame,
        method: Method,
        frames: &mut [u64],
        count: usize,
    ) -> (usize, End) {
        let mut stack_changes = 0;
        let mut came_by_frame_pointer = false;
        for (depth, word) in frames.iter_mut().enumerate().skip(count) {
            if self.java_code.contains(&frame.pc) {
                return (depth, End::InJava(frame));
            }
            let address = frame.address_in_code();
            let ignores_cfi = method == Method::FramePointers && depth > 0;
            let rule = if ignores_cfi { self.enter_module(address) } else { self.rule_at(address) };
            if frame.is_return && !self.mapping.holds(address) && !self.can_return_to(frame.pc) {
                return (depth, End::Broken);
            }
            *word = NativeFrame::new(frame.pc, self.mapping.addend, frame.is_return).0;
            let caller = match rule.kind() {
                Kind::FromStackPointer | Kind::FromFramePointer
                    if method != Method::AllRegisters =>
                {
                    self.follow_rule(frame, rule).ok_or(End::Broken)
                }
                Kind::Root => Err(End::Root),
                Kind::NoCfi => self.guess(frame, came_by_frame_pointer, ignores_cfi),
                _ => self.follow_row(frame, depth),
            };
            let caller = match caller {
                Ok(caller) => caller,
                Err(end) => return (depth + 1, end),
            };
            if caller.sp <= frame.sp {
                stack_changes += 1;
                if stack_changes > MAX_STACK_CHANGES
                    || (caller.sp, caller.pc) == (frame.sp, frame.pc)
                {
                    return (depth + 1, End::Broken);
                }
            }
            came_by_frame_pointer = rule.kind() == Kind::NoCfi && caller.fp != frame.fp;
            frame = caller;
        }
        (frames.len(), End::TooDeep)
    }

    /// Also makes the address's mapping the current one.
    #[inline]
    fn rule_at(&mut self, address: u64) -> Rule {
        match cache::get(address) {
            Some((rule, tag)) if tag == self.mapping.tag || self.enter_tagged(tag) => rule,
            _ => self.learn_rule(address),
        }
    }

    #[inline]
    fn enter_tagged(&mut self, tag: mappings::Tag) -> bool {
        core::mem::swap(&mut self.mapping, &mut self.earlier_mapping);
        if self.mapping.tag != tag {
            self.mapping = Mapping::with_tag(&mut self.memory, tag).unwrap_or(Mapping::NONE);
        }
        self.mapping.tag == tag
    }

    /// Makes the address's mapping the current one, and reads no CFI.
    #[inline]
    fn enter_module(&mut self, address: u64) -> Rule {
        if !self.mapping.holds(address) {
            core::mem::swap(&mut self.mapping, &mut self.earlier_mapping);
            if !self.mapping.holds(address) {
                let found = Mapping::at(self.sampler, &mut self.memory, address);
                self.mapping = found.unwrap_or(Mapping::NONE);
            }
        }
        Rule::NO_CFI
    }

    #[cold]
    fn learn_rule(&mut self, address: u64) -> Rule {
        self.enter_module(address);
        if !self.mapping.holds(address) {
            return Rule::NO_CFI;
        }
        let row = Row::find(&mut self.memory, self.mapping.eh_frame_header, address);
        let rule = row.as_ref().map_or(Rule::NO_CFI, Rule::of);
        cache::put(address, rule, self.mapping.tag);
        rule
    }

    /// Outside every module, only generated code has return addresses.
    #[cold]
    fn can_return_to(&mut self, address: u64) -> bool {
        !self.memory.is_on_stack(address) && arch::follows_call(&mut self.memory, address)
    }

    #[inline]
    fn follow_rule(&mut self, frame: Frame, rule: Rule) -> Option<Frame> {
        let base = if rule.kind() == Kind::FromStackPointer { frame.sp } else { frame.fp };
        let sp = base.wrapping_add(rule.cfa_offset());
        let pc = self.memory.stack_word(sp.wrapping_sub(rule.return_address_below_cfa()))?;
        let fp = match rule.frame_pointer_below_cfa() {
            0 => frame.fp,
            below => self.memory.stack_word(sp.wrapping_sub(below))?,
        };
        Some(Frame { pc, sp, fp, is_return: true })
    }

    #[cold]
    fn follow_row(&mut self, frame: Frame, depth: usize) -> Result<Frame, End> {
        if self.registers_depth != depth {
            self.registers = Registers::only(frame.pc, frame.sp, frame.fp);
        }
        let row =
            Row::find(&mut self.memory, self.mapping.eh_frame_header, frame.address_in_code())
                .ok_or(End::Broken)?;
        self.registers = row.apply(&mut self.memory, &self.registers).map_err(|why| match why {
            Failure::UnknownRegister => End::NeedsAllRegisters,
            Failure::Unreadable => End::Broken,
        })?;
        self.registers_depth = depth + 1;
        Ok(Frame::of(&self.registers, !row.is_signal_frame))
    }
}
