//! The modules that frames refer to. Handlers in any process add to it, and nothing is removed, so
//! a module's id means the same to all of them.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const CAPACITY: usize = 16_384;
const ARENA_BYTES: usize = 2 << 20;
const OFFSET_MASK: u64 = ARENA_BYTES as u64 - 1;
/// An entry starts with its date and the lengths of its build id and path.
const PREFIX_BYTES: usize = 12;

#[derive(Clone, Copy)]
pub struct Identity<'a> {
    pub path: &'a [u8],
    pub build_id: &'a [u8],
    /// Stands in for a missing build id.
    pub modified_unix_ns: u64,
}

/// Zero at first.
#[repr(C)]
pub struct Catalog {
    used_bytes: AtomicU64,
    /// A hash table. Each word is 0, or the high bits of an entry's hash above its offset.
    table: [AtomicU64; CAPACITY],
    arena: UnsafeCell<[u8; ARENA_BYTES]>,
}

/// FNV-1a, continued from `hash`.
pub fn hash_bytes(hash: u64, bytes: &[u8]) -> u64 {
    bytes.iter().fold(hash, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

impl Catalog {
    /// The module's id, which is positive; `None` if the catalog is full.
    pub fn intern(&self, module: Identity) -> Option<u32> {
        let parts = [&module.modified_unix_ns.to_le_bytes(), module.build_id, module.path];
        let hash = parts.into_iter().fold(0xcbf2_9ce4_8422_2325, hash_bytes);
        let key = (hash | 1 << 63) & !OFFSET_MASK;
        let mut offset = None;
        for step in 0..CAPACITY {
            let index = (hash as usize).wrapping_add(step) % CAPACITY;
            let cell = self.table.get(index)?;
            let mut word = cell.load(Relaxed);
            if word == 0 {
                // The entry is whole before its id exists, even if this process dies now.
                offset = offset.or_else(|| self.append(module));
                word =
                    cell.compare_exchange(0, key | offset?, Release, Relaxed).err().unwrap_or(key);
            }
            if word & !OFFSET_MASK == key {
                return Some(index as u32 + 1);
            }
        }
        None
    }

    fn append(&self, module: Identity) -> Option<u64> {
        let parts: [&[u8]; 5] = [
            &module.modified_unix_ns.to_le_bytes(),
            &u16::try_from(module.build_id.len()).ok()?.to_le_bytes(),
            &u16::try_from(module.path.len()).ok()?.to_le_bytes(),
            module.build_id,
            module.path,
        ];
        let length = PREFIX_BYTES + module.build_id.len() + module.path.len();
        let offset = self.used_bytes.fetch_add(length as u64, Relaxed);
        let start = self.range(offset as usize, length)?;
        for (at, &byte) in parts.into_iter().flatten().enumerate() {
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
        let modified_unix_ns = u64::from_le_bytes(take(8)?.try_into().ok()?);
        let build_id_length = u16::from_le_bytes(take(2)?.try_into().ok()?);
        let path_length = u16::from_le_bytes(take(2)?.try_into().ok()?);
        let build_id = take(build_id_length.into())?;
        Some(Identity { path: take(path_length.into())?, build_id, modified_unix_ns })
    }

    fn range(&self, offset: usize, length: usize) -> Option<*mut u8> {
        let fits = offset.checked_add(length)? <= ARENA_BYTES;
        fits.then(|| self.arena.get().cast::<u8>().wrapping_add(offset))
    }
}
