//! The library's own heap. It keeps a reserve, so that running out of memory is noticed before an
//! allocation fails, and it spares our threads glibc's arena of 64 MiB.
//!
//! A small block is a power of two, split from a unit, and when freed waits for the next of its
//! size. A large one is a mapping of whole units, and comes out of the reserve only if the kernel
//! refuses.
//!
//! Each change is a single store, so the heap is whole at every instant, and a fork need not wait
//! for the lock.

mod free_list;
mod lock;

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use stackbeat_engine::headroom::Supply;
use stackbeat_sampler::{AtomicNanos, Nanos, now_ns, sys};

use free_list::FreeList;
pub use lock::watch_forks;

/// A unit is whole pages on every system.
const UNIT: usize = 64 << 10;
const SMALLEST: usize = 16;
const SIZES: usize = (UNIT / SMALLEST).ilog2() as usize + 1;
/// A mapping is aligned only to a page, and this is the smallest page.
const MOST_ALIGNMENT: usize = 4096;
/// Tables stop growing before they need more than this at once.
const MOST_FOR_GROWTH: usize = 32 << 20;
/// The reserve has these beyond its need, so that a slight shortage costs no sample.
const SPARE_UNITS: usize = 2;
/// Free small blocks stand in for this much of the reserve, at most.
const MOST_COUNTED_SMALL: usize = 4 * UNIT;
/// A larger reserve shrinks once most of it has not been asked for during `PROMISE_NS`.
const MODEST_RESERVE: usize = 4 << 20;
const PROMISE_NS: Nanos = Nanos::from_secs(5);

/// Enough to report an error, even if memory ran out before the first call.
#[repr(align(4096))]
struct FirstUnit(UnsafeCell<[u8; UNIT]>);

pub struct Heap {
    small: [FreeList; SIZES],
    /// One piece, and in a shortage also the large blocks that have been freed.
    reserve: FreeList,
    /// The reserve's size, or 0 in a shortage: from when it is broken into until it is renewed.
    whole_reserve: AtomicUsize,
    /// When more than a modest reserve was last needed.
    needed_ns: AtomicNanos,
    large_bytes: AtomicUsize,
    free_small_bytes: AtomicUsize,
    has_used_first_unit: AtomicBool,
    first_unit: FirstUnit,
}

// SAFETY: the first unit is handed out once, under the lock, and the rest is atomic.
unsafe impl Sync for Heap {}

fn block_bytes(bytes: usize, alignment: usize) -> usize {
    match bytes.max(alignment).max(SMALLEST) {
        bytes @ ..=UNIT => bytes.next_power_of_two(),
        bytes => bytes.next_multiple_of(UNIT),
    }
}

impl Heap {
    pub const fn new() -> Self {
        // SAFETY: a heap is all integers and flags, and zero is the start of each.
        unsafe { std::mem::zeroed() }
    }

    fn lock(&self) -> Locked<'_> {
        lock::acquire();
        Locked(self)
    }

    /// Tries to have that many bytes in the reserve, and enough for every large table to double.
    pub fn set_aside(&self, bytes: usize) -> Supply {
        let for_growth = self.large_bytes.load(Relaxed).saturating_mul(2).min(MOST_FOR_GROWTH);
        let (bytes, reserve) = (bytes.saturating_add(for_growth), self.whole_reserve.load(Relaxed));
        if bytes > MODEST_RESERVE / 4 && bytes > reserve / 4 {
            self.needed_ns.store(now_ns(), Relaxed);
        }
        let is_excessive =
            reserve > MODEST_RESERVE && now_ns() - self.needed_ns.load(Relaxed) > PROMISE_NS;
        if bytes <= reserve && !is_excessive {
            Supply::Ample
        } else {
            self.lock().renew_reserve(bytes)
        }
    }

    fn allocate(&self, layout: Layout, is_zeroed: bool) -> Option<usize> {
        if layout.align() > MOST_ALIGNMENT {
            return None;
        }
        let bytes = block_bytes(layout.size(), layout.align());
        let fresh = (bytes > UNIT).then(|| sys::map(bytes, None).ok()).flatten();
        let address = fresh.or_else(|| self.lock().take(bytes))?;
        if bytes > UNIT {
            self.large_bytes.fetch_add(bytes, Relaxed);
        }
        if is_zeroed && fresh.is_none() {
            // SAFETY: the block is ours, and at least that long.
            unsafe { (address as *mut u8).write_bytes(0, layout.size()) };
        }
        Some(address)
    }
}

struct Locked<'a>(&'a Heap);

impl Locked<'_> {
    fn small(&self, bytes: usize) -> &FreeList {
        &self.0.small[(bytes / SMALLEST).trailing_zeros() as usize]
    }

    fn count_free_small(&self, change: usize) {
        let count = &self.0.free_small_bytes;
        count.store(count.load(Relaxed).wrapping_add(change), Relaxed);
    }

    /// The block must be the caller's to give.
    unsafe fn free_small(&self, address: usize, bytes: usize) {
        self.count_free_small(bytes);
        // SAFETY: the caller vouches for it.
        unsafe { self.small(bytes).push(address, bytes) };
    }

    fn take(&self, bytes: usize) -> Option<usize> {
        if bytes > UNIT {
            return self.take_reserved(bytes);
        }
        let free_block = self.small(bytes).cut(bytes);
        free_block.inspect(|_| self.count_free_small(bytes.wrapping_neg())).or_else(|| {
            if bytes == UNIT {
                return self.take_unit();
            }
            let address = self.take(2 * bytes)?;
            // SAFETY: it is the half that is not needed.
            unsafe { self.free_small(address + bytes, bytes) };
            Some(address)
        })
    }

    fn take_unit(&self) -> Option<usize> {
        if !self.0.has_used_first_unit.swap(true, Relaxed) {
            return Some(self.0.first_unit.0.get() as usize);
        }
        sys::map(UNIT, None).ok().or_else(|| self.take_reserved(UNIT))
    }

    fn take_reserved(&self, bytes: usize) -> Option<usize> {
        let long_enough = self.0.reserve.pieces().filter(|&(length, _)| length >= bytes);
        let (_, shortest) = long_enough.min_by_key(|&(length, _)| length)?;
        self.0.whole_reserve.store(0, Relaxed);
        shortest.cut(bytes)
    }

    /// Joins the memory to its neighbours, so that the reserve can become whole again. It must be the
    /// caller's to give.
    unsafe fn add_to_reserve(&self, mut address: usize, mut bytes: usize) {
        let reserve = &self.0.reserve;
        while let Some((length, list)) = reserve.pieces().find(|&(length, list)| {
            let start = list.address();
            start + length == address || address + bytes == start
        }) && let Some(start) = list.cut(length)
        {
            (address, bytes) = (address.min(start), bytes + length);
        }
        // SAFETY: the rest has just been taken out of the list.
        unsafe { reserve.push(address, bytes) };
    }

    /// A host's `malloc` may never give address space back, so logging must go on with what is here.
    fn supply_in_shortage(&self, bytes: usize) -> Supply {
        let longest = self.0.reserve.pieces().map(|(length, _)| length).max().unwrap_or(0);
        let small = self.0.free_small_bytes.load(Relaxed).min(MOST_COUNTED_SMALL);
        if longest + small >= bytes { Supply::Scarce } else { Supply::Exhausted }
    }

    fn renew_reserve(&self, bytes: usize) -> Supply {
        let reserve = &self.0.reserve;
        let length = (bytes.div_ceil(UNIT) + SPARE_UNITS).saturating_mul(UNIT);
        let Ok(fresh) = sys::map(length, None) else { return self.supply_in_shortage(bytes) };
        self.0.whole_reserve.store(0, Relaxed);
        // SAFETY: nothing uses the old pieces, nor the new one.
        unsafe {
            while let Some((length, _)) = reserve.pieces().next()
                && let Some(address) = reserve.cut(length)
            {
                sys::unmap(address, length);
            }
            reserve.push(fresh, length);
        }
        self.0.whole_reserve.store(length, Relaxed);
        Supply::Ample
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        lock::release();
    }
}

// SAFETY: a block is in one list or with one caller. It is as long as asked for, and aligned to its
// length or to a page.
unsafe impl GlobalAlloc for Heap {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.allocate(layout, false).unwrap_or(0) as *mut u8
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        self.allocate(layout, true).unwrap_or(0) as *mut u8
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let (address, bytes) = (block as usize, block_bytes(layout.size(), layout.align()));
        // SAFETY: the caller gives the block up.
        unsafe {
            if bytes <= UNIT {
                return self.lock().free_small(address, bytes);
            }
            self.large_bytes.fetch_sub(bytes, Relaxed);
            // In a shortage, the kernel might not give it back.
            match self.whole_reserve.load(Relaxed) {
                0 => self.lock().add_to_reserve(address, bytes),
                _ => sys::unmap(address, bytes),
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        if block_bytes(bytes, layout.align()) == block_bytes(layout.size(), layout.align()) {
            return block;
        }
        // SAFETY: the caller vouches for the size and the old block, and the new one is apart from it.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(bytes, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, bytes.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
