//! A row of CFI, reduced to what nearly every frame needs.

use super::cfi::{Row, Saved};
use super::isa::Isa;

/// Distances are kept in this unit. A row of another machine's that it does not divide is general.
const WORD: u64 = Isa::HOST.word_bytes();
const BELOW_BITS: u32 = 10;
const CFA_BITS: u32 = 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RuleKind {
    /// The CFA is the stack pointer plus an offset.
    FromStackPointer = 0,
    /// The CFA is the frame pointer plus an offset.
    FromFramePointer = 1,
    /// There is no caller.
    Root = 2,
    /// The row must be interpreted each time.
    General = 3,
    NoCfi = 4,
}

/// From the low bits: the kind (3), and in words the frame pointer's and return address's distances
/// below the CFA and the CFA's offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule(pub u64);

impl Rule {
    pub(super) const BITS: u32 = 3 + 2 * BELOW_BITS + CFA_BITS;
    pub const NO_CFI: Self = Self(RuleKind::NoCfi as u64);
    pub(super) const ROOT: Self = Self(RuleKind::Root as u64);
    pub const GENERAL: Self = Self(RuleKind::General as u64);
    /// The frame pointer points at its saved value, and the return address is above that.
    pub(super) const FRAME_RECORD: Self =
        Self::new(RuleKind::FromFramePointer, 16 / WORD, 8 / WORD, 16 / WORD);
    pub(super) const IN_LINK_REGISTER: Self = Self::new(RuleKind::FromStackPointer, 0, 0, 0);

    const fn new(kind: RuleKind, cfa: u64, return_address: u64, frame_pointer: u64) -> Self {
        Self(
            kind as u64 | (frame_pointer | (return_address | cfa << BELOW_BITS) << BELOW_BITS) << 3,
        )
    }

    /// For code that has only pushed `bytes` below its return address.
    pub(super) const fn frameless(bytes: u64) -> Self {
        Self::new(RuleKind::FromStackPointer, (bytes + 8) / WORD, 8 / WORD, 0)
    }

    /// Makes the row agree with this rule, if that was read from a prologue or an epilogue.
    pub(super) fn correct(self, isa: Isa, row: &mut Row) {
        if self.kind() != RuleKind::FromStackPointer || Self::simple(isa, row) == Some(self) {
            return;
        }
        let frame_bytes = self.cfa_offset() as i64;
        (row.cfa.register, row.cfa.offset) = (isa.stack_pointer() as u64, frame_bytes);
        let below_cfa =
            |bytes| if bytes == 0 { Saved::Unchanged } else { Saved::At(-(bytes as i64)) };
        for (register, saved) in row.registers.iter_mut().enumerate() {
            if register as u64 == row.return_column {
                *saved = below_cfa(self.return_address_below_cfa());
            } else if register == isa.frame_pointer() {
                *saved = below_cfa(self.frame_pointer_below_cfa());
            } else if matches!(*saved, Saved::At(offset) if offset < -frame_bytes) {
                // It has been popped.
                *saved = Saved::Unchanged;
            }
        }
    }

    /// Takes bytes, and gives `None` if they do not fit.
    pub(super) fn checked(
        kind: RuleKind,
        cfa: i64,
        return_address: i64,
        frame_pointer: i64,
    ) -> Option<Self> {
        let words = |bytes: i64, bits: u32| {
            let bytes = bytes as u64;
            (bytes.is_multiple_of(WORD) && bytes / WORD < 1 << bits).then_some(bytes / WORD)
        };
        let (cfa, return_address) = (words(cfa, CFA_BITS)?, words(return_address, BELOW_BITS)?);
        Some(Self::new(kind, cfa, return_address, words(frame_pointer, BELOW_BITS)?))
    }

    /// `None` if the row says more than a rule can hold.
    pub(super) fn simple(isa: Isa, row: &Row) -> Option<Self> {
        let below_cfa = |saved: Saved, may_stay: bool| match saved {
            Saved::At(offset @ ..0) => Some(offset.wrapping_neg()),
            Saved::Unchanged if may_stay => Some(0),
            _ => None,
        };
        let kind = match row.cfa.register as usize {
            _ if row.cfa.expression.is_some() => return None,
            _ if row.is_signal_frame || row.may_change_stacks => return None,
            register if register == isa.stack_pointer() => RuleKind::FromStackPointer,
            register if register == isa.frame_pointer() => RuleKind::FromFramePointer,
            _ => return None,
        };
        ensure!(*row.registers.get(isa.stack_pointer())? == Saved::Unchanged);
        let is_linked = isa.link_register() == Some(row.return_column as usize);
        Self::checked(
            kind,
            row.cfa.offset,
            below_cfa(row.return_address(), is_linked)?,
            below_cfa(*row.registers.get(isa.frame_pointer())?, true)?,
        )
    }

    #[inline]
    pub(super) fn kind(self) -> RuleKind {
        match self.0 & 7 {
            0 => RuleKind::FromStackPointer,
            1 => RuleKind::FromFramePointer,
            2 => RuleKind::Root,
            3 => RuleKind::General,
            _ => RuleKind::NoCfi,
        }
    }

    #[inline]
    pub(super) fn cfa_offset(self) -> u64 {
        (self.0 >> (3 + 2 * BELOW_BITS) & ((1 << CFA_BITS) - 1)) * WORD
    }

    /// 0 if it is in the link register.
    #[inline]
    pub(super) fn return_address_below_cfa(self) -> u64 {
        (self.0 >> (3 + BELOW_BITS) & ((1 << BELOW_BITS) - 1)) * WORD
    }

    /// 0 if the frame pointer is unchanged.
    #[inline]
    pub(super) fn frame_pointer_below_cfa(self) -> u64 {
        (self.0 >> 3 & ((1 << BELOW_BITS) - 1)) * WORD
    }
}
