//! Finds the caller of a compiled method or a stub.

use super::LARGEST_FRAME;
use super::code_cache::{Blob, BlobKind, Jvm, bounds};
use super::fields::Fields;
use super::machine::{Extent, IS_ARM64};
use crate::unwind::isa::Isa;
use crate::unwind::{CallFrame, Memory};

const LARGEST_STUB_FRAME: u64 = 2048;

impl Jvm<'_> {
    pub(super) fn by_frame_record(&mut self, frame: CallFrame) -> Option<CallFrame> {
        ensure!(frame.fp.wrapping_sub(frame.sp) < LARGEST_FRAME);
        self.caller_with_record(frame.fp.wrapping_add(16))
    }

    /// The caller whose stack pointer is `sp`, just above its saved frame pointer and return address.
    pub(super) fn caller_with_record(&mut self, sp: u64) -> Option<CallFrame> {
        let pc = Isa::HOST.code_address(self.memory.stack_word(sp.wrapping_sub(8))?);
        Some(CallFrame {
            pc,
            sp,
            fp: self.memory.stack_word(sp.wrapping_sub(16))?,
            is_return: true,
        })
    }

    /// The link register, while the walk is at the interrupted frame.
    pub(super) fn link(&self) -> Option<u64> {
        let link = self.registers?.get(Isa::HOST.link_register()? as u64).ok()?;
        Some(Isa::HOST.code_address(link))
    }

    fn caller_above(&mut self, frame: CallFrame, extent: Extent) -> Option<CallFrame> {
        let sp = frame.sp.wrapping_add(extent.bytes);
        if extent.has_record {
            return self.caller_with_record(sp).filter(|_| extent.bytes > 0);
        }
        let pc =
            if IS_ARM64 { self.link()? } else { self.memory.stack_word(sp.wrapping_sub(8))? };
        Some(CallFrame { pc, sp, fp: frame.fp, is_return: true })
    }

    /// Whether generated code can return there.
    pub(super) fn is_return_address(&mut self, pc: u64) -> bool {
        pc == self.call_stub_return
            || self.interpreter.contains(&pc)
            || self.blob_at(pc).is_some_and(|blob| {
                Isa::HOST.follows_call(self, pc)
                    || self.is_among_stubs(&blob, pc)
                    || (blob.kind == BlobKind::Thawing && self.stack_switch_at(pc).is_some())
            })
    }

    /// A frame that is to be deoptimised returns to a handler there.
    fn is_among_stubs(&mut self, blob: &Blob, pc: u64) -> bool {
        blob.kind == BlobKind::Method
            && self
                .number(blob.address, self.layout.nmethod_stubs, 4)
                .is_some_and(|stubs| pc >= blob.address.wrapping_add(stubs))
    }

    /// A call can pass through one of the calling method's stubs. Gives the frame as it is at that call.
    pub(super) fn before_own_stub(&mut self, frame: CallFrame, blob: &Blob) -> Option<CallFrame> {
        ensure!(!frame.is_return && self.is_among_stubs(blob, frame.pc));
        let caller = self.caller_above(frame, Extent::ENTERED)?;
        (blob.address..blob.end).contains(&caller.pc).then_some(caller)
    }

    /// Where a compiled frame stands, even if it is to be deoptimised. `read` gives one of its slots.
    pub(super) fn original_pc(
        &mut self,
        blob: &Blob,
        frame: CallFrame,
        read: fn(&mut Self, u64) -> Option<u64>,
    ) -> u64 {
        if !frame.is_return || !self.is_among_stubs(blob, frame.pc) {
            return frame.pc;
        }
        let slot = self.number(blob.address, self.layout.nmethod_original_pc, 4);
        let original = slot.and_then(|slot| read(self, frame.sp.wrapping_add(slot)));
        original.filter(|pc| (blob.address..blob.end).contains(pc)).unwrap_or(frame.pc)
    }

    /// Tries the likeliest state of the frame first, and takes the first that gives a return address.
    pub(super) fn caller_of_sized(&mut self, frame: CallFrame, blob: &Blob) -> Option<CallFrame> {
        let mut prologue = None;
        if !frame.is_return {
            let code = self.part(blob, self.layout.blob_code)?;
            let complete = self.number(blob.address, self.layout.blob_frame_complete, 2)? as i16;
            prologue = ((frame.pc.wrapping_sub(code) as i64) < complete.into()).then_some(code);
        }
        let likeliest = self.likeliest_extent(frame, blob, prologue);
        let whole = |pushed| match blob.frame_bytes {
            0 => Extent::ENTERED,
            bytes => Extent::with_record(bytes + pushed),
        };
        // A frame that has made a call is never partly built.
        let partial = [Extent::ENTERED, Extent::with_record(16)];
        let partial = partial.into_iter().filter(|_| !frame.is_return);
        // Around a call to the runtime, a word or two may be pushed below a whole frame.
        let pushed = [8, 16].into_iter().filter(|bytes| !IS_ARM64 || bytes % 16 == 0).map(whole);
        [likeliest, whole(0)].into_iter().chain(partial).chain(pushed).find_map(|extent| {
            self.caller_above(frame, extent).filter(|caller| self.is_return_address(caller.pc))
        })
    }

    pub(super) fn caller_of_stub(&mut self, frame: CallFrame, blob: &Blob) -> Option<CallFrame> {
        if let Some(registers) = self.registers
            && self.bytes(blob.name) == Some(*b"I2C/C2I")
            && self.has_set_sender_sp(frame.pc)
        {
            let caller = self.transit(frame, registers)?.caller;
            return self.is_return_address(caller.pc).then_some(caller);
        }
        if !frame.is_return
            && blob.frame_bytes == 0
            && let Some(caller) = self.caller_of_leaf(frame)
        {
            return Some(caller);
        }
        if blob.frame_bytes > 0 && frame.is_return {
            let extent = self.likeliest_extent(frame, blob, None);
            let caller = self.caller_above(frame, extent)?;
            // A safepoint or an exception enters its stub from the middle of a method.
            if self.interpreter.contains(&caller.pc) || self.blob_at(caller.pc).is_some() {
                return Some(CallFrame { is_return: self.is_return_address(caller.pc), ..caller });
            }
        }
        self.caller_that_called(frame, blob)
            .or_else(|| (blob.frame_bytes > 0).then(|| self.caller_of_sized(frame, blob))?)
            .or_else(|| self.caller_by_stubs_record(frame))
    }

    fn caller_of_leaf(&mut self, frame: CallFrame) -> Option<CallFrame> {
        let extent = self.extent_of_leaf_stub(frame);
        let caller = self.caller_above(frame, extent)?;
        // The JVM itself calls some stubs.
        let is_native = !bounds(self.layout, &mut self.memory).contains(&caller.pc)
            && !self.memory.is_on_stack(caller.pc);
        (self.is_return_address(caller.pc)
            || (is_native && Isa::HOST.follows_call(self, caller.pc)))
        .then_some(caller)
    }

    fn caller_by_stubs_record(&mut self, frame: CallFrame) -> Option<CallFrame> {
        let caller = self.by_frame_record(frame)?;
        ensure!(caller.sp.wrapping_sub(frame.sp) < LARGEST_STUB_FRAME);
        // The stub of a method's entry barrier pushes a marker before its frame record.
        let caller = match caller.pc {
            u64::MAX => CallFrame { fp: caller.fp, ..self.caller_with_record(caller.sp + 8)? },
            _ => caller,
        };
        let is_call_stub = frame.pc.abs_diff(self.call_stub_return) < 256;
        // An interpreted frame further out has such a record too.
        let is_interpreted = self.interpreted_place(frame).is_some();
        (!is_interpreted && (is_call_stub || self.is_return_address(caller.pc))).then_some(caller)
    }

    /// Looks a few words up the stack for the return from a direct call into the stub.
    fn caller_that_called(&mut self, frame: CallFrame, blob: &Blob) -> Option<CallFrame> {
        let code = bounds(self.layout, &mut self.memory);
        (1..12).find_map(|words| {
            let sp = frame.sp.wrapping_add(words * 8);
            let has_record = frame.fp == sp.wrapping_sub(16);
            // On arm64 a return address comes onto the stack only in a record.
            ensure!(has_record || !IS_ARM64);
            let caller = self.caller_above(frame, Extent { bytes: words * 8, has_record })?;
            ensure!(code.contains(&caller.pc));
            (blob.address..blob.end)
                .contains(&Isa::HOST.direct_call_target(self, caller.pc)?)
                .then_some(caller)
        })
    }
}
