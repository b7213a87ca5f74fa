//! The frames of a virtual thread that are still in the heap.
//!
//! When a virtual thread yields, its frames are frozen into chunks in the heap. When it goes on, only
//! the innermost may be thawed, and the last of those returns to a stub that thaws the next. So a
//! walk that comes to such a stub goes on through the chunks, and then through the carrier's frames
//! from the entry: the frame of `Continuation.enterSpecial`.

use core::mem::take;

use super::chunks::{CONTINUATION, Chunks, frames_of};
use super::code_cache::{Blob, Jvm};
use super::fields::Fields;
use super::name_cache::NameKey;
use super::threads::JavaThread;
use super::{BlobKind, JavaWalkError, LARGEST_FRAME, METHOD, SENDER_SP};
use crate::unwind::frame_word::JavaFrame;
use crate::unwind::isa::Isa;
use crate::unwind::walk::FrameWords;
use crate::unwind::{CallFrame, Memory};

const ENTER: &[u8] = b"enter;(Ljdk/internal/vm/Continuation;Z)V";
const ENTER_SPECIAL: &[u8] = b"enterSpecial;(Ljdk/internal/vm/Continuation;ZZ)V";

/// The entry's frame is a `ContinuationEntry`, which no exported table describes, and a frame record.
const ENTRY_CONTINUATION: u64 = 16;
const ENTRY_FRAME_BYTES: u64 = 64 + 16;
const LARGEST_STUBS: u64 = 1 << 16;

/// Where a method stands: its address and bytecode pointer if it is interpreted, and else an address
/// in its code and 0.
type Place = (u64, u64);

/// The places from which a thread may be freezing, each with the number of words before its own:
/// a method that has called the runtime, and if that is a native method, its caller. For a moment
/// the frames from there on are both on the stack and in a chunk.
#[derive(Default)]
pub struct FreezingPlaces {
    places: [Option<(Place, usize)>; 2],
    is_complete: bool,
}

impl FreezingPlaces {
    /// Call before a frame is pushed. It has no `blob` if it is interpreted.
    #[inline]
    pub fn meet(&mut self, jvm: &mut Jvm, frame: CallFrame, blob: Option<&Blob>, depth: usize) {
        if self.is_complete {
            return;
        }
        let kind = blob.map(|blob| blob.kind);
        let is_native = kind == Some(BlobKind::Wrapper);
        if jvm.layout.thread.mounted.is_none() || !(frame.is_return || is_native) {
            self.is_complete = true;
        } else if !matches!(kind, Some(BlobKind::Stub | BlobKind::Thawing)) {
            let is_second = self.places[0].is_some();
            self.places[usize::from(is_second)] = jvm.place(frame, blob).zip(Some(depth));
            self.is_complete = is_second || !is_native;
        }
    }

    fn depth_of(&self, place: Place) -> Option<usize> {
        self.places.iter().flatten().find(|(other, _)| *other == place).map(|&(_, depth)| depth)
    }
}

impl Jvm<'_> {
    /// Pushes the frozen frames and the entry's, and returns the entry's caller.
    #[cold]
    pub(super) fn leave_continuation(
        &mut self,
        stack: &mut FrameWords,
        (frame, stubs): (CallFrame, &Blob),
        freezing: FreezingPlaces,
    ) -> Result<CallFrame, JavaWalkError> {
        let thread = self.thread.ok_or(JavaWalkError::FramesInHeap)?;
        let (entry, caller) = self.entry(thread, frame, stubs).ok_or(JavaWalkError::Caller)?;
        let continuation = self.memory.stack_word(entry.wrapping_add(ENTRY_CONTINUATION));
        let mut chunks = Chunks::of(&mut self.heap(), thread, continuation.unwrap_or(0));
        let (mut freezing, mut is_first) = (Some(freezing), true);
        while let Some(object) = chunks.next(&mut self.heap()).ok_or(JavaWalkError::Chunk)? {
            // Only the newest can be empty, so the walk runs out of room before it goes in circles.
            let has_frames = self.push_chunk(stack, object, &mut freezing)?;
            ensure!(take(&mut is_first) || has_frames, JavaWalkError::Chunk);
        }
        // Either the frames reach the first of them, or a stub has just taken them all out.
        let method = |word| JavaFrame::parts(word).map(|(method, _)| method);
        let ends = [self.continuation_frame(ENTER), self.stub_frame(stubs.name)].map(method);
        ensure!(ends.contains(&stack.last().and_then(method)), JavaWalkError::Chunk);
        stack.push(self.continuation_frame(ENTER_SPECIAL))?;
        Ok(caller)
    }

    /// A native method is frozen with another return address than the one on the stack.
    fn place(&mut self, frame: CallFrame, blob: Option<&Blob>) -> Option<Place> {
        let bytecode_slot = self.layout.frame_bytecode_pointer;
        let mut slot = |below: u64| self.word(frame.fp.wrapping_sub(below));
        match blob {
            None => slot(METHOD).zip(slot(bytecode_slot)),
            Some(blob) if blob.kind == BlobKind::Wrapper => Some((blob.address, 0)),
            Some(_) => Some((frame.pc, 0)),
        }
    }

    /// The address of the thread's innermost entry, and its caller.
    fn entry(
        &mut self,
        thread: JavaThread,
        frame: CallFrame,
        stubs: &Blob,
    ) -> Option<(u64, CallFrame)> {
        // No table has the thread's field, but the stubs load the stack pointer from it.
        let key = NameKey::of([self.process.0.into(), stubs.address]);
        let mut code = stubs.address..stubs.end.min(stubs.address.wrapping_add(LARGEST_STUBS));
        let field =
            key.get().or_else(|| Some(key.put(code.find_map(|at| self.stack_switch_at(at))?)))?;
        let entry = self.pointer(thread.0, field)?;
        // An outer continuation's stub lies above the innermost entry.
        ensure!(entry.wrapping_sub(frame.sp) < LARGEST_FRAME);
        let caller = self.caller_with_record(entry.wrapping_add(ENTRY_FRAME_BYTES))?;
        self.is_return_address(caller.pc).then_some((entry, caller))
    }

    /// The word of a method of `Continuation`, as a walk that met its frame would have it.
    fn continuation_frame(&mut self, method: &'static [u8]) -> u64 {
        let names = [CONTINUATION.as_bytes(), method, b"Continuation.java"];
        let key = NameKey::of([self.process.0.into(), method.as_ptr() as u64]);
        key.get().unwrap_or_else(|| key.put(self.registry.java_frame(names, 0)))
    }

    /// Returns whether it has any frames.
    fn push_chunk(
        &mut self,
        stack: &mut FrameWords,
        chunk: u64,
        freezing: &mut Option<FreezingPlaces>,
    ) -> Result<bool, JavaWalkError> {
        let (top, bottom) = frames_of(&mut self.heap(), chunk).ok_or(JavaWalkError::Chunk)?;
        // A frame's record lies below `record_end`. An interpreted callee's locals come between that and `sp`.
        let (mut record_end, mut sp) = (top, top);
        while record_end < bottom {
            let frame = self.frozen_frame(record_end, sp).ok_or(JavaWalkError::Chunk)?;
            let blob = match self.interpreter.contains(&frame.pc) {
                true => None,
                false => Some(self.blob_at(frame.pc).ok_or(JavaWalkError::Chunk)?),
            };
            if blob.is_none_or(|blob| blob.kind != BlobKind::Stub)
                && let Some(places) = freezing.take()
            {
                let depth = self.place(frame, blob.as_ref()).and_then(|it| places.depth_of(it));
                depth.into_iter().for_each(|depth| stack.truncate(depth));
            }
            let before = record_end;
            (record_end, sp) = match blob {
                None => self.step_frozen_interpreted(stack, frame, bottom)?,
                Some(blob) => self.step_frozen_sized(stack, frame, &blob, bottom)?,
            };
            ensure!(record_end > before, JavaWalkError::Chunk);
        }
        Ok(top < bottom)
    }

    /// The frame pointer, which only an interpreted frame has, is stored as a distance in words.
    fn frozen_frame(&mut self, record_end: u64, sp: u64) -> Option<CallFrame> {
        let pc = Isa::HOST.code_address(self.word(record_end.wrapping_sub(8))?);
        let record = record_end.wrapping_sub(16);
        let fp = record.wrapping_add(self.word(record)?.wrapping_mul(8));
        Some(CallFrame { pc, sp, fp, is_return: true })
    }

    /// Returns the caller's `record_end` and `sp`, which are `bottom` if the chunk has no more.
    fn step_frozen_interpreted(
        &mut self,
        stack: &mut FrameWords,
        frame: CallFrame,
        bottom: u64,
    ) -> Result<(u64, u64), JavaWalkError> {
        ensure!(frame.fp < bottom, JavaWalkError::Chunk);
        let bytecode_slot = self.layout.frame_bytecode_pointer;
        let mut slot = |below: u64| self.word(frame.fp.wrapping_sub(below));
        let slots = [METHOD, bytecode_slot, bytecode_slot - 8, SENDER_SP].map(&mut slot);
        let [Some(method), Some(bytecode), Some(locals), Some(sender_sp)] = slots else {
            return Err(JavaWalkError::Chunk);
        };
        let method = self.method(method).ok_or(JavaWalkError::Chunk)?;
        let index = method.index_of(bytecode);
        ensure!(index.is_some() || method.is_native(), JavaWalkError::Chunk);
        stack.push(self.cached_frame(&method, index).ok_or(JavaWalkError::Method)?)?;
        let address = |words: u64| frame.fp.wrapping_add(words.wrapping_mul(8));
        let is_last = address(locals).wrapping_add(8) >= bottom;
        Ok(if is_last { (bottom, bottom) } else { (address(2), address(sender_sp)) })
    }

    fn step_frozen_sized(
        &mut self,
        stack: &mut FrameWords,
        frame: CallFrame,
        blob: &Blob,
        bottom: u64,
    ) -> Result<(u64, u64), JavaWalkError> {
        match blob.kind {
            BlobKind::Stub => stack.push(self.stub_frame(blob.name))?,
            _ => {
                let pc = self.original_pc(blob, frame, |jvm, slot| jvm.word(slot));
                self.push_compiled(stack, blob, CallFrame { pc, ..frame })?;
            }
        }
        let end = frame.sp.wrapping_add(blob.frame_bytes);
        let end = if end.wrapping_add(16) >= bottom { bottom } else { end };
        Ok((end, end))
    }
}
