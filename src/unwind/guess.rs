//! Steps through code that has no CFI.

use super::rule::{Kind, Rule};
use super::space::{Frame, Space};
use super::walk::{End, Walk};

/// No real frame is larger, so a frame pointer further off is some other value.
const LARGEST_FRAME: u64 = 16 << 20;
const LARGEST_LEAF: u64 = 4096;

impl<S: Space> Walk<'_, S> {
    /// Steps without CFI, and gives up where the result could skip or invent a frame.
    #[inline]
    pub(super) fn guess(
        &mut self,
        frame: Frame,
        came_by_frame_pointer: bool,
        ignores_cfi: bool,
    ) -> Result<Frame, End> {
        // Compilers for it agree on no frame record.
        if self.space.isa().is_arm() {
            return match self.space.is_entry_frame(frame.sp) {
                true => Err(End::Root),
                false => self.leave_undescribed_arm(frame).ok_or(End::Broken),
            };
        }
        if !frame.is_return
            && let Some(caller) = self.caller_without_record(frame)?
        {
            return Ok(caller);
        }
        if frame.fp.wrapping_sub(frame.sp) < LARGEST_FRAME
            && !self.space.is_entry_frame(frame.sp)
            && let Some(caller) = self.follow_rule(frame, Rule::FRAME_RECORD)
        {
            return match ignores_cfi {
                true => Ok(caller),
                false if self.called_code_with_cfi(caller.pc) => Err(End::Broken),
                false => Ok(self.with_true_stack_pointer(caller)),
            };
        }
        // By convention the outermost frame record holds 0, but code with CFI may keep no record.
        let is_root = match self.space.rule_at(frame.address_in_code()).kind() {
            Kind::NoCfi => {
                self.space.is_entry_frame(frame.sp) || (frame.fp == 0 && came_by_frame_pointer)
            }
            kind => kind == Kind::Root,
        };
        Err(if is_root { End::Root } else { End::Broken })
    }

    /// For an interrupted function, if it has set up no frame record.
    #[cold]
    fn caller_without_record(&mut self, frame: Frame) -> Result<Option<Frame>, End> {
        let isa = self.space.isa();
        // A call through a null pointer has faulted, and the host's handler is running.
        let known = (frame.pc == 0).then_some(isa.entry_rule());
        if let Some(rule) = known.or_else(|| isa.rule_without_record(self.space, frame.pc)) {
            return self.follow_rule(frame, rule).map(Some).ok_or(End::Broken);
        }
        let Some(caller) = self.follow_rule(frame, isa.entry_rule()) else { return Ok(None) };
        let top = caller.pc;
        if !self.space.is_in_module(frame.pc)
            || !self.can_return_to(top)
            || self.space.rule_at(top.wrapping_sub(1)) == Rule::NO_CFI
        {
            return Ok(None);
        }
        // The link register is never stale, or it would lead back here. arm64's vDSO needs this.
        if isa.link_register().is_some() {
            let recorded = self.follow_rule(frame, Rule::FRAME_RECORD).map(|caller| caller.pc);
            return Ok((recorded != Some(top)).then(|| self.with_true_stack_pointer(caller)));
        }
        // After an indirect call nothing tells a return address from a stale one in a variable.
        let function = isa.direct_call_target(self.space, top).ok_or(End::Broken)?;
        let is_this_leaf = frame.pc.wrapping_sub(function) < LARGEST_LEAF
            && self.space.rule_at(function) == Rule::NO_CFI
            && !isa.begins_frame_record(self.space, function);
        Ok(is_this_leaf.then_some(caller))
    }

    /// If so, the record that led to `return_address` was not the current function's, which has no
    /// CFI: that function keeps no record, and frames in between would be skipped.
    #[cold]
    fn called_code_with_cfi(&mut self, return_address: u64) -> bool {
        let isa = self.space.isa();
        let Some(target) = isa.direct_call_target(self.space, return_address) else {
            return false;
        };
        let kind = self.space.rule_at(target).kind();
        kind == Kind::FromStackPointer && isa.jump_stub_slot(self.space, target).is_none()
    }

    /// With a link register a record can lie anywhere in its frame, so it does not tell the caller's
    /// stack pointer. The place of the caller's own record does.
    #[inline]
    fn with_true_stack_pointer(&mut self, caller: Frame) -> Frame {
        if self.space.isa().link_register().is_none() {
            return caller;
        }
        let rule = self.space.rule_at(caller.address_in_code());
        let cfa = caller.fp.wrapping_add(rule.frame_pointer_below_cfa());
        let sp = cfa.wrapping_sub(rule.cfa_offset());
        let is_known = rule.kind() == Kind::FromStackPointer
            && rule.frame_pointer_below_cfa() != 0
            && sp.wrapping_sub(caller.sp) < LARGEST_FRAME;
        if is_known { Frame { sp, ..caller } } else { caller }
    }
}
