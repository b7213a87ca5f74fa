//! A row of CFI, reduced to what nearly every frame needs.

use super::cfi::{Row, Saved};
use crate::arch::register::{FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER};

const WORD: i64 = 8;
const CFA_BITS: u32 = 21;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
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

/// From the low bits: the kind (3), and in words the frame pointer's (8) and return address's (8)
/// distances below the CFA and the CFA's offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule(pub u64);

impl Rule {
    pub const BITS: u32 = 19 + CFA_BITS;
    pub const NO_CFI: Self = Self(Kind::NoCfi as u64);
    pub const GENERAL: Self = Self(Kind::General as u64);
    /// The frame pointer points at its saved value, and the return address is above that.
    pub const FRAME_RECORD: Self = Self::new(Kind::FromFramePointer, 2, 1, 2);

    const fn new(kind: Kind, cfa: u64, return_address: u64, frame_pointer: u64) -> Self {
        Self(kind as u64 | frame_pointer << 3 | return_address << 11 | cfa << 19)
    }

    /// For code that has only pushed `bytes` since it was called.
    pub fn frameless(bytes: u64) -> Self {
        Self::new(Kind::FromStackPointer, bytes / 8 + 1, 1, 0)
    }

    pub fn of(row: &Row) -> Self {
        if row.registers[RETURN_ADDRESS] == Saved::Undefined {
            return Self(Kind::Root as u64);
        }
        Self::simple(row).unwrap_or(Self::GENERAL)
    }

    fn simple(row: &Row) -> Option<Self> {
        let words = |bytes: i64, bits: u32| {
            (bytes % WORD == 0 && (1..1 << bits).contains(&(bytes / WORD)))
                .then_some(bytes as u64 / 8)
        };
        let below_cfa = |register: usize| match row.registers.get(register)? {
            Saved::At(offset) => words(offset.wrapping_neg(), 8),
            Saved::Unchanged if register != RETURN_ADDRESS => Some(0),
            _ => None,
        };
        let kind = match (row.cfa.register as usize, row.cfa.expression, row.is_signal_frame) {
            (STACK_POINTER, None, false) => Kind::FromStackPointer,
            (FRAME_POINTER, None, false) => Kind::FromFramePointer,
            _ => return None,
        };
        (row.registers[STACK_POINTER] == Saved::Unchanged).then_some(())?;
        let cfa = words(row.cfa.offset, CFA_BITS)?;
        Some(Self::new(kind, cfa, below_cfa(RETURN_ADDRESS)?, below_cfa(FRAME_POINTER)?))
    }

    #[inline]
    pub fn kind(self) -> Kind {
        match self.0 & 7 {
            0 => Kind::FromStackPointer,
            1 => Kind::FromFramePointer,
            2 => Kind::Root,
            3 => Kind::General,
            _ => Kind::NoCfi,
        }
    }

    #[inline]
    pub fn cfa_offset(self) -> u64 {
        (self.0 >> 19 & ((1 << CFA_BITS) - 1)) * 8
    }

    #[inline]
    pub fn return_address_below_cfa(self) -> u64 {
        (self.0 >> 11 & 0xff) * 8
    }

    /// 0 if the frame pointer is unchanged.
    #[inline]
    pub fn frame_pointer_below_cfa(self) -> u64 {
        (self.0 >> 3 & 0xff) * 8
    }
}
