//! Tags in the top byte of pointers, which Android's allocator sets and some processors check.

use core::arch::asm;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

static HAS_MEMORY_TAGS: AtomicBool = AtomicBool::new(false);

/// The address that a load would use.
#[inline]
pub fn untagged(address: u64) -> u64 {
    address & (u64::MAX >> 8)
}

/// Call before the first sample.
pub fn learn_processor() {
    const MEMORY_TAGGING: u64 = 1 << 18;
    // SAFETY: it takes any key.
    let capabilities = unsafe { libc::getauxval(libc::AT_HWCAP2) };
    HAS_MEMORY_TAGS.store(capabilities & MEMORY_TAGGING != 0, Relaxed);
}

/// Lasts until the signal's handler returns. A stale pointer on a stack has the wrong tag, and where
/// tags are checked asynchronously a load through it is fatal later on, past all recovery.
#[inline]
pub fn suspend_tag_checks() {
    if HAS_MEMORY_TAGS.load(Relaxed) {
        // SAFETY: this is `msr tco, 1`, which the processor has. It only turns checks off.
        unsafe { asm!(".inst 0xd503419f", options(nostack, preserves_flags)) };
    }
}
