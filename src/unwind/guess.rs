//! Steps through code that has no CFI.

use super::rule::{Rule, RuleKind};
use super::walk::{End, Walk};
use super::{CallFrame, UnwindTarget};

/// No real frame is larger, so a frame pointer further off is some other value.
const LARGEST_FRAME: u64 = 16 << 20;
const LARGEST_LEAF: u64 = 4096;
const LARGEST_CALLER: u64 = 64 << 10;
/// How many words a function with no record is taken to put below its return address. After an
/// indirect call only a few count, as most stale addresses look like those.
const LEAF_WORDS: u64 = 64;
const LEAF_WORDS_AFTER_INDIRECT_CALL: u64 = 8;

impl<T: UnwindTarget> Walk<'_, T> {
    /// Steps without CFI, and gives up where the result could skip or invent a frame.
    #[inline]
    pub(super) fn guess(
        &mut self,
        frame: CallFrame,
        came_by_frame_pointer: bool,
        ignores_cfi: bool,
    ) -> Result<CallFrame, End> {
        // Compilers for 32-bit Arm agree on no frame record.
        if self.target.isa().is_arm() {
            return match self.target.is_entry_frame(frame.sp) {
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
            && !self.target.is_entry_frame(frame.sp)
            && let Some(caller) = self.follow_rule(frame, Rule::FRAME_RECORD)
        {
            return match ignores_cfi {
                true => Ok(caller),
                false if self.called_code_with_cfi(caller.pc) => Err(End::Broken),
                false => Ok(self.with_true_stack_pointer(caller)),
            };
        }
        // By convention the outermost frame record holds 0, but code with CFI may keep no record.
        let is_root = match self.target.rule_at(frame.address_in_code()).kind() {
            RuleKind::NoCfi => {
                self.target.is_entry_frame(frame.sp) || (frame.fp == 0 && came_by_frame_pointer)
            }
            kind => kind == RuleKind::Root,
        };
        Err(if is_root { End::Root } else { End::Broken })
    }

    /// The caller of an interrupted function, if that function has set up no frame record.
    #[cold]
    fn caller_without_record(&mut self, frame: CallFrame) -> Result<Option<CallFrame>, End> {
        let isa = self.target.isa();
        // A call through a null pointer has faulted, and the host's handler is running.
        let known = (frame.pc == 0).then_some(isa.entry_rule());
        if let Some(rule) = known.or_else(|| isa.rule_without_record(self.target, frame.pc)) {
            return self.follow_rule(frame, rule).map(Some).ok_or(End::Broken);
        }
        let Some(caller) = self.follow_rule(frame, isa.entry_rule()) else { return Ok(None) };
        let top = caller.pc;
        if !self.target.is_in_module(frame.pc) {
            return Ok(None);
        }
        if !self.can_return_to(top) || self.target.rule_at(top.wrapping_sub(1)) == Rule::NO_CFI {
            return Ok(self.undescribed_caller(frame, caller));
        }
        // After any call of its own, the link register would point into this function, which has no
        // CFI. So it still holds the return address, as it does in arm64's vDSO.
        if isa.link_register().is_some() {
            let recorded = self.follow_rule(frame, Rule::FRAME_RECORD).map(|caller| caller.pc);
            return Ok((recorded != Some(top)).then(|| self.with_true_stack_pointer(caller)));
        }
        // After an indirect call nothing tells a return address from a stale one in a variable.
        let function = isa.direct_call_target(self.target, top).ok_or(End::Broken)?;
        let is_this_leaf = frame.pc.wrapping_sub(function) < LARGEST_LEAF
            && self.target.rule_at(function) == Rule::NO_CFI
            && !isa.begins_frame_record(self.target, function);
        if is_this_leaf && isa.reserves_stack_in(self.target, function..frame.pc) {
            return Ok(self.undescribed_caller(frame, caller));
        }
        Ok(is_this_leaf.then_some(caller))
    }

    /// Looks for a sign that the interrupted function has no record, so that the record is its
    /// caller's. That is a return address which could lead here. It is believed only where a leaf
    /// would have it, which gives `as_leaf`. Anywhere else it may be stale, and leaves a doubt.
    fn undescribed_caller(&mut self, frame: CallFrame, as_leaf: CallFrame) -> Option<CallFrame> {
        let (isa, pc) = (self.target.isa(), frame.pc);
        let recorded = self.follow_rule(frame, Rule::FRAME_RECORD)?.pc;
        let owner = self.callee_before(recorded);
        let below_record = (frame.fp.wrapping_sub(frame.sp) / 8).min(LEAF_WORDS);
        for index in 0..if isa.link_register().is_some() { 1 } else { below_record } {
            let address = match index {
                0 => as_leaf.pc,
                _ => self.target.stack_word(frame.sp.wrapping_add(8 * index))?,
            };
            // A true one lies in the record's function, which then does not hold `pc`.
            let is_elsewhere = owner.is_some_and(|owner| {
                address.wrapping_sub(owner) > LARGEST_CALLER || (owner..=address).contains(&pc)
            });
            if is_elsewhere || address == recorded || !self.can_return_to(address) {
                continue;
            }
            let Some(function) = self.callee_before(address) else {
                self.may_have_skipped |= index < LEAF_WORDS_AFTER_INDIRECT_CALL;
                continue;
            };
            if pc.wrapping_sub(function) >= LARGEST_LEAF
                || owner.is_some_and(|owner| (function..=pc).contains(&owner))
            {
                continue;
            }
            let has_no_record = !isa.sets_frame_pointer_in(self.target, function..pc);
            if has_no_record && index == 0 && !isa.reserves_stack_in(self.target, function..pc) {
                return Some(as_leaf);
            }
            self.may_have_skipped |= has_no_record || owner.is_some();
        }
        None
    }

    /// Whether the call before `return_address` went to code with CFI. The current function has
    /// none, so the record was then a caller's, and following it would skip frames.
    #[cold]
    fn called_code_with_cfi(&mut self, return_address: u64) -> bool {
        let isa = self.target.isa();
        let Some(target) = isa.direct_call_target(self.target, return_address) else {
            return false;
        };
        let kind = self.target.rule_at(target).kind();
        kind == RuleKind::FromStackPointer && isa.jump_stub_slot(self.target, target).is_none()
    }

    /// With a link register a record can lie anywhere in its frame, so it does not tell the caller's
    /// stack pointer. The place of the caller's own record does.
    #[inline]
    fn with_true_stack_pointer(&mut self, caller: CallFrame) -> CallFrame {
        if self.target.isa().link_register().is_none() {
            return caller;
        }
        let rule = self.target.rule_at(caller.address_in_code());
        let cfa = caller.fp.wrapping_add(rule.frame_pointer_below_cfa());
        let sp = cfa.wrapping_sub(rule.cfa_offset());
        let is_known = rule.kind() == RuleKind::FromStackPointer
            && rule.frame_pointer_below_cfa() != 0
            && sp.wrapping_sub(caller.sp) < LARGEST_FRAME;
        if is_known { CallFrame { sp, ..caller } } else { caller }
    }
}
