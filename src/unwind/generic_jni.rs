//! Finds the frame of ART's generic JNI trampoline in a blocked thread.
//!
//! ART calls a native method through it until that has a compiled stub. The trampoline keeps its
//! frame's address in a register that the kernel does not tell, and that the method may never save.

use super::Cursor;
use super::cfi::{Registers, Row, Saved};
use super::isa::Isa;
use super::space::{Frame, Space};
use super::walk::Walk;

/// Only the call's arguments and references lie below the frame. An outer call's frame is further up.
const LONGEST_SCAN_BYTES: u64 = 512;
const FRAME_ALIGNMENT: u64 = 16;
/// Where an `ArtMethod` has its access flags, and the one for `native`.
const FLAGS_OFFSET: u64 = 4;
const IS_NATIVE: u64 = 0x100;

/// The register, and `FRAME_SIZE_SAVE_REFS_AND_ARGS`. No compiler gives a function such a rule.
fn trampolines_cfa(isa: Isa) -> (u64, i64) {
    match isa {
        Isa::X86_64 => (6, 208),
        Isa::Aarch64 => (28, 224),
        Isa::Arm => (10, 112),
    }
}

impl<S: Space> Walk<'_, S> {
    /// Returns whether the row is the trampoline's. From Android 11, its frame begins with the native
    /// method, and ends with its caller's return address.
    pub(super) fn recover_jni_frame(
        &mut self,
        frame: Frame,
        row: &Row,
        registers: &mut Registers,
    ) -> bool {
        let isa = self.space.isa();
        let (register, frame_bytes) = trampolines_cfa(isa);
        let Saved::At(below_cfa) = row.return_address() else { return false };
        if (row.cfa.register, row.cfa.offset) != (register, frame_bytes) {
            return false;
        }
        // A walk that began with all registers can follow this one exactly.
        if registers.get(register).is_ok() || self.space.first_registers().get(register).is_ok() {
            return true;
        }
        let lowest = frame.sp.wrapping_add(FRAME_ALIGNMENT - 1) & !(FRAME_ALIGNMENT - 1);
        let offsets = 0..LONGEST_SCAN_BYTES / FRAME_ALIGNMENT;
        let mut bases = offsets.map(|index| lowest.wrapping_add(index * FRAME_ALIGNMENT));
        let return_offset = frame_bytes.wrapping_add(below_cfa);
        if let Some(base) = bases.find(|&base| self.is_jni_frame(base, return_offset) == Some(true))
        {
            registers.set(register as usize, base);
        }
        true
    }

    fn is_jni_frame(&mut self, base: u64, return_offset: i64) -> Option<bool> {
        let isa = self.space.isa();
        let method = isa.stack_word(self.space, base)?;
        let stored = isa.stack_word(self.space, base.wrapping_add_signed(return_offset))?;
        let caller = self.space.code_address(stored);
        Some(
            self.can_return_to(caller)
                && !self.space.is_on_stack(method)
                && Cursor::new(self.space, method.wrapping_add(FLAGS_OFFSET)).unsigned(4)?
                    & IS_NATIVE
                    != 0,
        )
    }
}
