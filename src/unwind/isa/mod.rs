//! What a walk must know of an instruction set. Each is built on every host, because a snapshot may
//! come from another machine.

mod aarch64;
pub(super) mod arm;
mod x86_64;

use super::Memory;
use super::cfi::{Registers, Row};
use super::rule::Rule;

/// The DWARF registers of the instruction set that has the most, and its program counter.
pub const REGISTER_COUNT: usize = 33;
const LONGEST_FUNCTION: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    X86_64,
    Aarch64,
    /// 32-bit Arm, with Thumb.
    Arm,
}

/// Calls the function of that name in the instruction set's module.
macro_rules! either {
    ($isa:expr, $($call:tt)*) => {
        match $isa {
            Isa::X86_64 => x86_64::$($call)*,
            Isa::Aarch64 => aarch64::$($call)*,
            Isa::Arm => arm::$($call)*,
        }
    };
}

/// Those at `address`, out of the aligned eight that hold them.
#[inline(always)]
fn four_bytes(eight: u64, address: u64) -> u64 {
    eight >> ((address & 7) * 8) & 0xffff_ffff
}

impl Isa {
    pub const HOST: Self = if cfg!(target_arch = "aarch64") {
        Self::Aarch64
    } else if cfg!(target_arch = "arm") {
        Self::Arm
    } else {
        Self::X86_64
    };

    /// No 64-bit app walks such a stack, so this leaves the code for that out of its library.
    #[inline]
    pub const fn is_arm(self) -> bool {
        !cfg!(all(target_os = "android", target_pointer_width = "64")) && matches!(self, Self::Arm)
    }

    /// The size of a register, a pointer, and a slot of a frame.
    #[inline]
    pub const fn word_bytes(self) -> u64 {
        if matches!(self, Self::Arm) { 4 } else { 8 }
    }

    /// The pointer at any address. [`Memory`] itself reads eight bytes, whatever the program is.
    #[inline]
    pub fn word(self, memory: &mut (impl Memory + ?Sized), address: u64) -> Option<u64> {
        match self {
            Self::Arm if address & 7 > 4 => Some(memory.word(address)? & 0xffff_ffff),
            Self::Arm => Some(four_bytes(memory.aligned_word(address & !7)?, address)),
            _ => memory.word(address),
        }
    }

    /// A slot of a frame; `None` if the address is misaligned.
    #[inline]
    pub fn stack_word(self, memory: &mut (impl Memory + ?Sized), address: u64) -> Option<u64> {
        self.slot(address, |address| memory.stack_word(address))
    }

    /// The same, through a function that reads eight bytes at a multiple of 8.
    #[inline(always)]
    pub fn slot(self, address: u64, read: impl FnOnce(u64) -> Option<u64>) -> Option<u64> {
        match self {
            Self::Arm if !address.is_multiple_of(4) => None,
            Self::Arm => Some(four_bytes(read(address & !7)?, address)),
            _ => read(address),
        }
    }

    /// How many registers an interrupted thread's context has.
    pub const fn register_count(self) -> usize {
        if matches!(self, Self::Arm) { arm::STATUS + 1 } else { self.program_counter() + 1 }
    }

    #[inline]
    pub const fn frame_pointer(self) -> usize {
        either!(self, FRAME_POINTER)
    }

    #[inline]
    pub const fn stack_pointer(self) -> usize {
        either!(self, STACK_POINTER)
    }

    #[inline]
    pub const fn program_counter(self) -> usize {
        either!(self, PROGRAM_COUNTER)
    }

    /// Where a call leaves its return address, unless that is on the stack.
    #[inline]
    pub const fn link_register(self) -> Option<usize> {
        either!(self, LINK_REGISTER)
    }

    /// A return address without its signature, tag or Thumb bit.
    #[inline]
    pub fn code_address(self, stored: u64) -> u64 {
        match self {
            Self::X86_64 => stored,
            Self::Aarch64 => aarch64::strip(stored),
            Self::Arm => stored & 0xffff_fffe,
        }
    }

    /// The rule at a function's first instruction.
    pub const fn entry_rule(self) -> Rule {
        either!(self, ENTRY_RULE)
    }

    /// The rule, if the instruction at `pc` runs while the frame pointer is still, or again, the
    /// caller's.
    #[inline]
    pub fn rule_without_record(self, memory: &mut impl Memory, pc: u64) -> Option<Rule> {
        either!(self, rule_without_record(memory, pc))
    }

    /// The true rule in a prologue or epilogue, which the CFI behind `rule` may leave out.
    #[inline]
    pub fn rule_at_edge(
        self,
        memory: &mut impl Memory,
        address: u64,
        row: &Row,
        rule: Rule,
    ) -> Option<Rule> {
        (self == Self::Aarch64).then(|| aarch64::rule_at_edge(memory, address, row, rule))?
    }

    /// Where the call before `return_address` went, if it was a direct one.
    #[inline]
    pub fn direct_call_target(self, memory: &mut impl Memory, return_address: u64) -> Option<u64> {
        either!(self, direct_call_target(memory, return_address))
    }

    /// Whether the bytes before `address` can be a call instruction.
    #[inline]
    pub fn follows_call(self, memory: &mut impl Memory, address: u64) -> bool {
        either!(self, follows_call(memory, address))
    }

    /// If the code at `address` only jumps on, as a PLT entry does: the GOT entry that says where.
    #[inline]
    pub fn jump_stub_slot(self, memory: &mut impl Memory, address: u64) -> Option<u64> {
        either!(self, jump_stub_slot(memory, address))
    }

    /// Whether the function at `address` starts by saving the frame pointer.
    #[inline]
    pub fn begins_frame_record(self, memory: &mut impl Memory, address: u64) -> bool {
        either!(self, begins_frame_record(memory, address))
    }

    /// How far the prologue of `row`'s function puts the stack pointer below the frame pointer.
    #[inline]
    pub fn bytes_below_record(self, memory: &mut impl Memory, row: &Row) -> u64 {
        either!(self, bytes_below_record(memory, row))
    }

    /// Whether the function has a prologue, and from there to `pc` nothing like `alloca`.
    #[inline]
    pub fn has_fixed_frame(self, memory: &mut impl Memory, function: u64, pc: u64) -> bool {
        pc.wrapping_sub(function) < LONGEST_FUNCTION
            && either!(self, has_fixed_frame(memory, function, pc))
    }

    /// Whether `address` is in code that returns from a signal handler, and has no CFI to trust.
    #[inline]
    pub fn is_signal_return(self, memory: &mut impl Memory, address: u64) -> bool {
        match self {
            Self::X86_64 => false,
            Self::Aarch64 => aarch64::is_signal_return(memory, address),
            Self::Arm => arm::place_of_interrupted_registers(memory, address).is_some(),
        }
    }

    /// Whether the call whose last byte is at `address` starts a thread, though no CFI says so.
    #[inline]
    pub fn is_outermost_call(self, memory: &mut impl Memory, address: u64) -> bool {
        self == Self::Arm && arm::is_outermost_call(memory, address)
    }

    /// In code that returns from a handler: the registers that the signal interrupted.
    pub fn interrupted_registers(
        self,
        memory: &mut impl Memory,
        address: u64,
        sp: u64,
    ) -> Option<Registers> {
        match self {
            Self::X86_64 => None,
            Self::Aarch64 => aarch64::interrupted_registers(memory, sp),
            Self::Arm => arm::interrupted_registers(memory, address, sp),
        }
    }
}
