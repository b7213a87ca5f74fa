//! The memory in which threads add up their calls, and from which the logger reads the increases.
//!
//! Under `record` a process shares its own with the recorder, so a kill loses nothing. Embedded, it is mapped at
//! the first call and never unmapped, so a hook needs no lock against a profiler that stops.
//!
//! A thread owns a chain of blocks, and alone writes them. The logger frees them after it.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use stackbeat_format::Loss;

use super::counter::Counter;
use crate::sys::thread_name::ThreadName;
use crate::sys::{self, Descriptor, Errno, Succession};
use crate::units::ProcessId;

pub const BLOCKS: usize = 1 << 14;
pub const EDGES_IN_BLOCK: usize = 50;
const LOSSES: [Loss; 3] = [Loss::UnmatchedExits, Loss::CallsTooDeep, Loss::DroppedCalls];

static OURS: AtomicUsize = AtomicUsize::new(0);

/// One thread's calls of one function from one place.
#[derive(Default)]
#[repr(C)]
pub struct Edge {
    /// The caller, the call site and the callee, as words of a native stack; 0 for none.
    pub frames: [AtomicU64; 3],
    /// When its frames were resolved. The lowest bit is set if it is for calls inside another call
    /// of the callee.
    pub birth: AtomicU64,
    /// The calls that have begun.
    pub calls: AtomicU64,
    /// The thread's time when the outermost call that is still open began, or 0.
    pub open_since: AtomicU64,
    /// The [`InnerCalls`] that are open inside that one.
    pub open_inside: AtomicU64,
    /// Of the calls that have ended. The logger resets the two extremes as it takes them.
    pub cycles: AtomicU64,
    pub min: AtomicU64,
    pub max: AtomicU64,
}

/// A count of open calls above the sum of their starts, in one word so that the logger sees both
/// of one moment. The sum is coarse, to last for months.
#[derive(Clone, Copy)]
pub struct InnerCalls(pub u64);

impl InnerCalls {
    const SUM_BITS: u32 = 49;
    const UNIT_BITS: u32 = 8;

    pub fn count(self) -> u64 {
        self.0 >> Self::SUM_BITS
    }

    /// With one more, which began at `start`.
    #[inline]
    pub fn with(self, start: u64) -> Self {
        let sum = self.0.wrapping_add((start >> Self::UNIT_BITS) + 1) % (1 << Self::SUM_BITS);
        Self((self.count() + 1) << Self::SUM_BITS | sum)
    }

    /// Their cycles up to `time`, rounded down.
    pub fn cycles(self, time: u64) -> u64 {
        let units = self.count().wrapping_mul(time >> Self::UNIT_BITS).wrapping_sub(self.0);
        let unused = 64 - Self::SUM_BITS;
        (((units << unused) as i64 >> unused).max(0) as u64) << Self::UNIT_BITS
    }
}

/// Only the first block of a chain has one.
#[repr(C)]
pub struct ChainHead {
    /// 0 until the other fields are set.
    pub tid: AtomicU32,
    pub session: AtomicU32,
    /// The thread's id in the trace, or 0 if the sampler has not met it.
    pub thread: AtomicU64,
    pub name: ThreadName,
    pub hook_cycles: AtomicU64,
    /// The thread's time at its last hook, and how far the counter was ahead of that. The lag is the
    /// greatest number while the thread's time stands still.
    pub time: AtomicU64,
    pub lag: AtomicU64,
    /// When the thread gave up the chain, or 0.
    pub end_ns: AtomicU64,
}

#[repr(C, align(4096))]
pub struct Block {
    pub head: ChainHead,
    /// How many edges are ready to be read.
    pub used: AtomicU32,
    /// One more than the index of the next block, or 0.
    pub next: AtomicU32,
    pub edges: [Edge; EDGES_IN_BLOCK],
}

#[repr(C)]
pub struct Area {
    has_processors_counter: AtomicU32,
    /// No block from here on has been used.
    end: AtomicU32,
    losses: [AtomicU64; LOSSES.len()],
    /// The id of each block's process, or 0 if it is free.
    owners: [AtomicU32; BLOCKS],
    blocks: [Block; BLOCKS],
}

impl Area {
    pub const BYTES: usize = size_of::<Self>();

    /// Maps a private area, or the one in `file`, which must have `BYTES`. It takes the place of
    /// `old`, if that is not 0.
    ///
    /// # Safety
    /// Nothing may rely on the old one's contents.
    unsafe fn map(file: Option<&Descriptor>, old: usize) -> Result<&'static Self, Errno> {
        // SAFETY: the caller gives up the old one. An area is all atomic integers.
        unsafe {
            let address = match old {
                0 => sys::map(Self::BYTES, file),
                _ => sys::map_successor(Succession::Over(old), Self::BYTES, file),
            }?;
            sys::avoid_huge_pages(address, Self::BYTES);
            Ok(&*(address as *const Self))
        }
    }

    fn timed_by(&self, counter: Counter) -> usize {
        self.has_processors_counter.store(counter.is_processors.into(), Relaxed);
        core::ptr::from_ref(self) as usize
    }

    /// In a forked child the new area takes the place of the parent's, since threads keep references to that.
    pub(super) fn join(file: &Descriptor, counter: Counter) -> Result<(), Errno> {
        // SAFETY: after a fork, each thread starts its edges anew.
        let area = unsafe { Self::map(Some(file), OURS.load(Acquire)) }?;
        OURS.store(area.timed_by(counter), Release);
        Ok(())
    }

    /// In a child: puts private memory in the place of its parent's area.
    pub fn leave() {
        if let old @ 1.. = OURS.load(Acquire) {
            // SAFETY: any contents are valid, and nobody will read what is counted there.
            let _ = unsafe { Self::map(None, old) };
        }
    }

    /// The one that this process counts into, if it has one.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        // SAFETY: the word is 0, or an area that is never unmapped.
        unsafe { (OURS.load(Acquire) as *const Self).as_ref() }
    }

    pub(super) fn get_or_create() -> Option<&'static Self> {
        Self::get().or_else(|| {
            // SAFETY: it replaces nothing.
            let address = unsafe { Self::map(None, 0) }.ok()?.timed_by(Counter::choose());
            if OURS.compare_exchange(0, address, AcqRel, Acquire).is_err() {
                // SAFETY: another thread was faster, so nobody knows of this one.
                unsafe { sys::unmap(address, Self::BYTES) };
            }
            Self::get()
        })
    }

    pub fn counter(&self) -> Counter {
        Counter { is_processors: self.has_processors_counter.load(Relaxed) != 0 }
    }

    /// An empty block and its index; `None` if all are taken.
    pub(super) fn claim(&self, process: ProcessId) -> Option<(u32, &Block)> {
        let claim = |owner: &AtomicU32| {
            owner.load(Relaxed) == 0
                && owner.compare_exchange(0, process.0, Acquire, Relaxed).is_ok()
        };
        let index = self.owners.iter().position(claim)?;
        self.end.fetch_max(index as u32 + 1, Relaxed);
        Some((index as u32, self.blocks.get(index)?))
    }

    pub fn block(&self, index: usize) -> &Block {
        &self.blocks[index % BLOCKS]
    }

    /// The index of each block in use, with its process.
    pub fn taken(&self) -> impl Iterator<Item = (usize, u32)> {
        let owners = self.owners.iter().take(self.end.load(Relaxed) as usize);
        owners.map(|owner| owner.load(Acquire)).enumerate().filter(|&(_, process)| process != 0)
    }

    /// Call only when the block's thread is done with it.
    pub fn free(&self, index: usize) {
        let block = self.block(index);
        [&block.head.tid, &block.used, &block.next].iter().for_each(|word| word.store(0, Relaxed));
        self.owners[index % BLOCKS].store(0, Release);
    }

    /// Counts a loss in the area of this process.
    #[cold]
    pub(super) fn count(loss: Loss) {
        let counters = Self::get().into_iter().flat_map(|area| LOSSES.iter().zip(&area.losses));
        counters.filter(|(kind, _)| **kind == loss).for_each(|(_, n)| _ = n.fetch_add(1, Relaxed));
    }

    /// The losses since the last call.
    pub fn take_losses(&self) -> impl Iterator<Item = (Loss, u64)> {
        LOSSES.into_iter().zip(self.losses.iter().map(|count| count.swap(0, Relaxed)))
    }
}
