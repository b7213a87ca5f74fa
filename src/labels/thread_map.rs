//! A lock-free hash table that holds one word for each thread, under a key that is not 0.

use core::mem::offset_of;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use crate::sys;
use crate::unwind::Memory;

/// The map has three hash tables of 2 to the power of these entries. Each is mapped only when the
/// one before has no room for a thread.
const LEVEL_BITS: [u32; 3] = [12, 16, 20];
/// A thread's entry is among so many in a row, so freeing one leaves no gap that hides another.
const WINDOW: usize = 16;

#[repr(C)]
pub struct ThreadMap {
    /// The address of each level, or 0.
    levels: [AtomicUsize; 3],
}

#[repr(C)]
pub struct ThreadMapEntry {
    /// 0 if the entry is free.
    key: AtomicU64,
    /// What leads to the thread's label set, or 0.
    pub labels: AtomicU64,
}

impl ThreadMapEntry {
    pub fn free(&self) {
        self.labels.store(0, Relaxed);
        self.key.store(0, Release);
    }
}

fn window_start(bits: u32, key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize & !(WINDOW - 1)
}

/// Empty if the level is not mapped.
fn window(level: &AtomicUsize, bits: u32, key: u64) -> &'static [ThreadMapEntry] {
    match level.load(Acquire) as *const ThreadMapEntry {
        start if start.is_null() => &[],
        // SAFETY: the level stays mapped, has more entries than that, and is all atomic integers.
        start => unsafe { core::slice::from_raw_parts(start.add(window_start(bits, key)), WINDOW) },
    }
}

impl ThreadMap {
    pub(super) const fn new() -> Self {
        Self { levels: [const { AtomicUsize::new(0) }; 3] }
    }

    #[inline]
    pub fn is_in_use(&self) -> bool {
        self.levels[0].load(Relaxed) != 0
    }

    pub fn find(&self, key: u64) -> Option<&'static ThreadMapEntry> {
        let levels = self.levels.iter().zip(LEVEL_BITS);
        let mut entries = levels.flat_map(|(level, bits)| window(level, bits, key));
        entries.find(|entry| entry.key.load(Acquire) == key).filter(|_| key != 0)
    }

    /// Gives an entry to a thread that has none; `None` if the map is full, or cannot grow.
    pub fn claim(&self, key: u64) -> Option<&'static ThreadMapEntry> {
        for (level, bits) in self.levels.iter().zip(LEVEL_BITS) {
            sys::map_once(level, size_of::<ThreadMapEntry>() << bits).ok()?;
            let takes = |it: &AtomicU64| it.compare_exchange(0, key, Acquire, Relaxed).is_ok();
            if let Some(entry) = window(level, bits, key).iter().find(|entry| takes(&entry.key)) {
                return Some(entry);
            }
        }
        None
    }

    /// A thread's word, unless it is 0, in the map that a 64-bit process has at that address.
    pub(super) fn read(memory: &mut impl Memory, map: u64, key: u64) -> Option<u64> {
        let mut word = |start: u64, offset| memory.aligned_word(start.wrapping_add(offset as u64));
        for (number, bits) in LEVEL_BITS.into_iter().enumerate() {
            let level = word(map, 8 * number).filter(|&level| level != 0)?;
            let first = window_start(bits, key);
            for entry in (first..first + WINDOW).map(|index| index * size_of::<ThreadMapEntry>()) {
                if word(level, entry + offset_of!(ThreadMapEntry, key))? == key {
                    let labels = word(level, entry + offset_of!(ThreadMapEntry, labels));
                    return labels.filter(|&labels| labels != 0);
                }
            }
        }
        None
    }
}
