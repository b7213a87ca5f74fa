//! The memory through which one process's handlers reach the logger: counters and the slots.
//!
//! Embedded, it is private. Under `record` each process shares one of its own with the recorder, so a
//! killed process loses nothing and none sees another's. The recorder does not trust it, and never
//! reads it through this type: see the engine's `guests`.

pub mod catalog;
pub mod doorbell;
pub mod head;
pub mod invitation;
pub mod layout;
pub mod markers;
mod memory;
pub mod payload;
pub mod pool;
pub mod settings;
pub mod watch;

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use stackbeat_format::Loss;

use crate::slots::{SlotOwner, Slots};
use crate::sys::clock::now_ns;
use crate::units::{Nanos, ProcessId, ThreadId, Tid};
use crate::unwind::CopyHints;
use crate::unwind::frame_word::JavaFrame;
use catalog::{Catalog, EntryTexts};
use doorbell::Doorbell;
use head::{ChannelHead, LONGEST_INTERVAL_NS, LabelTables, Losses, SamplingCost, UnwindUrgency};
pub use layout::Geometry;
use payload::{Header, Notice};
use pool::Pool;
use settings::{MAX_SLOTS, MAX_THREADS, Settings};
use watch::Watches;

/// The part of a channel that is never shared. Zero at first.
struct Private {
    doorbell: Doorbell,
    last_thread: AtomicU64,
    catalog: Catalog,
    /// In a private channel: the address of each slot's room for a copy, or 0.
    rooms: [AtomicUsize; MAX_SLOTS],
}

pub struct Channel {
    /// Of the head. It changes only in a forked child.
    address: AtomicUsize,
    /// The address of the private part, which lasts as long as the channel.
    private: usize,
    /// `None` if the channel uses the one in its private part.
    shared_doorbell: Option<&'static Doorbell>,
    is_shared: bool,
    process: AtomicU32,
    geometry: Geometry,
    settings: Settings,
}

impl Channel {
    /// Address space counts against a host that locks its memory, so other modes have no table.
    #[inline]
    fn watch_capacity(&self) -> usize {
        if self.settings.has(Settings::QUIET) { MAX_THREADS } else { 0 }
    }

    #[inline]
    pub fn address(&self) -> usize {
        self.address.load(Relaxed)
    }

    #[inline]
    fn head(&self) -> &ChannelHead {
        // SAFETY: the mapping starts with one, and any bytes are valid for it.
        unsafe { &*(self.address() as *const ChannelHead) }
    }

    #[inline]
    fn private(&self) -> &Private {
        // SAFETY: it is mapped for as long as the channel, and is all atomics.
        unsafe { &*(self.private as *const Private) }
    }

    #[inline]
    pub fn doorbell(&self) -> &Doorbell {
        self.shared_doorbell.unwrap_or(&self.private().doorbell)
    }

    #[inline]
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Embedded, the process's id in the trace. Under `record`, the low half of the inode number of
    /// its channel; the recorder gives it the other.
    #[inline]
    pub fn process(&self) -> ProcessId {
        ProcessId(self.process.load(Relaxed))
    }

    #[inline]
    pub fn cost(&self) -> &SamplingCost {
        &self.head().cost
    }

    /// The mean interval between samples: the configured one, unless a budget has stretched it.
    #[inline]
    pub fn interval_ns(&self) -> Nanos {
        let slowed_ns = self.cost().slowed_interval_ns.load(Relaxed);
        slowed_ns.min(LONGEST_INTERVAL_NS).max(self.settings.interval_ns)
    }

    #[inline]
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    #[inline]
    pub fn depth(&self) -> usize {
        self.geometry.depth
    }

    #[inline]
    pub fn slots(&self) -> Slots<'_> {
        let head = self.head();
        let states = head.states.get(..self.geometry.slots).unwrap_or_default();
        Slots { states, claims: &head.claims, semaphore: &self.doorbell().semaphore }
    }

    #[inline]
    pub fn pool(&self) -> Pool<'_> {
        Pool(self)
    }

    #[inline]
    pub fn losses(&self) -> &Losses {
        &self.head().losses
    }

    /// `names` are the class, method and source file. With no room for them, the method's id is 0.
    pub fn intern_java_frame(&self, names: EntryTexts, line: u32) -> u64 {
        let method = self.catalog().intern_method(names).unwrap_or_else(|| {
            self.losses().count(Loss::DroppedNames);
            0
        });
        JavaFrame::word(method, line)
    }

    #[inline]
    pub fn catalog(&self) -> &Catalog {
        &self.private().catalog
    }

    #[inline]
    pub fn watches(&self) -> &Watches {
        let address = self.address() + self.geometry.watches_offset();
        // SAFETY: the mapping has room for them there.
        unsafe { Watches::at(address, self.watch_capacity()) }
    }

    /// Whether the logger can unwind this process's copied stacks. Until then its handlers do.
    #[inline]
    pub fn is_readable(&self) -> bool {
        !self.is_shared || self.head().readable.is_set()
    }

    #[inline]
    pub fn copy_hints(&self) -> &CopyHints {
        &self.head().copy_hints
    }

    #[inline]
    pub fn urgency(&self) -> &UnwindUrgency {
        &self.head().urgency
    }

    #[inline]
    pub(crate) fn label_tables(&self) -> &LabelTables {
        &self.head().label_tables
    }

    /// Returns false if no slot is free. Text that does not fit is cut off.
    pub fn post(&self, process: ProcessId, notice: Notice, numbers: &[u64], text: &[u8]) -> bool {
        let Some((claim, payload)) = self.pool().claim(SlotOwner::new(process, Tid(0))) else {
            return false;
        };
        let words = payload.words.iter_mut().zip(numbers).map(|(to, from)| *to = *from).count();
        let bytes = payload.text.iter_mut().zip(text).map(|(to, from)| *to = *from).count();
        *payload.header = Header {
            time_ns: now_ns(),
            process,
            word_count: words as u32,
            text_length: bytes as u32,
            notice: notice as u8,
            ..Header::default()
        };
        claim.publish_notice();
        self.wake_logger_if_needed();
        true
    }

    pub fn new_thread_id(&self) -> ThreadId {
        ThreadId(self.private().last_thread.fetch_add(1, Relaxed).wrapping_add(1))
    }

    /// Nobody will drain it any more.
    pub fn close(&self) {
        self.head().closed.set();
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.head().closed.is_set()
    }
}
