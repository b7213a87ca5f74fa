//! The text of one library's label sets. It mirrors that library's table: a new set takes the place
//! of an old one, so values that never repeat take bounded memory.
//!
//! Each set lies in a *block* of words: its id, the number of words of text, and that text. A block
//! keeps its size and stays mapped for good, so a reader needs no lock: it checks the id before and
//! after. A fork that cuts a change short leaves the child with at most a block less.

use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize, fence};

use super::text;
use crate::labels::MAX_LABEL_SETS;
use crate::sys;

/// The words of a block. The id of a free one is 0, and its text starts with the next one's address.
pub(super) const ID: usize = 0;
pub(super) const LENGTH: usize = 1;
pub(super) const TEXT: usize = 2;
/// A block has this many words, doubled as often as its class says.
const SMALLEST_WORDS: usize = 4;
const CLASSES: usize = class_of(text::MAX_BYTES / 8) + 1;
/// Blocks are cut from mappings of this size. The first word of each counts those that are gone.
const CHUNK_WORDS: usize = 8192;

#[repr(C)]
pub(super) struct SetStore {
    /// 0, or the address of a word for each place. That is 0, or the address of its set's block.
    pub places: AtomicUsize,
    /// The address of the newest chunk, or 0.
    chunk: AtomicUsize,
    /// For each class, the address of a free block, or 0.
    free: [AtomicUsize; CLASSES],
}

const fn class_of(text_words: usize) -> usize {
    let multiple = (TEXT + text_words).div_ceil(SMALLEST_WORDS);
    (usize::BITS - (multiple - 1).leading_zeros()) as usize
}

/// # Safety
/// The word must lie in a mapping of a store.
unsafe fn word(start: usize, index: usize) -> &'static AtomicU64 {
    // SAFETY: those mappings stay for good, and are used only as atomic words.
    unsafe { &*(start as *const AtomicU64).add(index) }
}

impl SetStore {
    pub const fn new() -> Self {
        let free = [const { AtomicUsize::new(0) }; CLASSES];
        Self { places: AtomicUsize::new(0), chunk: AtomicUsize::new(0), free }
    }

    /// `None` if there is no memory for it.
    ///
    /// # Safety
    /// No other call on this store may be under way.
    pub unsafe fn put(&self, id: u64, labels: &[[&[u8]; 2]]) -> Option<()> {
        sys::map_once(&self.places, 8 * MAX_LABEL_SETS).ok()?;
        let length = text::length(labels).div_ceil(8);
        // SAFETY: the place is within its table. A block of that class has room for that much text,
        // and a place holds 0 or a block.
        unsafe {
            let block = self.take_block(class_of(length))?;
            word(block, LENGTH).store(length as u64, Relaxed);
            text::write(labels, core::slice::from_raw_parts((block + 8 * TEXT) as _, length));
            word(block, ID).store(id, Release);
            let place = word(self.places.load(Relaxed), id as usize % MAX_LABEL_SETS);
            if let old @ 1.. = place.swap(block as u64, Release) {
                self.free_block(old as usize);
            }
        }
        Some(())
    }

    /// # Safety
    /// As for [`put`](Self::put).
    unsafe fn take_block(&self, class: usize) -> Option<usize> {
        let (free, words) = (self.free.get(class)?, SMALLEST_WORDS << class);
        // SAFETY: a list holds only blocks, and a chunk starts with its count.
        unsafe {
            if let block @ 1.. = free.load(Relaxed) {
                free.store(word(block, TEXT).load(Relaxed) as usize, Release);
                fence(Release);
                return Some(block);
            }
            let mut chunk = self.chunk.load(Relaxed);
            if chunk == 0 || word(chunk, 0).load(Relaxed) as usize + words >= CHUNK_WORDS {
                chunk = sys::map(8 * CHUNK_WORDS, None).ok()?;
                self.chunk.store(chunk, Release);
            }
            Some(chunk + 8 * (1 + word(chunk, 0).fetch_add(words as u64, Release) as usize))
        }
    }

    /// # Safety
    /// As for [`put`](Self::put), and it must be a block that has just left its place.
    unsafe fn free_block(&self, block: usize) {
        // SAFETY: every block has these words.
        let [id, length, next] = [ID, LENGTH, TEXT].map(|index| unsafe { word(block, index) });
        id.store(0, Relaxed);
        // A reader that sees any later change of the block also sees that its id has gone.
        fence(Release);
        if let Some(free) = self.free.get(class_of(length.load(Relaxed) as usize)) {
            next.store(free.load(Relaxed) as u64, Relaxed);
            free.store(block, Release);
        }
    }
}
