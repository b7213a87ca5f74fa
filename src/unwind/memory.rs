//! Reads memory that may not be there.
//!
//! A crash handler that the host installs after ours sees every fault first, so a read must not
//! count on recovery. It goes only to pages known to be mapped, asking the kernel when in doubt.
//! The guarded load is for the page that is unmapped between the question and the read.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::arch::{PAGE, guarded_load, is_readable};

/// Further from the known stack than this, an address is taken to be on another stack.
const LARGEST_GAP: u64 = 64 * PAGE;
/// Prime, since allocators put their blocks at round distances.
const KNOWN_PAGES: usize = 31;

/// The address is not mapped, or not part of what was saved.
#[derive(Clone, Copy, Debug)]
pub struct Unreadable;

/// The unwinder's only way to the profiled program.
pub trait Memory {
    /// The eight bytes at a multiple of 8.
    fn aligned_word(&mut self, address: u64) -> Option<u64>;

    /// As `aligned_word`, where the caller knows that the memory stays mapped.
    #[inline]
    fn mapped_word(&mut self, address: u64) -> Option<u64> {
        self.aligned_word(address)
    }

    /// Eight bytes of a frame; `None` if the address is misaligned. For a slot of any size, see
    /// `Isa::stack_word`.
    #[inline]
    fn stack_word(&mut self, address: u64) -> Option<u64> {
        address.is_multiple_of(8).then(|| self.aligned_word(address))?
    }

    /// Makes the next reads see the memory as it is now.
    fn forget_copies(&mut self) {}

    /// Whether the address is known to be on the stack.
    fn is_on_stack(&self, _address: u64) -> bool {
        false
    }

    #[inline]
    fn byte(&mut self, address: u64) -> Option<u8> {
        Some((self.aligned_word(address & !7)? >> ((address & 7) * 8)) as u8)
    }

    fn bytes<const N: usize>(&mut self, address: u64) -> Option<[u8; N]>
    where
        Self: Sized,
    {
        let mut bytes = [0; N];
        self.fill(address, &mut bytes).ok().map(|()| bytes)
    }

    fn fill(&mut self, address: u64, buffer: &mut [u8]) -> Result<(), Unreadable> {
        for (offset, byte) in buffer.iter_mut().enumerate() {
            *byte = self.byte(address.wrapping_add(offset as u64)).ok_or(Unreadable)?;
        }
        Ok(())
    }

    fn word(&mut self, address: u64) -> Option<u64> {
        if address.is_multiple_of(8) {
            self.aligned_word(address)
        } else {
            let (low, shift) = (address & !7, (address & 7) * 8);
            let high = self.aligned_word(low.wrapping_add(8))?;
            Some(self.aligned_word(low)? >> shift | high << (64 - shift))
        }
    }
}

impl Memory for &mut (dyn Memory + '_) {
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        (**self).aligned_word(address)
    }

    fn mapped_word(&mut self, address: u64) -> Option<u64> {
        (**self).mapped_word(address)
    }

    fn stack_word(&mut self, address: u64) -> Option<u64> {
        (**self).stack_word(address)
    }

    fn is_on_stack(&self, address: u64) -> bool {
        (**self).is_on_stack(address)
    }
}

/// The part of a thread's stack that its last whole walk found readable.
pub struct KnownStack {
    start: AtomicU64,
    end: AtomicU64,
}

impl KnownStack {
    pub fn forget(&self) {
        self.end.store(0, Relaxed);
    }
}

/// This process's memory, for the length of one walk.
#[derive(Default)]
pub struct OwnMemory {
    stack_start: u64,
    stack_bytes: u64,
    /// Other pages found readable. 0 is never one.
    pages: [u64; KNOWN_PAGES],
}

impl OwnMemory {
    /// Starts from what is known, if the thread is still on that stack.
    #[inline]
    pub(crate) fn at(stack_pointer: u64, known: &KnownStack) -> Self {
        let (start, end) = (known.start.load(Relaxed), known.end.load(Relaxed));
        let page = stack_pointer & !(PAGE - 1);
        let is_same_stack = page < end
            && (page >= start || (start - page <= LARGEST_GAP && are_readable(page, start)));
        let stack_bytes = if is_same_stack { end - page } else { 0 };
        Self { stack_start: page, stack_bytes, pages: [0; KNOWN_PAGES] }
    }

    #[inline]
    pub(super) fn known_stack(&self) -> core::ops::Range<u64> {
        self.stack_start..self.stack_start.wrapping_add(self.stack_bytes)
    }

    /// Call after a walk that reached its root.
    #[inline]
    pub(crate) fn remember(&self, known: &KnownStack) {
        let end = self.stack_start.wrapping_add(self.stack_bytes);
        if end != known.end.load(Relaxed) || self.stack_start < known.start.load(Relaxed) {
            known.start.store(self.stack_start, Relaxed);
            known.end.store(end, Relaxed);
        }
    }

    /// Extends the known stack to the page, or starts it afresh there.
    #[cold]
    fn reach(&mut self, page: u64) -> Result<(), Unreadable> {
        let (start, end) = (self.stack_start, self.stack_start.wrapping_add(self.stack_bytes));
        let next = page.checked_add(PAGE).ok_or(Unreadable)?;
        if page.wrapping_sub(end) <= LARGEST_GAP && are_readable(end, next) {
            self.stack_bytes = next.wrapping_sub(start);
        } else if page == 0 || !is_readable(page) {
            return Err(Unreadable);
        } else if next == start {
            (self.stack_start, self.stack_bytes) = (page, end.wrapping_sub(page));
        } else {
            (self.stack_start, self.stack_bytes) = (page, PAGE);
        }
        Ok(())
    }
}

fn are_readable(start: u64, end: u64) -> bool {
    (start / PAGE..end / PAGE).all(|page| page != 0 && is_readable(page * PAGE))
}

impl Memory for OwnMemory {
    #[inline]
    fn mapped_word(&mut self, address: u64) -> Option<u64> {
        guarded_load(address)
    }

    #[inline]
    fn is_on_stack(&self, address: u64) -> bool {
        address.wrapping_sub(self.stack_start) < self.stack_bytes
    }

    /// The known stack grows to hold the word.
    #[inline]
    fn stack_word(&mut self, address: u64) -> Option<u64> {
        ensure!(address.is_multiple_of(8));
        if !self.is_on_stack(address) {
            self.reach(address & !(PAGE - 1)).ok()?;
        }
        guarded_load(address)
    }

    #[inline]
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        let page = address / PAGE;
        ensure!(page != 0);
        if self.pages[page as usize % KNOWN_PAGES] != page && !self.is_on_stack(address) {
            ensure!(is_readable(address));
            self.pages[page as usize % KNOWN_PAGES] = page;
        }
        guarded_load(address)
    }
}
