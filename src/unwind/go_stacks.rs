//! Steps from Go's system stack back to the goroutine that changed to it, as by `systemstack` or a
//! call of C.
//!
//! The function's row holds for the stack pointer that it had before the change. Several things hint
//! at that, and one counts only if it leads to a call of this very function.

use super::cfi::{Row, Saved};
use super::rule::{Rule, RuleKind};
use super::walk::Walk;
use super::{CallFrame, UnwindTarget};

/// Where `asmcgocall` keeps its goroutine and the depth of that one's stack: on x86_64 before and
/// since Go 1.21, and on arm64.
const SAVED_GOROUTINE: [(u64, u64); 3] = [(48, 40), (8, 0), (0, 8)];
/// The offset of `stack.hi` in `runtime.g`.
const STACK_TOP: u64 = 8;
/// How far below its frame record a caller's frame is searched, in words.
const LARGEST_CALLER: u64 = 512;

impl<T: UnwindTarget> Walk<'_, T> {
    #[cold]
    pub(super) fn leave_system_stack(&mut self, frame: CallFrame, row: &Row) -> Option<CallFrame> {
        let isa = self.target.isa();
        let rule = Rule::simple(isa, &Row { may_change_stacks: false, ..*row })?;
        let from = |walk: &mut Self, sp| {
            let caller = walk.follow_rule(CallFrame { sp, ..frame }, rule)?;
            (isa.direct_call_target(walk.target, caller.pc)? == row.function).then_some(caller)
        };
        if let Some(caller) = from(self, frame.sp) {
            return Some(caller);
        }
        if let Some(Saved::At(below_cfa)) = row.registers.get(isa.frame_pointer()) {
            let record = row.cfa.offset.wrapping_add(*below_cfa);
            if let Some(caller) = from(self, frame.fp.wrapping_sub(record as u64)) {
                return Some(caller);
            }
        }
        for (goroutine, depth) in SAVED_GOROUTINE {
            let sp = self.goroutine_stack_pointer(frame.sp, goroutine, depth);
            if let Some(caller) = sp.and_then(|sp| from(self, sp)) {
                return Some(caller);
            }
        }
        // Before Go 1.21 the function has no record, and the frame pointer is still its caller's.
        ensure!(row.cfa.offset == 8 && frame.fp != CallFrame::UNKNOWN);
        for sp in (1..LARGEST_CALLER).map(|words| frame.fp.wrapping_sub(8 * words)) {
            self.target.stack_word(sp)?;
            let Some(caller) = from(self, sp) else { continue };
            let rule = self.target.rule_at(caller.address_in_code());
            let cfa = caller.sp.wrapping_add(rule.cfa_offset());
            if rule.kind() == RuleKind::FromStackPointer
                && cfa.wrapping_sub(rule.frame_pointer_below_cfa()) == frame.fp
            {
                return Some(caller);
            }
        }
        None
    }

    fn goroutine_stack_pointer(&mut self, sp: u64, goroutine: u64, depth: u64) -> Option<u64> {
        let goroutine = self.target.stack_word(sp.wrapping_add(goroutine))?;
        let depth = self.target.stack_word(sp.wrapping_add(depth))?;
        Some(self.target.word(goroutine.wrapping_add(STACK_TOP))?.wrapping_sub(depth))
    }
}
