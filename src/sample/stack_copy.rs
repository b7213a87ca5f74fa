//! Copies an interrupted thread's registers and the live part of its stack, to be unwound elsewhere.

use crate::arch::{self, Context};
use crate::unwind::isa::{Isa, REGISTER_COUNT};
use crate::unwind::{KnownStack, Memory, OwnMemory, loader};

/// The smallest limit on a copy of a stack.
pub const MIN_COPY_BYTES: usize = 1 << 10;
/// The largest limit on a copy of a stack.
pub const MAX_COPY_BYTES: usize = 1 << 20;
/// A copy starts with the registers, and the address of its first word of stack.
pub const PREFIX_WORDS: usize = REGISTER_COUNT + 1;
/// The entry point's frame can reach a little past the first stack pointer.
const ENTRY_FRAME_BYTES: u64 = 64;

/// Returns how much of `room` it filled.
#[inline(never)]
pub fn take(context: &Context, known: &KnownStack, room: &mut [u64]) -> usize {
    let Some(([saved @ .., first], stack)) = room.split_first_chunk_mut::<PREFIX_WORDS>() else {
        return 0;
    };
    let registers = context.registers();
    saved.iter_mut().zip(registers).for_each(|(to, from)| *to = from);
    let sp = registers.get(Isa::HOST.stack_pointer()).map_or(0, |sp| sp & !7);
    // A thread's own data lies just above its stack. Otherwise the first unreadable page ends it.
    let tops = [arch::thread_pointer(), loader::first_stack_pointer() + ENTRY_FRAME_BYTES];
    let top = tops.into_iter().filter(|&top| top > sp).min().unwrap_or(u64::MAX);

    let mut memory = OwnMemory::at(sp, known);
    // In an epilogue, the CFI still points at registers that have been popped.
    let below = sp.wrapping_sub(arch::RED_ZONE);
    *first = if memory.stack_word(below).is_some() { below } else { sp };
    let words = (*first..top).step_by(8).map_while(|address| memory.stack_word(address));
    let count = stack.iter_mut().zip(words).map(|(to, from)| *to = from).count();
    // Past the top lies memory that may be unmapped while the thread lives.
    if top.wrapping_sub(*first) / 8 == count as u64 {
        memory.remember(known);
    }
    PREFIX_WORDS + count
}
