//! Steps through code that has no CFI.

use super::rule::{Kind, Rule};
use super::{End, Frame, Walk, loader};
use crate::arch;

/// No real frame is larger, so a frame pointer further off is some other value.
const LARGEST_FRAME: u64 = 16 << 20;
const LARGEST_LEAF: u64 = 4096;

impl Walk<'_> {
    /// Steps without CFI, and gives up where the result could skip or invent a frame.
    #[inline]
    pub(super) fn guess(
        &mut self,
        frame: Frame,
        came_by_frame_pointer: bool,
        ignores_cfi: bool,
    ) -> Result<Frame, End> {
        if !frame.is_return
            && let Some(pushed) = self.bytes_pushed_without_frame(frame)?
        {
            return self.follow_rule(frame, Rule::frameless(pushed)).ok_or(End::Broken);
        }
        if frame.fp.wrapping_sub(frame.sp) < LARGEST_FRAME
            && !loader::is_entry_frame(frame.sp)
            && let Some(caller) = self.follow_rule(frame, Rule::FRAME_RECORD)
        {
            let is_sound = ignores_cfi || !self.called_code_with_cfi(caller.pc);
            return if is_sound { Ok(caller) } else { Err(End::Broken) };
        }
        // By convention the outermost frame record holds 0, but code with CFI may keep no record.
        let is_root = match self.rule_at(frame.address_in_code()).kind() {
            Kind::NoCfi => {
                loader::is_entry_frame(frame.sp) || (frame.fp == 0 && came_by_frame_pointer)
            }
            kind => kind == Kind::Root,
        };
        Err(if is_root { End::Root } else { End::Broken })
    }

    /// For an interrupted function that has set up no frame record: what lies above its return address.
    #[cold]
    fn bytes_pushed_without_frame(&mut self, frame: Frame) -> Result<Option<u64>, End> {
        if let Some(pushed) = arch::return_address_offset(&mut self.memory, frame.pc) {
            return Ok(Some(pushed));
        }
        let top = self.memory.stack_word(frame.sp).unwrap_or(0);
        let is_in_module = self.mapping.holds(frame.pc);
        if !is_in_module
            || !self.can_return_to(top)
            || self.rule_at(top.wrapping_sub(1)) == Rule::NO_CFI
        {
            return Ok(None);
        }
        // After an indirect call nothing tells a return address from a stale one in a variable.
        let function = arch::direct_call_target(&mut self.memory, top).ok_or(End::Broken)?;
        let is_this_leaf = frame.pc.wrapping_sub(function) < LARGEST_LEAF
            && self.rule_at(function) == Rule::NO_CFI
            && !arch::begins_frame_record(&mut self.memory, function);
        Ok(is_this_leaf.then_some(0))
    }

    /// If so, the record that led to `return_address` was not the current function's, which has no
    /// CFI: that function keeps no record, and frames in between would be skipped.
    #[cold]
    fn called_code_with_cfi(&mut self, return_address: u64) -> bool {
        let Some(target) = arch::direct_call_target(&mut self.memory, return_address) else {
            return false;
        };
        let kind = self.rule_at(target).kind();
        kind == Kind::FromStackPointer && !arch::is_jump_stub(&mut self.memory, target)
    }
}
