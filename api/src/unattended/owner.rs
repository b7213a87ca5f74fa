//! Tells whether the calling process is the one that has our threads.
//!
//! The child of a `vfork` shares that one's memory, and has another pid. The child of a bare `clone`
//! runs no fork handler and can have the same pid in a new namespace, so the kernel clears its copy.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use stackbeat_engine::AtomicRef;
use stackbeat_sampler::sys;

static OWNER: AtomicRef<AtomicU32> = AtomicRef::new(None);
/// Children inherit a filter, and this with it.
static HAS_LEFT: AtomicBool = AtomicBool::new(false);

fn word_that_children_lack() -> &'static AtomicU32 {
    static WITHOUT_MEMORY: AtomicU32 = AtomicU32::new(0);
    let Ok(page) = sys::map(1, None) else { return &WITHOUT_MEMORY };
    // SAFETY: the page is new and is never unmapped, and zeros are a number.
    unsafe {
        let _ = sys::call(libc::SYS_madvise, [page, 1, libc::MADV_WIPEONFORK as usize]);
        &*(page as *const AtomicU32)
    }
}

/// Makes the calling process the owner.
pub fn claim() {
    let word = OWNER.get().unwrap_or_else(word_that_children_lack);
    word.store(sys::process_id(), SeqCst);
    OWNER.set(Some(word));
}

/// Once we have left it makes no system call, since the host's filter may kill for any.
pub fn is_this_process() -> bool {
    !has_left() && OWNER.get().is_some_and(|word| word.load(SeqCst) == sys::process_id())
}

/// Gives up the process and its descendants for good.
pub fn leave() {
    HAS_LEFT.store(true, SeqCst);
}

pub fn has_left() -> bool {
    HAS_LEFT.load(SeqCst)
}
