//! Whether there is memory for a piece of work. An allocation that fails aborts the process, so
//! ordinary code asks here first, and then refuses the work or counts it as lost.
//!
//! `libstackbeat` has a heap of its own, which sets aside what it promises. In a Rust program the
//! allocator is the program's, and all that can be done is to try it.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use super::Errno;
use crate::runtime::Error;

/// Every answer allows for this much, which covers any step whose size does not follow its input.
pub const USUAL_BYTES: usize = 512 << 10;

/// Sets aside that many bytes, and returns whether it could.
pub type SetAside = fn(usize) -> bool;

static OWN_HEAP: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());

/// For the library whose global allocator has this function.
pub fn use_own_heap(set_aside: SetAside) {
    OWN_HEAP.store(set_aside as *mut (), Relaxed);
}

fn own_heap() -> Option<SetAside> {
    // SAFETY: it is null or a function of that type.
    unsafe { std::mem::transmute::<*mut (), Option<SetAside>>(OWN_HEAP.load(Relaxed)) }
}

fn borrow(bytes: usize) -> Option<Vec<u8>> {
    let mut block = Vec::new();
    block.try_reserve_exact(bytes).ok()?;
    // The compiler may leave out an allocation that nothing uses.
    Some(std::hint::black_box(block))
}

/// Whether there is room for a step that needs `bytes` more than is usual.
pub fn has(bytes: usize) -> bool {
    let bytes = bytes.saturating_add(USUAL_BYTES);
    own_heap().map_or_else(|| borrow(bytes).is_some(), |set_aside| set_aside(bytes))
}

/// The same, with an error that needs no memory.
pub fn check(bytes: usize) -> Result<(), Error> {
    has(bytes).then_some(()).ok_or_else(|| Error::system("get memory")(Errno(libc::ENOMEM)))
}

/// Memory that is held for a step which cannot be refused, and dropped just before it.
#[derive(Default)]
pub struct Ballast {
    _block: Option<Vec<u8>>,
}

impl Ballast {
    pub fn take() -> Self {
        // Our own heap still has most of what it set aside when it begins to refuse.
        Self { _block: own_heap().map_or_else(|| borrow(2 * USUAL_BYTES), |_| None) }
    }
}
