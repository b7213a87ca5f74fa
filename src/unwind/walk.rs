//! The one walk, for a handler's own stack, a copy of one, a blocked thread's, or a snapshot.
//!
//! A warm frame costs one `rule`, which needs only the program counter, stack pointer and frame
//! pointer. The rare row that needs another register makes the walk start again and track them all.

use stackbeat_format::Outcome;

use super::cfi::{Failure, Registers, Saved};
use super::hotspot::{self, Scratch};
use super::rule::{Kind, Rule};
use super::space::{Frame, Space};

/// A caller's frame lies above its callee's, except where the thread changed stacks. Allowing that
/// only a few times ends a walk that goes in circles.
const MAX_STACK_CHANGES: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    CachedRules,
    /// Interprets every row, to keep track of every register.
    AllRegisters,
    /// CFI for the first step, which may be in a function with no frame yet.
    FramePointers,
}

pub(super) enum End {
    Root,
    Broken,
    TooDeep,
    NeedsAllRegisters,
    /// The walk has come to this frame of a JVM's generated code.
    InJava(Frame),
}

pub(super) struct Walk<'a, S> {
    pub space: &'a mut S,
    /// All that is known of the frame with this stack pointer and program counter.
    tracked: Option<((u64, u64), Registers)>,
}

/// Fills `words` from the innermost frame, and returns how many there are.
#[inline]
pub fn walk(space: &mut impl Space, mut method: Method, words: &mut [u64]) -> (usize, Outcome) {
    loop {
        let (count, end) = Walk { space, tracked: None }.run_with_java(method, words);
        let outcome = match end {
            End::NeedsAllRegisters if method == Method::CachedRules => {
                method = Method::AllRegisters;
                continue;
            }
            End::Broken | End::NeedsAllRegisters | End::InJava(_) => Outcome::Truncated,
            End::Root => Outcome::Complete,
            End::TooDeep => Outcome::StackOverflow,
        };
        return (count, outcome);
    }
}

impl<S: Space> Walk<'_, S> {
    #[inline]
    fn run_with_java(&mut self, method: Method, words: &mut [u64]) -> (usize, End) {
        let (mut frame, mut count) = (self.space.first_frame(), 0);
        loop {
            let (depth, end) = self.run(frame, method, words, count);
            let (End::InJava(java), Some(jvm)) = (&end, self.space.jvm()) else {
                return (depth, end);
            };
            let scratch = (!java.is_return).then(|| Scratch::of(&self.registers_of(*java)));
            match hotspot::walk(jvm, self.space, (*java, scratch.flatten()), (words, depth)) {
                (depth, Ok(caller)) => (frame, count) = (caller, depth),
                (depth, Err(end)) => return (depth, end),
            }
        }
    }

    /// Goes on after the first `count` of `words`.
    #[inline]
    fn run(
        &mut self,
        mut frame: Frame,
        method: Method,
        words: &mut [u64],
        mut count: usize,
    ) -> (usize, End) {
        let java_code = self.space.java_code();
        let mut stack_changes = 0;
        let mut came_by_frame_pointer = false;
        while count < words.len() {
            let ignores_cfi = method == Method::FramePointers && count > 0;
            let rule = match method {
                _ if java_code.contains(&frame.pc) => Rule::NO_CFI,
                Method::CachedRules => {
                    let (steps, rule) =
                        self.space.hurry(&mut frame, words.get_mut(count..).unwrap_or_default());
                    came_by_frame_pointer &= steps == 0;
                    count += steps;
                    rule
                }
                _ if ignores_cfi => {
                    self.space.enter_module(frame.address_in_code());
                    Rule::NO_CFI
                }
                _ => self.space.rule_at(frame.address_in_code()),
            };
            if java_code.contains(&frame.pc) {
                return (count, End::InJava(frame));
            }
            let address = frame.address_in_code();
            if frame.is_return && !self.space.is_in_module(address) && !self.can_return_to(frame.pc)
            {
                return (count, End::Broken);
            }
            let Some(word) = words.get_mut(count) else { break };
            *word = self.space.word_for(frame);
            count += 1;
            let is_arm = self.space.isa().is_arm();
            let caller = match rule.kind() {
                _ if is_arm && !frame.is_return => {
                    self.leave_interrupted_arm(frame, rule, method, word)
                }
                Kind::FromStackPointer | Kind::FromFramePointer
                    if method != Method::AllRegisters =>
                {
                    match self.follow_rule(frame, rule) {
                        Some(caller) => Ok(caller),
                        None if S::MAY_LACK_REGISTERS => self.follow_row(frame, rule, method, word),
                        None => Err(End::Broken),
                    }
                }
                Kind::Root => Err(End::Root),
                Kind::NoCfi => self.guess(frame, came_by_frame_pointer, ignores_cfi),
                _ => self.follow_row(frame, rule, method, word),
            };
            let caller = match caller {
                Ok(caller) => caller,
                Err(end) => return (count, end),
            };
            if caller.sp <= frame.sp {
                stack_changes += 1;
                if stack_changes > MAX_STACK_CHANGES
                    || (caller.sp, caller.pc) == (frame.sp, frame.pc)
                {
                    return (count, End::Broken);
                }
            }
            // bionic ends a thread's stack in this way. Elsewhere it is a walk gone wrong.
            if cfg!(all(target_os = "android", target_arch = "aarch64"))
                && (caller.pc, caller.fp) == (0, 0)
                && rule.kind() != Kind::NoCfi
            {
                return (count, End::Root);
            }
            if is_arm && caller.is_return && caller.pc == 0 {
                return (count, End::Root);
            }
            came_by_frame_pointer = rule.kind() == Kind::NoCfi && caller.fp != frame.fp;
            frame = caller;
        }
        (count, End::TooDeep)
    }

    /// Outside every module, only generated code has return addresses.
    #[cold]
    pub fn can_return_to(&mut self, address: u64) -> bool {
        let isa = self.space.isa();
        !self.space.is_on_stack(address)
            && (isa.follows_call(self.space, address) || isa.is_signal_return(self.space, address))
    }

    #[inline]
    pub fn follow_rule(&mut self, frame: Frame, rule: Rule) -> Option<Frame> {
        let isa = self.space.isa();
        let base = if rule.kind() == Kind::FromStackPointer { frame.sp } else { frame.fp };
        let sp = base.wrapping_add(rule.cfa_offset());
        let pc = match (rule.return_address_below_cfa(), isa.link_register()) {
            (0, Some(link)) if !frame.is_return => {
                self.registers_of(frame).get(link as u64).ok()?
            }
            (0, Some(_)) => return None,
            (below, _) => isa.stack_word(self.space, sp.wrapping_sub(below))?,
        };
        let fp = match rule.frame_pointer_below_cfa() {
            0 => frame.fp,
            below => isa.stack_word(self.space, sp.wrapping_sub(below))?,
        };
        Some(Frame { pc: self.space.code_address(pc), sp, fp, is_return: true })
    }

    pub fn registers_of(&self, frame: Frame) -> Registers {
        let first = self.space.first_frame();
        match &self.tracked {
            Some((place, registers)) if *place == (frame.sp, frame.pc) => *registers,
            _ if (frame.sp, frame.pc) == (first.sp, first.pc) => self.space.first_registers(),
            _ => Registers::of(self.space.isa(), frame),
        }
    }

    /// If the frame is an interpreter's, its method replaces its `word`.
    #[cold]
    pub(super) fn follow_row(
        &mut self,
        frame: Frame,
        rule: Rule,
        method: Method,
        word: &mut u64,
    ) -> Result<Frame, End> {
        let (isa, address) = (self.space.isa(), frame.address_in_code());
        if isa.is_signal_return(self.space, address) {
            let registers =
                isa.interrupted_registers(self.space, address, frame.sp).ok_or(End::Broken)?;
            return Ok(self.track(registers, false));
        }
        let mut row = self.space.row_at(address).ok_or(End::Broken)?;
        if !frame.is_return {
            rule.correct(isa, &mut row);
        }
        // Arm's assembler gives this row to code whose author described nothing.
        if isa.is_arm() && frame.is_return && row.return_address() == Saved::Unchanged {
            return Err(End::Broken);
        }
        let mut callee = self.registers_of(frame);
        if S::MAY_LACK_REGISTERS {
            self.recover_registers(frame, &row, &mut callee);
        }
        let end = |failure| match failure {
            Failure::UnknownRegister => End::NeedsAllRegisters,
            Failure::Unreadable => End::Broken,
        };
        match self.space.interpreted_frame(&row, &callee) {
            Ok(Some(java)) => *word = java,
            Err(Failure::UnknownRegister) if method == Method::CachedRules => {
                return Err(End::NeedsAllRegisters);
            }
            _ => {}
        }
        let caller = row.apply(isa, &mut self.space.as_memory(), &callee).map_err(end)?;
        Ok(self.track(caller, !row.is_signal_frame))
    }

    pub(super) fn track(&mut self, registers: Registers, is_return: bool) -> Frame {
        let mut frame = registers.frame(self.space.isa(), is_return);
        frame.pc = self.space.code_address(frame.pc);
        self.tracked = Some(((frame.sp, frame.pc), registers));
        frame
    }
}
