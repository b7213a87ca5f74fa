//! Copies an interrupted thread's registers and the live part of its stack, to be unwound elsewhere.

use stackbeat_format::{Loss, Outcome};

use crate::arch::{self, Context};
use crate::channel::Channel;
use crate::channel::layout::{PREFIX_WORDS, USUAL_COPY_BYTES};
use crate::channel::payload::Header;
use crate::channel::settings::MAX_COPY_BYTES;
use crate::slots::{Claim, SlotOwner};
use crate::unwind::isa::Isa;
use crate::unwind::{KnownStack, Memory, OwnMemory, loader};

/// The smallest limit on a copy of a stack.
pub const MIN_COPY_BYTES: usize = 1 << 10;
/// Set in the prefix's address if the copy stops short because there was no memory for more of it.
/// Only the walk can tell whether this cost any frames, so the walk counts the loss.
pub const LACKED_MEMORY: u64 = 1;
/// The entry point's frame can reach a little past the first stack pointer.
const ENTRY_FRAME_BYTES: u64 = 64;
/// Twice the stack that a thread usually gets.
const LARGEST_STACK: u64 = 16 << 20;

/// Copies into the slot, and what does not fit into further ones, which it links in after it.
#[inline(never)]
pub(super) fn take(
    channel: &Channel,
    (claim, header): (&Claim, &mut Header),
    context: &Context,
    known: &KnownStack,
) {
    // SAFETY: the claim makes the slot ours, and nothing else refers to its room.
    let room = unsafe { channel.pool().room_for_copy(claim.index()) };
    let Some(([saved @ .., first], stack)) = room.split_first_chunk_mut::<PREFIX_WORDS>() else {
        // A sample that has frames already loses nothing that it does not show.
        channel.losses().add(Loss::OutOfMemory, (!header.undescribed.exists()).into());
        return;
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
    // So far from any top lies a coroutine's stack, and the copy would run on through the heap.
    let is_foreign = top != u64::MAX && top.wrapping_sub(sp) > LARGEST_STACK;
    let limit = match channel.geometry().copy_bytes {
        MAX_COPY_BYTES if is_foreign => size_of_val(stack).max(USUAL_COPY_BYTES),
        limit => limit,
    };
    let end = top.min(first.wrapping_add(limit as u64));
    let mut next = *first;
    let mut fill = |room: &mut [u64]| {
        let words = (next..end).step_by(8).map_while(|address| memory.stack_word(address));
        let count = room.iter_mut().zip(words).map(|(to, from)| *to = from).count();
        next = next.wrapping_add(8 * count as u64);
        (count as u32, count > 0 && count == room.len() && next < end)
    };
    let (count, mut has_more) = fill(stack);
    header.copied_words = PREFIX_WORDS as u32 + count;

    let mut last = header;
    while has_more
        && let Some((more, payload)) = channel.pool().claim(SlotOwner::new(last.process, last.tid))
    {
        // SAFETY: the new claim makes this slot ours too, and nothing else refers to its room.
        let room = unsafe { channel.pool().room_for_copy(more.index()) };
        if room.is_empty() {
            *first |= LACKED_MEMORY;
        }
        let (copied_words, is_unfinished) = fill(room);
        *payload.header =
            Header { copied_words, word_count: 0, text_length: 0, java_name_length: 0, ..*last };
        last.next = more.index() as u32 + 1;
        // The logger comes to it only through the first slot, which is published later.
        more.hold(Outcome::Empty);
        (last, has_more) = (payload.header, is_unfinished);
    }
    // Past the top lies memory that may be unmapped while the thread lives.
    if top.wrapping_sub(next) < 8 {
        memory.remember(known);
    }
}
