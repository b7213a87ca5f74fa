//! Steps over an interpreted frame.

use super::code_cache::Jvm;
use super::frames::{self, Scratch};
use super::{Failure, Frame, LARGEST_FRAME, Output, names};

impl Jvm<'_> {
    fn slot(&mut self, frame: Frame, below: u64) -> Option<u64> {
        self.memory.stack_word(frame.fp.wrapping_sub(below))
    }

    pub(super) fn step_interpreted(
        &mut self,
        output: &mut Output,
        frame: Frame,
        scratch: Option<Scratch>,
    ) -> Result<Frame, Failure> {
        let Some((method, index)) =
            self.interpreted_place(frame, scratch.map(|scratch| scratch.r13))
        else {
            let caller = scratch.and_then(|scratch| self.caller_in_transit(output, frame, scratch));
            return caller.ok_or(Failure::InterpreterFrame);
        };
        output.push(self.cached_frame(output.channel, &method, index).ok_or(Failure::Method)?)?;
        let caller = self.by_frame_record(frame).ok_or(Failure::Caller)?;
        // The callee's locals lie between, and a compiled caller's frame size counts from before them.
        let sp = self
            .slot(frame, frames::SENDER_SP)
            .filter(|sp| sp.wrapping_sub(frame.fp) < LARGEST_FRAME);
        Ok(Frame { sp: sp.ok_or(Failure::Caller)?, ..caller })
    }

    /// The method, and the index of its current bytecode.
    pub(super) fn interpreted_place(
        &mut self,
        frame: Frame,
        register: Option<u64>,
    ) -> Option<(names::Method, Option<u64>)> {
        let size = frame.fp.wrapping_sub(frame.sp);
        (frames::BYTECODE_POINTER..LARGEST_FRAME).contains(&size).then_some(())?;
        let method = self.slot(frame, frames::METHOD)?;
        let method = self.method(method)?;
        let index_of = |pointer: u64| {
            Some(pointer.wrapping_sub(method.bytecodes)).filter(|&i| i < method.bytecode_count)
        };
        if let Some(register) = register {
            if let Some(index) = index_of(register) {
                return Some((method, Some(index)));
            }
            // During a call from or a return to compiled code, the frame pointer may be that of an
            // interpreted frame further out. Taking it would skip the compiled frames.
            let last_sp = self.slot(frame, frames::LAST_SP)?;
            let relative_last_sp = frame.fp.wrapping_add(last_sp.wrapping_mul(8));
            let is_calling = [last_sp, relative_last_sp]
                .into_iter()
                .any(|sp| sp == register || (last_sp != 0 && sp.wrapping_sub(frame.sp) <= 16));
            let is_new = self.slot(frame, frames::SENDER_SP)? == register;
            (is_calling || is_new || last_sp == 0).then_some(())?;
        }
        let saved = self.slot(frame, frames::BYTECODE_POINTER)?;
        let is_native = method.bytecode_count == 0;
        (is_native || index_of(saved).is_some()).then(|| (method, index_of(saved)))
    }

    /// The caller of a method whose frame is not yet built, or is already gone.
    fn caller_in_transit(
        &mut self,
        output: &mut Output,
        frame: Frame,
        scratch: Scratch,
    ) -> Option<Frame> {
        let is_above = |sp: u64| sp.wrapping_sub(frame.sp) < LARGEST_FRAME;
        // The register changes its meaning once it is saved in the new frame.
        let is_building = (frames::SENDER_SP..frames::BYTECODE_POINTER)
            .contains(&frame.fp.wrapping_sub(frame.sp));
        let r13 = if is_building { self.slot(frame, frames::SENDER_SP)? } else { scratch.r13 };
        let is_call = is_above(r13);
        let (sp, in_register) =
            if is_call { (r13, scratch.rax) } else { (scratch.rbx, scratch.r13) };
        is_above(sp).then_some(())?;
        let caller = if (frame.sp..sp).contains(&frame.fp) {
            Frame { sp, ..self.by_frame_record(frame)? }
        } else {
            let on_stack =
                self.memory.stack_word(frame.sp).filter(|&pc| self.is_return_address(pc));
            Frame { pc: on_stack.unwrap_or(in_register), sp, fp: frame.fp, is_return: true }
        };
        self.is_return_address(caller.pc).then_some(())?;
        if is_call && let Some(callee) = self.method(scratch.rbx) {
            output.push(self.cached_frame(output.channel, &callee, Some(0))?).ok()?;
        }
        Some(caller)
    }
}
