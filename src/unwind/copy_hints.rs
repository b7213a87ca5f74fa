//! Tells a handler where it need not fall back on copying a stack.
//!
//! A handler reads only the tables that are loaded. Where those leave a frame out, it also copies the
//! stack, as the logger can read the module's file and the process's maps. If the logger knows no more
//! of that code either, it says so here.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::cache::mix;

const BUCKET_BITS: u32 = 7;
/// Outside modules, one hint covers the addresses that differ only in this many bits.
const STRETCH_BITS: u32 = 20;

/// A module as it is loaded, or a stretch of addresses outside any. 0 stands for none.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct CodeKey(u64);

impl CodeKey {
    /// Go changes between two stacks, and a copy holds only one. So this hint is for the whole process.
    pub const GO: Self = Self(2);

    /// `addend` is that of the address's module, or 0.
    pub(super) fn new(address: u64, addend: u64) -> Self {
        Self(mix(addend, if addend == 0 { address >> STRETCH_BITS } else { 0 }) | 1)
    }
}

/// The innermost frame of a stack that the logger may know more of than the handler.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct UndescribedFrame {
    pub key: CodeKey,
    pub address: u64,
    /// Its index among the stack's words.
    pub depth: u64,
}

impl UndescribedFrame {
    pub fn exists(&self) -> bool {
        self.key.0 != 0
    }
}

/// Zero at first. A hint that is lost or damaged costs only a copy.
#[repr(transparent)]
pub struct CopyHints([[AtomicU64; 4]; 1 << BUCKET_BITS]);

impl CopyHints {
    #[inline]
    fn bucket(&self, key: CodeKey) -> &[AtomicU64; 4] {
        &self.0[(key.0 >> (64 - BUCKET_BITS)) as usize]
    }

    #[inline]
    pub fn is_useless(&self, key: CodeKey) -> bool {
        self.bucket(key).iter().any(|hint| hint.load(Relaxed) == key.0)
    }

    /// In a full bucket, the oldest hint goes.
    pub fn mark_useless(&self, key: CodeKey) {
        if !self.is_useless(key) {
            self.bucket(key).iter().fold(key.0, |newer, hint| hint.swap(newer, Relaxed));
        }
    }
}
