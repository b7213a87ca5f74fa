//! What has been looked up in a JVM: the word of a frame, or the offset of a field.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use crate::sys;
use crate::unwind::cache::{CheckedWord, mix};

const CACHE_BITS: u32 = 14;

type NameCache = [CheckedWord; 1 << CACHE_BITS];

/// Its address. It is 0 until a frame is named, so that a process with no Java needs no room for it.
static CACHE: AtomicUsize = AtomicUsize::new(0);
/// Part of every key, because the frames hold ids of one recording.
static RECORDING: AtomicU64 = AtomicU64::new(0);

pub fn forget_all() {
    RECORDING.fetch_add(1, Relaxed);
}

/// A place in the cache.
pub struct NameKey(u64);

impl NameKey {
    pub fn of<const N: usize>(parts: [u64; N]) -> Self {
        Self(parts.into_iter().fold(mix(N as u64, RECORDING.load(Relaxed) << 8), mix))
    }

    fn entry(&self) -> Option<&'static CheckedWord> {
        // SAFETY: it is null, or a mapping of atomic integers that stays for good.
        let cache = unsafe { (CACHE.load(Relaxed) as *const NameCache).as_ref() }?;
        Some(&cache[(self.0 >> (64 - CACHE_BITS)) as usize])
    }

    pub fn get(&self) -> Option<u64> {
        self.entry()?.get(self.0)
    }

    pub fn put(&self, value: u64) -> u64 {
        let _ = sys::map_once(&CACHE, size_of::<NameCache>());
        self.entry().inspect(|entry| entry.put(self.0, value));
        value
    }
}
