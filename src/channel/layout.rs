//! Where things lie in a channel's memory.
//!
//! ```text
//! private: Head | slots | watches, in quiet mode
//! shared:  Head | slots | watches | rooms for copies | the catalog's mirror | markers
//! ```

use super::catalog::Mirror;
use super::head::ChannelHead;
use super::markers::{MAX_WAITING_MARKERS, MarkerCell};
use super::payload::{Header, JumpBuffer};
use super::settings::{MAX_COPY_BYTES, MAX_DEPTH, MAX_SLOTS, MAX_THREADS};
use super::watch::Watches;
use crate::unwind::isa::REGISTER_COUNT;

/// A copy of a stack starts with the registers, and the address of its first word of stack.
pub const PREFIX_WORDS: usize = REGISTER_COUNT + 1;
const CACHE_LINE: usize = 64;
/// Room for the numbers of any notice.
const MIN_WORDS: usize = 8;
const MAX_TEXT_BYTES: usize = 1 << 20;
/// A slot's room for a copy holds nearly any stack. A deeper one goes on in further slots.
pub const USUAL_COPY_BYTES: usize = 64 << 10;
/// Slots have more room if the pool could otherwise not hold this many of the longest copies.
const FEWEST_LONG_COPIES: usize = 16;

/// The size of the pool, and of each slot.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Geometry {
    pub slots: usize,
    pub depth: usize,
    pub text_bytes: usize,
    /// The most that is copied of one stack.
    pub copy_bytes: usize,
    /// The most of that which one slot takes.
    pub room_bytes: usize,
}

/// The offsets of a slot's parts. Each is a multiple of 8.
pub struct SlotParts {
    pub header: usize,
    pub jump_buffer: usize,
    pub words: usize,
    pub text: usize,
}

impl Geometry {
    #[inline]
    pub fn words(&self) -> usize {
        self.depth.max(MIN_WORDS)
    }

    #[inline]
    fn slot_bytes(&self) -> usize {
        let fixed = size_of::<Header>() + size_of::<JumpBuffer>();
        (fixed + self.words() * 8 + self.text_bytes + CACHE_LINE - 1) & !(CACHE_LINE - 1)
    }

    #[inline]
    pub fn slot(&self, index: usize) -> Option<SlotParts> {
        (index < self.slots).then(|| {
            let header = size_of::<ChannelHead>() + index * self.slot_bytes();
            let jump_buffer = header + size_of::<Header>();
            let words = jump_buffer + size_of::<JumpBuffer>();
            SlotParts { header, jump_buffer, words, text: words + self.words() * 8 }
        })
    }

    pub fn copy_words(&self) -> usize {
        let share = self.copy_bytes * FEWEST_LONG_COPIES / self.slots.max(1);
        let room = share.max(USUAL_COPY_BYTES).min(self.copy_bytes).min(self.room_bytes);
        if room == 0 { 0 } else { PREFIX_WORDS + room / 8 }
    }

    #[inline]
    pub fn watches_offset(&self) -> usize {
        size_of::<ChannelHead>() + self.slots * self.slot_bytes()
    }

    /// The size of a private channel, which maps each room for a copy when it is first needed.
    pub(crate) fn private_bytes(&self, watches: usize) -> usize {
        self.watches_offset() + Watches::bytes(watches)
    }

    pub fn copy_offset(&self, index: usize) -> usize {
        self.private_bytes(MAX_THREADS) + index * self.copy_words() * 8
    }

    pub fn mirror_offset(&self) -> usize {
        self.copy_offset(self.slots)
    }

    pub fn marker_states_offset(&self) -> usize {
        self.mirror_offset() + size_of::<Mirror>()
    }

    pub fn marker_offset(&self, index: usize) -> usize {
        self.marker_states_offset() + 8 * MAX_WAITING_MARKERS + index * size_of::<MarkerCell>()
    }

    /// The size of a channel that a process shares with the recorder.
    pub fn shared_bytes(&self) -> usize {
        self.marker_offset(MAX_WAITING_MARKERS)
    }

    pub(crate) fn is_within_limits(&self) -> bool {
        self.slots <= MAX_SLOTS
            && self.depth <= MAX_DEPTH
            && self.text_bytes <= MAX_TEXT_BYTES
            && self.copy_bytes <= MAX_COPY_BYTES
    }
}
