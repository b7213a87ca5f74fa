//! What depends on the processor: how far a frame is built at an instruction, and what the
//! interpreter keeps in registers. Each instruction set has a file with the same functions.

mod aarch64;
mod x86_64;

use super::code_cache::{Blob, Jvm};
use crate::unwind::CallFrame;
use crate::unwind::cfi::Registers;
use crate::unwind::isa::Isa;

/// Calls the function of that name in the host's module.
macro_rules! for_host {
    ($($call:tt)*) => {
        if IS_ARM64 { aarch64::$($call)* } else { x86_64::$($call)* }
    };
}

pub const IS_ARM64: bool = matches!(Isa::HOST, Isa::Aarch64);

/// In bytes, for far more arguments than is usual.
const LONGEST_ADAPTER: u64 = 512;

/// How much of a frame is on the stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Extent {
    /// From the stack pointer to the caller's.
    pub bytes: u64,
    /// Whether they end in the caller's frame pointer and the return address. If not, the frame
    /// pointer is still the caller's, and the return address is where the call left it.
    pub has_record: bool,
}

impl Extent {
    /// Just after a call.
    pub const ENTERED: Self = Self::without_record(if IS_ARM64 { 0 } else { 8 });

    pub const fn with_record(bytes: u64) -> Self {
        Self { bytes, has_record: true }
    }

    const fn without_record(bytes: u64) -> Self {
        Self { bytes, has_record: false }
    }
}

/// A call or a return that the interpreter is in the middle of.
pub struct Transit {
    pub caller: CallFrame,
    /// In a call, the address of the method that is called.
    pub callee: Option<u64>,
}

impl Jvm<'_> {
    /// The likeliest extent of a frame whose blob tells its size. `prologue` is where the code starts,
    /// if the frame was interrupted before it was complete.
    pub(super) fn likeliest_extent(
        &mut self,
        frame: CallFrame,
        blob: &Blob,
        prologue: Option<u64>,
    ) -> Extent {
        for_host!(likeliest_extent(self, frame, blob.frame_bytes, prologue))
    }

    /// The extent of an interrupted stub that has no size, if it has called nothing yet.
    pub(super) fn extent_of_leaf_stub(&mut self, frame: CallFrame) -> Extent {
        if IS_ARM64 { aarch64::extent_of_leaf_stub(self, frame) } else { Extent::ENTERED }
    }

    /// During a call from or a return to compiled code, the frame pointer may be that of an
    /// interpreted frame further out. Taking it would skip the compiled frames.
    /// `runs_its_code` is whether the bytecode register points into that frame's method.
    pub(super) fn is_innermost_interpreted(
        &mut self,
        frame: CallFrame,
        registers: &Registers,
        runs_its_code: bool,
    ) -> Option<bool> {
        match IS_ARM64 {
            true => aarch64::is_innermost_interpreted(self, frame, registers),
            false if runs_its_code => Some(true),
            false => x86_64::is_innermost_interpreted(self, frame, registers),
        }
    }

    /// For a method whose frame is not yet built, or is already gone.
    pub(super) fn transit(&mut self, frame: CallFrame, registers: &Registers) -> Option<Transit> {
        for_host!(transit(self, frame, registers))
    }

    /// Whether an adapter from compiled code to the interpreter has noted its caller's stack pointer.
    /// It then moves its own, to make room for the arguments.
    pub(super) fn has_set_sender_sp(&mut self, pc: u64) -> bool {
        for_host!(has_set_sender_sp(self, pc))
    }

    /// If the code at `address` loads the stack pointer from a field of the thread: that offset.
    pub(super) fn stack_switch_at(&mut self, address: u64) -> Option<u64> {
        for_host!(stack_switch_at(self, address))
    }
}

pub fn bytecode_register(registers: &Registers) -> Option<u64> {
    registers.get(if IS_ARM64 { 22 } else { 13 }).ok()
}
