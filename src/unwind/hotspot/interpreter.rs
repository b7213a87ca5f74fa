//! Steps over an interpreted frame.

use super::code_cache::Jvm;
use super::machine::{Transit, bytecode_register};
use super::names::MethodFields;
use super::{CallFrame, JavaWalkError, LARGEST_FRAME, METHOD, SENDER_SP};
use crate::unwind::walk::FrameWords;

impl Jvm<'_> {
    pub(super) fn slot(&mut self, frame: CallFrame, below: u64) -> Option<u64> {
        self.memory.stack_word(frame.fp.wrapping_sub(below))
    }

    pub(super) fn step_interpreted(
        &mut self,
        stack: &mut FrameWords,
        frame: CallFrame,
    ) -> Result<CallFrame, JavaWalkError> {
        let place = match self.registers {
            Some(_) => self.interrupted_place(frame),
            None => self.interpreted_place(frame),
        };
        let Some((method, index)) = place else {
            return self.caller_in_transit(stack, frame).ok_or(JavaWalkError::InterpreterFrame);
        };
        stack.push(self.cached_frame(&method, index).ok_or(JavaWalkError::Method)?)?;
        let caller = self.by_frame_record(frame).ok_or(JavaWalkError::Caller)?;
        // The callee's locals lie between, and a compiled caller's frame size counts from before them.
        // On arm64 the frame may lie within the room that an interpreted caller keeps for its operands.
        let sp = self.slot(frame, SENDER_SP).filter(|sp| sp.abs_diff(frame.fp) < LARGEST_FRAME);
        Ok(CallFrame { sp: sp.ok_or(JavaWalkError::Caller)?.max(caller.sp), ..caller })
    }

    fn interpreted_method(&mut self, frame: CallFrame) -> Option<MethodFields> {
        let size = frame.fp.wrapping_sub(frame.sp);
        ensure!((self.layout.frame_bytecode_pointer..LARGEST_FRAME).contains(&size));
        let method = self.slot(frame, METHOD)?;
        self.method(method)
    }

    /// The method, and the index of the bytecode that its frame has saved.
    pub(super) fn interpreted_place(
        &mut self,
        frame: CallFrame,
    ) -> Option<(MethodFields, Option<u64>)> {
        let method = self.interpreted_method(frame)?;
        let saved = self.slot(frame, self.layout.frame_bytecode_pointer)?;
        // During a collection, JDK 8 keeps the index itself.
        let is_index = self.layout.version == 8 && saved < method.bytecode_count;
        let index = method.index_of(saved).or(is_index.then_some(saved));
        (method.is_native() || index.is_some()).then_some((method, index))
    }

    /// The same for the innermost frame, whose bytecode is in a register.
    fn interrupted_place(&mut self, frame: CallFrame) -> Option<(MethodFields, Option<u64>)> {
        let (registers, method) = (self.registers?, self.interpreted_method(frame)?);
        let index = method.index_of(bytecode_register(registers)?);
        ensure!(self.is_innermost_interpreted(frame, registers, index.is_some())?);
        if index.is_some() { Some((method, index)) } else { self.interpreted_place(frame) }
    }

    fn caller_in_transit(&mut self, stack: &mut FrameWords, frame: CallFrame) -> Option<CallFrame> {
        let Transit { caller, callee } = self.transit(frame, self.registers?)?;
        ensure!(self.is_return_address(caller.pc));
        if let Some(callee) = callee.and_then(|callee| self.method(callee)) {
            stack.push(self.cached_frame(&callee, Some(0))?).ok()?;
        }
        Some(caller)
    }
}
