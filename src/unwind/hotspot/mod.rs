//! Walks through HotSpot's generated code, so that Java and native frames form one stack.
//!
//! It reads the JVM's own structures and never calls into it. So it needs no safepoint, works on any
//! thread and during a collection, and cannot crash inside the JVM. The native walk hands over at
//! the first address in the code cache, and takes over again where Java code was called from.

mod callers;
mod chunks;
mod code_cache;
mod continuations;
mod fields;
mod heap;
mod interpreter;
pub mod layout;
mod machine;
mod name_cache;
mod names;
mod scopes;
pub mod threads;

use core::mem::take;
use core::ops::Range;

use super::cfi::{Registers, Row};
use super::walk::{Attempt, End, FrameWords, Walk};
use super::{CallFrame, Memory, Registry, RuntimeUnwinder, UnwindTarget};
use crate::units::ProcessId;
use code_cache::{BlobKind, Jvm, bounds};
use continuations::FreezingPlaces;
pub use heap::Heap;
use layout::Layout;
pub(super) use name_cache::forget_all as forget_methods;
use threads::JavaThread;

/// An interpreted frame's expression stack, or a stub's frame, is no larger.
const LARGEST_FRAME: u64 = 1 << 20;
/// Bytes below an interpreted frame's frame pointer, in every release and on both processors.
const SENDER_SP: u64 = 8;
const LAST_SP: u64 = 16;
const METHOD: u64 = 24;

/// The unwinder of one JVM's frames.
#[derive(Clone, Copy)]
pub struct Hotspot<'a> {
    pub layout: &'a Layout,
    pub registry: &'a dyn Registry,
    /// Tells its cached names from those of another JVM in the same recording.
    pub process: ProcessId,
    /// The thread that is walked, if it stands still. From a copy of its stack it has moved on.
    pub thread: Option<JavaThread>,
}

#[derive(Clone, Copy)]
enum JavaWalkError {
    Stack(End),
    UnknownCode,
    Method,
    InterpreterFrame,
    Caller,
    Chunk,
    FramesInHeap,
}

impl From<End> for JavaWalkError {
    fn from(end: End) -> Self {
        Self::Stack(end)
    }
}

impl<T: UnwindTarget> RuntimeUnwinder<T> for Hotspot<'_> {
    fn generated_code(&self, target: &mut T) -> Range<u64> {
        bounds(self.layout, target)
    }

    fn try_unwind(
        &self,
        walk: &mut Walk<T>,
        frame: CallFrame,
        row: Option<&Row>,
        stack: &mut FrameWords,
    ) -> Attempt {
        if row.is_some() {
            return Attempt::NotMyFrame;
        }
        let registers = (!frame.is_return).then(|| walk.registers_of(frame));
        self.unwind(walk.target, frame, registers.as_ref(), stack)
    }
}

impl Hotspot<'_> {
    /// There are `registers` if `frame` was interrupted. A failure ends the stack with a frame that
    /// says why.
    #[inline(never)]
    fn unwind(
        &self,
        memory: &mut dyn Memory,
        frame: CallFrame,
        registers: Option<&Registers>,
        stack: &mut FrameWords,
    ) -> Attempt {
        let jvm = Jvm::read(self, memory, registers).ok_or(JavaWalkError::UnknownCode);
        let reason: &[u8] = match jvm.and_then(|mut jvm| jvm.walk(stack, frame)) {
            Ok(caller) => return Attempt::Completed(caller),
            Err(JavaWalkError::Stack(end)) => return Attempt::Aborted(end),
            Err(JavaWalkError::UnknownCode) => b"[Java walk failed: unknown code]",
            Err(JavaWalkError::Method) => b"[Java walk failed: unreadable method]",
            Err(JavaWalkError::InterpreterFrame) => {
                b"[Java walk failed: half-built interpreter frame]"
            }
            Err(JavaWalkError::Caller) => b"[Java walk failed: caller not found]",
            Err(JavaWalkError::Chunk) => b"[Java walk failed: unreadable virtual thread]",
            Err(JavaWalkError::FramesInHeap) => b"[Java walk failed: virtual thread out of reach]",
        };
        let _ = stack.push(self.registry.java_frame([b"", reason, b""], 0));
        Attempt::Aborted(End::Broken)
    }
}

impl Jvm<'_> {
    fn walk(
        &mut self,
        stack: &mut FrameWords,
        mut frame: CallFrame,
    ) -> Result<CallFrame, JavaWalkError> {
        let code = bounds(self.layout, &mut self.memory);
        let (first_pc, mut freezing) = (frame.pc, FreezingPlaces::default());
        while code.contains(&frame.pc) {
            let caller = if frame.pc == self.call_stub_return {
                self.by_frame_record(frame).ok_or(JavaWalkError::Caller)?
            } else if self.interpreter.contains(&frame.pc) {
                freezing.meet(self, frame, None, stack.count());
                self.step_interpreted(stack, frame)?
            } else {
                let blob = self.blob_at(frame.pc).ok_or(JavaWalkError::UnknownCode)?;
                freezing.meet(self, frame, Some(&blob), stack.count());
                match blob.kind {
                    BlobKind::Stub => {
                        stack.push(self.stub_frame(blob.name))?;
                        self.caller_of_stub(frame, &blob).ok_or(JavaWalkError::Caller)?
                    }
                    BlobKind::Thawing => {
                        // As a method's caller it has yet to run.
                        if frame.pc == first_pc {
                            stack.push(self.stub_frame(blob.name))?;
                        }
                        self.leave_continuation(stack, (frame, &blob), take(&mut freezing))?
                    }
                    BlobKind::Method | BlobKind::Wrapper => {
                        let frame = self.before_own_stub(frame, &blob).unwrap_or(frame);
                        let read = |jvm: &mut Self, slot| jvm.memory.stack_word(slot);
                        let pc = self.original_pc(&blob, frame, read);
                        self.push_compiled(stack, &blob, CallFrame { pc, ..frame })?;
                        self.caller_of_sized(frame, &blob).ok_or(JavaWalkError::Caller)?
                    }
                }
            };
            // Each step but the first rises, so the walk ends.
            let rises = caller.sp > frame.sp || (self.registers.is_some() && caller.sp == frame.sp);
            frame = rises.then_some(caller).ok_or(JavaWalkError::Caller)?;
            self.registers = None;
        }
        Ok(frame)
    }
}
