//! The word that a signal of ours carries: whose it is, its kind, its thread, and that thread's
//! generation.

use crate::threads::ThreadIndex;
pub use layout::{pack, unpack};

/// The kind is a number below 4.
pub struct Carried {
    pub kind: usize,
    pub thread: ThreadIndex,
    pub generation: u16,
}

#[cfg(target_pointer_width = "64")]
mod layout {
    use super::{Carried, ThreadIndex};
    use crate::threads::MAX_THREADS;
    use crate::timers::copy_tag;

    pub fn pack(Carried { kind, thread, generation }: Carried) -> usize {
        (copy_tag() as usize) << 32 | usize::from(generation) << 16 | kind << 14 | thread.0
    }

    /// `None` if the word is not from this copy of the library.
    #[inline]
    pub fn unpack(word: usize) -> Option<Carried> {
        ((word >> 32) as u32 == copy_tag()).then_some(Carried {
            kind: word >> 14 & 3,
            thread: ThreadIndex(word % MAX_THREADS),
            generation: (word >> 16) as u16,
        })
    }
}

/// With no room for a tag, the word is an address inside our table of threads, which no host and no
/// other copy has reason to send. The place within an entry gives the kind and five bits of the
/// generation.
#[cfg(target_pointer_width = "32")]
mod layout {
    use core::sync::atomic::Ordering::Relaxed;

    use super::{Carried, ThreadIndex};
    use crate::threads::{MAX_THREADS, Thread};

    const GENERATIONS: u16 = 32;
    const SPAN: usize = 4 * GENERATIONS as usize;
    const _: () = assert!(size_of::<Thread>() >= SPAN);

    fn table() -> usize {
        core::ptr::from_ref(ThreadIndex(0).thread()) as usize
    }

    pub fn pack(Carried { kind, thread, generation }: Carried) -> usize {
        table() + thread.0 * SPAN + usize::from(generation % GENERATIONS) * 4 + kind
    }

    #[inline]
    pub fn unpack(word: usize) -> Option<Carried> {
        let place = Some(word.wrapping_sub(table())).filter(|&it| it < MAX_THREADS * SPAN)?;
        let thread = ThreadIndex(place / SPAN);
        let higher_bits = thread.thread().generation.load(Relaxed) as u16 & !(GENERATIONS - 1);
        Some(Carried {
            kind: place % 4,
            thread,
            generation: higher_bits | (place % SPAN / 4) as u16,
        })
    }
}
