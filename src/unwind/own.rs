//! What a handler unwinds: the thread that it interrupted, in this process.
//!
//! A warm frame's rule comes from the thread's `last_stack`, or else from the `cache`. On a miss,
//! `known_modules` finds the module and `cfi` the row.

use core::ops::Range;

use stackbeat_format::Outcome;

use super::cache::TaggedRule;
use super::cfi::{Exidx, Registers, Row};
use super::copy_hints::{CodeKey, CopyHints, UndescribedFrame};
use super::frame_word::{FunctionStart, NativeFrame};
use super::isa::Isa;
use super::known_modules::{KnownModule, Tag};
use super::last_stack::{LastStackRules, LastStackStore, Step};
use super::rule::{Rule, RuleKind};
use super::{CallFrame, KnownStack, Memory, OwnMemory, Registry, UnwindTarget, cache, loader};
use crate::arch::{Context, guarded_load};

/// What a walk has for the logger beside its frames.
#[derive(Default)]
pub struct Findings<'a> {
    /// Room for the [`FunctionStart`] of each address that is met for the first time.
    pub starts: &'a mut [[u8; FunctionStart::BYTES]],
    pub start_count: usize,
    /// `None` if no copy of the stack is to be asked for.
    pub hints: Option<&'a CopyHints>,
    pub undescribed: UndescribedFrame,
}

pub struct OwnTarget<'a> {
    pub findings: Findings<'a>,
    registry: &'a dyn Registry,
    context: &'a Context,
    memory: OwnMemory,
    last_stack: Option<LastStackRules<'a>>,
    /// The current module, and the one before it. This walk has confirmed that both are loaded.
    module: KnownModule,
    earlier_module: KnownModule,
}

#[inline]
fn first_frame(context: &Context) -> CallFrame {
    let registers = context.registers();
    let [pc, sp, fp] = [Isa::program_counter, Isa::stack_pointer, Isa::frame_pointer]
        .map(|number| registers.get(number(Isa::HOST)).copied().unwrap_or(0));
    CallFrame { pc, sp, fp, is_return: false }
}

impl Step {
    #[inline]
    fn is_at(&self, frame: &CallFrame) -> bool {
        (self.sp, self.address) == (frame.sp, frame.address_in_code())
    }
}

/// The caller by a simple rule within the known stack. `None` leaves the frame to the walk.
#[inline(always)]
fn plain_caller(frame: CallFrame, rule: Rule, stack: &Range<u64>) -> Option<CallFrame> {
    let base = match rule.kind() {
        RuleKind::FromStackPointer => frame.sp,
        RuleKind::FromFramePointer => frame.fp,
        _ => return None,
    };
    let sp = base.wrapping_add(rule.cfa_offset());
    let saved = |below: u64| {
        let address = sp.wrapping_sub(below);
        let is_on_stack = address.wrapping_sub(stack.start) < stack.end.wrapping_sub(stack.start);
        (below != 0 && is_on_stack).then(|| Isa::HOST.slot(address, guarded_load))?
    };
    ensure!(sp > frame.sp && sp.is_multiple_of(Isa::HOST.word_bytes()));
    ensure!(frame.is_return || Isa::HOST != Isa::Arm);
    let pc = Isa::HOST.code_address(saved(rule.return_address_below_cfa())?);
    let fp = match rule.frame_pointer_below_cfa() {
        0 => frame.fp,
        below => saved(below)?,
    };
    (pc != 0).then_some(CallFrame { pc, sp, fp, is_return: true })
}

impl<'a> OwnTarget<'a> {
    #[inline]
    pub fn new(
        registry: &'a dyn Registry,
        context: &'a Context,
        stack: &KnownStack,
        last_stack: Option<&'a LastStackStore>,
        findings: Findings<'a>,
    ) -> Self {
        let memory = OwnMemory::at(first_frame(context).sp, stack);
        let last_stack = last_stack.and_then(LastStackRules::open);
        let (module, earlier_module) = (KnownModule::NONE, KnownModule::NONE);
        Self { findings, registry, context, memory, last_stack, module, earlier_module }
    }

    /// Keeps what the walk has learnt for the thread's next one.
    #[inline]
    pub fn finish(&mut self, outcome: Outcome, stack: &KnownStack) {
        if outcome != Outcome::Truncated {
            self.memory.remember(stack);
        }
        self.last_stack.take().into_iter().for_each(LastStackRules::close);
    }

    /// Returns whether the module with that tag is still at the address, and so is now the current one.
    #[inline]
    fn enter_tagged(&mut self, tag: Tag, address: u64) -> bool {
        if self.module.tag == tag {
            return true;
        }
        core::mem::swap(&mut self.module, &mut self.earlier_module);
        if self.module.tag != tag {
            let found = KnownModule::with_tag(&mut self.memory, tag, address);
            self.module = found.unwrap_or(KnownModule::NONE);
        }
        self.module.tag == tag
    }

    /// Steps as the walk would, for as long as the last stack matches, the module stays the same,
    /// and frames are plain and on the known stack. Returns how many steps it took.
    #[inline]
    fn follow_last_stack(&mut self, start: &mut CallFrame, words: &mut [u64]) -> usize {
        let Some(last_stack) = &mut self.last_stack else { return 0 };
        let (KnownModule { tag, addend, .. }, stack) = (self.module, self.memory.known_stack());
        let (mut frame, mut count) = (*start, 0);
        for (step, word) in last_stack.ahead().iter().zip(words) {
            if !step.is_at(&frame) || step.rule.tag() != tag {
                break;
            }
            let Some(caller) = plain_caller(frame, step.rule.rule(), &stack) else { break };
            // The pc is in a module and so needs no mask, which leaves one addition in the loop.
            *word = frame.pc.wrapping_add(NativeFrame::new(0, addend, frame.is_return).0);
            (frame, count) = (caller, count + 1);
        }
        last_stack.advance(count);
        *start = frame;
        count
    }

    #[cold]
    fn learn_rule(&mut self, address: u64) -> Rule {
        let row = self.row_at(address);
        let rule = Rule::learn(Isa::HOST, &mut self.memory, address, row.as_ref());
        if self.module.holds(address) {
            cache::put(address, TaggedRule::new(rule, self.module.tag));
            let Findings { starts, start_count, .. } = &mut self.findings;
            let start = row.and_then(|row| FunctionStart::of(&row, address, self.module.addend));
            if let Some((start, place)) = start.zip(starts.get_mut(*start_count)) {
                (*place, *start_count) = (start.to_bytes(), *start_count + 1);
            }
        }
        rule
    }
}

impl Memory for OwnTarget<'_> {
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

impl UnwindTarget for OwnTarget<'_> {
    const MAY_LACK_REGISTERS: bool = false;

    #[inline]
    fn isa(&self) -> Isa {
        Isa::HOST
    }

    #[inline]
    fn first_frame(&self) -> CallFrame {
        first_frame(self.context)
    }

    fn first_registers(&self) -> Registers {
        Registers::all(&self.context.registers())
    }

    #[inline]
    fn enter_module(&mut self, address: u64) {
        if !self.module.holds(address) {
            core::mem::swap(&mut self.module, &mut self.earlier_module);
            if !self.module.holds(address) {
                let found = KnownModule::at(self.registry, &mut self.memory, address);
                self.module = found.unwrap_or(KnownModule::NONE);
            }
        }
    }

    #[inline]
    fn rule_at(&mut self, address: u64) -> Rule {
        match cache::get(address) {
            Some(cached) if self.enter_tagged(cached.tag(), address) => cached.rule(),
            _ => self.learn_rule(address),
        }
    }

    #[inline]
    fn step_cached_frames(
        &mut self,
        frame: &mut CallFrame,
        words: &mut [u64],
        generated: &Range<u64>,
    ) -> (usize, Rule) {
        let mut count = 0;
        while let Some(last_stack) = &mut self.last_stack {
            last_stack.seek(frame.sp);
            let Some(first) = last_stack.ahead().first().copied().filter(|step| step.is_at(frame))
            else {
                break;
            };
            if !self.enter_tagged(first.rule.tag(), first.address) {
                break;
            }
            let steps = self.follow_last_stack(frame, words.get_mut(count..).unwrap_or_default());
            if steps == 0 {
                self.last_stack.iter_mut().for_each(|last_stack| last_stack.advance(1));
                return (count, first.rule.rule());
            }
            count += steps;
        }
        let address = frame.address_in_code();
        if count > 0 && generated.contains(&address) {
            return (count, Rule::NO_CFI);
        }
        let rule = self.rule_at(address);
        if let Some(last_stack) = self.last_stack.as_mut().filter(|_| self.module.holds(address)) {
            last_stack.add(Step {
                sp: frame.sp,
                address,
                rule: TaggedRule::new(rule, self.module.tag),
            });
        }
        (count, rule)
    }

    fn row_at(&mut self, address: u64) -> Option<Row> {
        self.enter_module(address);
        let module = Some(self.module).filter(|module| module.holds(address))?;
        let memory = &mut self.as_memory();
        match Isa::HOST {
            Isa::Arm => Exidx(module.unwind_table).row(memory, address),
            isa => Row::find(memory, module.unwind_table, address)
                .or_else(|| module.go_tables(memory)?.row(isa, memory, address)),
        }
    }

    #[inline]
    fn is_in_module(&self, address: u64) -> bool {
        self.module.holds(address)
    }

    #[inline]
    fn word_for(&mut self, frame: CallFrame) -> u64 {
        NativeFrame::new(frame.pc, self.module.addend, frame.is_return).0
    }

    #[inline(never)]
    fn note_undescribed(&mut self, frame: CallFrame, depth: usize) {
        let Findings { hints: Some(hints), undescribed, .. } = self.findings else { return };
        let address = frame.address_in_code();
        let key = CodeKey::new(address, self.module.addend);
        let is_plain = undescribed.exists()
            || hints.is_useless(key)
            || self.is_entry_frame(frame.sp)
            || (!frame.is_return && Isa::HOST.is_in_jump_stub(&mut self.memory, address));
        if !is_plain {
            self.findings.undescribed = UndescribedFrame { key, address, depth: depth as u64 };
        }
    }

    fn is_entry_frame(&self, stack_pointer: u64) -> bool {
        loader::is_entry_frame(stack_pointer)
    }
}
