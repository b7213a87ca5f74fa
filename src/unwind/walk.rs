//! The one walk, for a handler's own stack, a copy of one, a blocked thread's, or a snapshot.
//!
//! A warm frame costs one `rule`, which needs only the program counter, stack pointer and frame
//! pointer. The rare row that needs another register makes the walk start again and track them all.

use core::ops::Range;

use stackbeat_format::Outcome;

use super::cfi::{Registers, Row, RowError, Saved};
use super::rule::{Rule, RuleKind};
use super::{CallFrame, UnwindTarget};

/// A caller's frame lies above its callee's, except where the thread changed stacks. Allowing that
/// only a few times ends a walk that goes in circles.
const MAX_STACK_CHANGES: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strategy {
    CachedRules,
    /// Interprets every row, to keep track of every register.
    AllRegisters,
    /// CFI for the first step, which may be in a function with no frame yet.
    FramePointers,
}

/// Why a walk goes no further.
#[derive(Clone, Copy)]
pub enum End {
    Root,
    /// The caller cannot be found for certain.
    Broken,
    TooDeep,
    /// A row needs a register that the walk has not kept track of.
    NeedsAllRegisters,
}

/// What a [`RuntimeUnwinder`] makes of a frame.
pub enum Attempt {
    /// It has unwound all that was its own, and this is the caller.
    Completed(CallFrame),
    NotMyFrame,
    Aborted(End),
}

/// Unwinds the frames of a language's runtime that CFI alone does not explain.
pub trait RuntimeUnwinder<T> {
    /// Where the runtime has code that no row describes. At most one runtime of a walk has any.
    fn generated_code(&self, _target: &mut T) -> Range<u64> {
        0..0
    }

    /// The walk offers each frame in generated code, with no row. It also offers each frame whose
    /// `row` it would have to interpret. For that `stack` has room for one word, which replaces the
    /// native frame.
    fn try_unwind(
        &self,
        walk: &mut Walk<T>,
        frame: CallFrame,
        row: Option<&Row>,
        stack: &mut FrameWords,
    ) -> Attempt;
}

/// The frames that a walk has found so far, innermost first.
pub struct FrameWords<'a> {
    words: &'a mut [u64],
    count: usize,
}

impl FrameWords<'_> {
    #[inline]
    pub fn push(&mut self, word: u64) -> Result<(), End> {
        *self.words.get_mut(self.count).ok_or(End::TooDeep)? = word;
        self.count += 1;
        Ok(())
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// The outermost so far.
    pub fn last(&self) -> Option<u64> {
        self.words.get(self.count.checked_sub(1)?).copied()
    }

    /// Keeps the innermost `count`.
    #[inline]
    pub fn truncate(&mut self, count: usize) {
        self.count = self.count.min(count);
    }
}

pub struct Walk<'a, T> {
    pub target: &'a mut T,
    pub strategy: Strategy,
    runtimes: &'a [&'a dyn RuntimeUnwinder<T>],
    /// All that is known of the frame with this stack pointer and program counter.
    tracked: Option<((u64, u64), Registers)>,
    /// The last guess may have passed over a caller.
    pub(super) may_have_skipped: bool,
}

/// Fills `words` from the innermost frame, and returns how many there are.
#[inline]
pub fn walk<T: UnwindTarget>(
    target: &mut T,
    runtimes: &[&dyn RuntimeUnwinder<T>],
    mut strategy: Strategy,
    words: &mut [u64],
) -> (usize, Outcome) {
    loop {
        let mut walk = Walk { target, strategy, runtimes, tracked: None, may_have_skipped: false };
        let (count, end) = walk.run(words);
        let outcome = match end {
            End::NeedsAllRegisters if strategy == Strategy::CachedRules => {
                strategy = Strategy::AllRegisters;
                continue;
            }
            End::Broken | End::NeedsAllRegisters => Outcome::Truncated,
            End::Root => Outcome::Complete,
            End::TooDeep => Outcome::StackOverflow,
        };
        return (count, outcome);
    }
}

impl<T: UnwindTarget> Walk<'_, T> {
    /// Takes turns with the runtimes until the stack ends.
    #[inline]
    fn run(&mut self, words: &mut [u64]) -> (usize, End) {
        let (mut frame, mut count) = (self.target.first_frame(), 0);
        loop {
            (count, frame) = match self.run_native(frame, words, count) {
                (count, Ok(generated)) => (count, generated),
                (count, Err(end)) => return (count, end),
            };
            let stack = &mut FrameWords { words, count };
            (frame, count) = match self.offer(frame, None, stack) {
                Attempt::Completed(caller) => (caller, stack.count),
                Attempt::NotMyFrame => return (count, End::Broken),
                Attempt::Aborted(end) => return (stack.count, end),
            };
        }
    }

    #[inline]
    fn offer(&mut self, frame: CallFrame, row: Option<&Row>, stack: &mut FrameWords) -> Attempt {
        let runtimes = self.runtimes.iter();
        let mut attempts = runtimes.map(|runtime| runtime.try_unwind(self, frame, row, stack));
        attempts.find(|it| !matches!(it, Attempt::NotMyFrame)).unwrap_or(Attempt::NotMyFrame)
    }

    /// Goes on after the first `count` of `words`, up to the next frame in generated code.
    #[inline]
    fn run_native(
        &mut self,
        mut frame: CallFrame,
        words: &mut [u64],
        mut count: usize,
    ) -> (usize, Result<CallFrame, End>) {
        let mut ranges = self.runtimes.iter().map(|runtime| runtime.generated_code(self.target));
        let generated = ranges.find(|code| !code.is_empty()).unwrap_or(0..0);
        let (start, bytes) = (generated.start, generated.end.wrapping_sub(generated.start));
        let is_generated = |pc: u64| pc.wrapping_sub(start) < bytes;
        let strategy = self.strategy;
        let mut stack_changes = 0;
        let mut came_by_frame_pointer = false;
        while count < words.len() {
            if is_generated(frame.pc) {
                return (count, Ok(frame));
            }
            let ignores_cfi = strategy == Strategy::FramePointers && count > 0;
            let rule = match strategy {
                Strategy::CachedRules => {
                    let free = words.get_mut(count..).unwrap_or_default();
                    let (steps, rule) =
                        self.target.step_cached_frames(&mut frame, free, &generated);
                    came_by_frame_pointer &= steps == 0;
                    count += steps;
                    if is_generated(frame.pc) {
                        return (count, Ok(frame));
                    }
                    rule
                }
                _ if ignores_cfi => {
                    self.target.enter_module(frame.address_in_code());
                    Rule::NO_CFI
                }
                _ => self.target.rule_at(frame.address_in_code()),
            };
            let address = frame.address_in_code();
            if frame.is_return
                && !self.target.is_in_module(address)
                && !self.can_return_to(frame.pc)
            {
                return (count, Err(End::Broken));
            }
            let Some(word) = words.get_mut(count) else { break };
            *word = self.target.word_for(frame);
            count += 1;
            if rule.kind() == RuleKind::NoCfi && !ignores_cfi {
                self.target.note_undescribed(frame, count - 1);
            }
            let is_arm = self.target.isa().is_arm();
            let caller = match rule.kind() {
                _ if is_arm && !frame.is_return => self.leave_interrupted_arm(frame, rule, word),
                RuleKind::FromStackPointer | RuleKind::FromFramePointer
                    if strategy != Strategy::AllRegisters =>
                {
                    match self.follow_rule(frame, rule) {
                        Some(caller) => Ok(caller),
                        None if T::MAY_LACK_REGISTERS => self.follow_row(frame, rule, word),
                        None => Err(End::Broken),
                    }
                }
                RuleKind::Root => Err(End::Root),
                RuleKind::NoCfi => {
                    let caller = self.guess(frame, came_by_frame_pointer, ignores_cfi);
                    if core::mem::take(&mut self.may_have_skipped)
                        && let Some(word) = words.get_mut(count).filter(|_| caller.is_ok())
                    {
                        (*word, count) = (self.target.word_for_doubt(), count + 1);
                    }
                    caller
                }
                _ => self.follow_row(frame, rule, word),
            };
            let caller = match caller {
                Ok(caller) => caller,
                Err(end) => return (count, Err(end)),
            };
            if caller.sp <= frame.sp {
                stack_changes += 1;
                if stack_changes > MAX_STACK_CHANGES
                    || (caller.sp, caller.pc) == (frame.sp, frame.pc)
                {
                    return (count, Err(End::Broken));
                }
            }
            // On arm64, bionic ends a thread's stack with zeros. Elsewhere they mean a wrong step.
            if cfg!(all(target_os = "android", target_arch = "aarch64"))
                && (caller.pc, caller.fp) == (0, 0)
                && rule.kind() != RuleKind::NoCfi
            {
                return (count, Err(End::Root));
            }
            if is_arm && caller.is_return && caller.pc == 0 {
                return (count, Err(End::Root));
            }
            came_by_frame_pointer = rule.kind() == RuleKind::NoCfi && caller.fp != frame.fp;
            // Field by field, since a plain copy moves the padding too.
            frame = CallFrame { ..caller };
        }
        (count, Err(End::TooDeep))
    }

    /// Whether the address follows a call, or starts a signal's return. This tells a return address
    /// in generated code from a stray number.
    #[cold]
    pub fn can_return_to(&mut self, address: u64) -> bool {
        let isa = self.target.isa();
        !self.target.is_on_stack(address)
            && (isa.follows_call(self.target, address)
                || isa.is_signal_return(self.target, address))
    }

    #[inline]
    pub(super) fn follow_rule(&mut self, frame: CallFrame, rule: Rule) -> Option<CallFrame> {
        let isa = self.target.isa();
        let base = if rule.kind() == RuleKind::FromStackPointer { frame.sp } else { frame.fp };
        let sp = base.wrapping_add(rule.cfa_offset());
        let pc = match (rule.return_address_below_cfa(), isa.link_register()) {
            (0, Some(link)) if !frame.is_return => {
                self.registers_of(frame).get(link as u64).ok()?
            }
            (0, Some(_)) => return None,
            (below, _) => isa.stack_word(self.target, sp.wrapping_sub(below))?,
        };
        let fp = match rule.frame_pointer_below_cfa() {
            0 => frame.fp,
            below => isa.stack_word(self.target, sp.wrapping_sub(below))?,
        };
        Some(CallFrame { pc: self.target.code_address(pc), sp, fp, is_return: true })
    }

    /// As far as they are known.
    pub fn registers_of(&self, frame: CallFrame) -> Registers {
        let first = self.target.first_frame();
        match &self.tracked {
            Some((place, registers)) if *place == (frame.sp, frame.pc) => *registers,
            _ if (frame.sp, frame.pc) == (first.sp, first.pc) => self.target.first_registers(),
            _ => Registers::of(self.target.isa(), frame),
        }
    }

    /// Steps by the frame's whole row. A runtime may replace the frame's `word` with one of its own.
    #[cold]
    pub(super) fn follow_row(
        &mut self,
        frame: CallFrame,
        rule: Rule,
        word: &mut u64,
    ) -> Result<CallFrame, End> {
        let (isa, address) = (self.target.isa(), frame.address_in_code());
        if isa.is_signal_return(self.target, address) {
            let registers =
                isa.interrupted_registers(self.target, address, frame.sp).ok_or(End::Broken)?;
            return Ok(self.track(registers, false));
        }
        let mut row = self.target.row_at(address).ok_or(End::Broken)?;
        if row.may_change_stacks {
            return self.leave_system_stack(frame, &row).ok_or(End::Broken);
        }
        if !frame.is_return {
            rule.correct(isa, &mut row);
        }
        // Arm's assembler gives this row to code whose author described nothing.
        if isa.is_arm() && frame.is_return && row.return_address() == Saved::Unchanged {
            return Err(End::Broken);
        }
        let stack = &mut FrameWords { words: core::slice::from_mut(word), count: 0 };
        match self.offer(frame, Some(&row), stack) {
            Attempt::Completed(caller) => Ok(caller),
            Attempt::Aborted(end) => Err(end),
            Attempt::NotMyFrame => {
                let callee = self.registers_for(frame, &row);
                self.apply(&row, &callee)
            }
        }
    }

    /// The frame's registers, with those that `row` needs if a search of the stack finds them.
    #[inline]
    pub fn registers_for(&mut self, frame: CallFrame, row: &Row) -> Registers {
        let mut registers = self.registers_of(frame);
        if T::MAY_LACK_REGISTERS {
            self.recover_registers(frame, row, &mut registers);
        }
        registers
    }

    /// The caller of the frame that has this row and these registers.
    #[inline]
    pub fn apply(&mut self, row: &Row, callee: &Registers) -> Result<CallFrame, End> {
        match row.apply(self.target.isa(), &mut self.target.as_memory(), callee) {
            Ok(caller) => Ok(self.track(caller, !row.is_signal_frame)),
            Err(RowError::UnknownRegister) => Err(End::NeedsAllRegisters),
            Err(RowError::Unreadable) => Err(End::Broken),
        }
    }

    /// Remembers the registers for the next step, and returns their frame.
    pub(super) fn track(&mut self, registers: Registers, is_return: bool) -> CallFrame {
        let mut frame = registers.frame(self.target.isa(), is_return);
        frame.pc = self.target.code_address(frame.pc);
        self.tracked = Some(((frame.sp, frame.pc), registers));
        frame
    }
}
