//! The modules and Java methods that frames refer to. Handlers in any process add to it, and nothing
//! is removed, so an id means the same to all of them.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const CAPACITY: usize = 1 << 16;
const ARENA_BYTES: usize = 8 << 20;
const OFFSET_MASK: u64 = ARENA_BYTES as u64 - 1;

/// Three texts. For a module: its path, its build id, and the bytes of its date. For a method: its
/// class, its name and its source file.
pub type Identity<'a> = [&'a [u8]; 3];

/// Zero at first.
#[repr(C)]
pub struct Catalog {
    used_bytes: AtomicU64,
    entries: AtomicU64,
    /// A hash table. Each word is 0, or the high bits of an entry's hash above its offset.
    table: [AtomicU64; CAPACITY],
    /// Each text is its length in two bytes, and then itself.
    arena: UnsafeCell<[u8; ARENA_BYTES]>,
}

/// FNV-1a, continued from `hash`.
pub fn hash_bytes(hash: u64, bytes: &[u8]) -> u64 {
    bytes.iter().fold(hash, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

impl Catalog {
    /// The module's id, which is positive; `None` if the catalog is full.
    pub fn intern_module(&self, module: Identity) -> Option<u32> {
        self.intern(module, 15)
    }

    /// The same for a method. Methods leave room for modules.
    pub fn intern_method(&self, method: Identity) -> Option<u32> {
        self.intern(method, 13)
    }

    /// Adds nothing once that many sixteenths are in use.
    fn intern(&self, texts: Identity, sixteenths: u64) -> Option<u32> {
        let hash = texts
            .into_iter()
            .fold(0xcbf2_9ce4_8422_2325, |hash, text| hash_bytes(hash, text).rotate_left(7));
        let key = (hash | 1 << 63) & !OFFSET_MASK;
        let mut offset = None;
        for step in 0..CAPACITY {
            let index = (hash as usize).wrapping_add(step) % CAPACITY;
            let cell = self.table.get(index)?;
            let mut word = cell.load(Relaxed);
            if word == 0 {
                // The entry is whole before its id exists, even if this process dies now.
                offset = offset.or_else(|| self.append(texts, sixteenths));
                let entered = cell.compare_exchange(0, key | offset?, Release, Relaxed);
                word = entered.err().unwrap_or(key);
            }
            if word & !OFFSET_MASK == key {
                return Some(index as u32 + 1);
            }
        }
        None
    }

    fn append(&self, texts: Identity, sixteenths: u64) -> Option<u64> {
        let has_room = self.entries.load(Relaxed) < CAPACITY as u64 / 16 * sixteenths
            && self.used_bytes.load(Relaxed) < ARENA_BYTES as u64 / 16 * sixteenths
            && texts.iter().all(|text| text.len() <= u16::MAX.into());
        has_room.then_some(())?;
        self.entries.fetch_add(1, Relaxed);
        let length = texts.iter().map(|text| 2 + text.len()).sum();
        let offset = self.used_bytes.fetch_add(length as u64, Relaxed);
        let start = self.range(offset as usize, length)?;
        let bytes = texts.into_iter().flat_map(|text| {
            (text.len() as u16).to_le_bytes().into_iter().chain(text.iter().copied())
        });
        for (at, byte) in bytes.enumerate() {
            // SAFETY: the range is inside the arena, and the addition above made it ours alone.
            unsafe { start.add(at).write(byte) };
        }
        Some(offset)
    }

    pub fn get(&self, id: u32) -> Option<Identity<'_>> {
        let word = self.table.get((id as usize).checked_sub(1)?)?.load(Acquire);
        let mut offset = (word != 0).then_some((word & OFFSET_MASK) as usize)?;
        let mut take = |length| {
            let start = self.range(offset, length)?;
            offset += length;
            // SAFETY: the range is inside the arena, and a published entry is never written again.
            Some(unsafe { core::slice::from_raw_parts(start, length) })
        };
        let mut text = || {
            let length = u16::from_le_bytes(take(2)?.try_into().ok()?);
            take(length.into())
        };
        Some([text()?, text()?, text()?])
    }

    fn range(&self, offset: usize, length: usize) -> Option<*mut u8> {
        let fits = offset.checked_add(length)? <= ARENA_BYTES;
        fits.then(|| self.arena.get().cast::<u8>().wrapping_add(offset))
    }
}
