//! The memory through which handlers reach the logger: counters, the catalog and the slots.
//!
//! Embedded, it is private. Under `record` every process maps the same one and the command drains
//! it, so a killed process loses nothing. A host can write over it by mistake, so each side keeps
//! its own copy of the sizes, and checks every index and length that it reads.

pub mod catalog;
pub mod pace;
pub mod payload;
pub mod settings;
pub mod urgency;
pub mod watch;

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use stackbeat_format::Loss;

use crate::sample::stack_copy::{MAX_COPY_BYTES, PREFIX_WORDS};
use crate::slots::{Claim, Control, Owner, Slots};
use crate::sys::clock::now_ns;
use crate::sys::{self, Descriptor, Errno};
use catalog::Catalog;
use pace::Pace;
use payload::{Header, JumpBuffer, Notice, Payload};
use settings::{MAX_DEPTH, MAX_SLOTS, Settings};
use urgency::Urgency;
use watch::Watches;

const MAGIC: u64 = u64::from_le_bytes(*b"SBchan01");
const CACHE_LINE: usize = 64;
/// Room for the numbers of any notice.
const MIN_WORDS: usize = 8;
/// Processes whose ids are this far apart share a place in the list of readable ones.
const READABLE_PLACES: usize = 4096;
const MAX_TEXT_BYTES: usize = 1 << 20;
/// A slot's room for a copy holds nearly any stack. A deeper one goes on in further slots.
const USUAL_COPY_BYTES: usize = 64 << 10;
/// Slots have more room if the pool could otherwise not hold this many of the longest copies.
const FEWEST_LONG_COPIES: usize = 16;

/// The size of the pool, and of each slot.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Geometry {
    pub slots: usize,
    pub depth: usize,
    pub text_bytes: usize,
    /// The most that is copied of one stack.
    pub copy_bytes: usize,
}

impl Geometry {
    fn words(&self) -> usize {
        self.depth.max(MIN_WORDS)
    }

    fn slot_bytes(&self) -> usize {
        let fixed = size_of::<Header>() + size_of::<JumpBuffer>();
        (fixed + self.words() * 8 + self.text_bytes + CACHE_LINE - 1) & !(CACHE_LINE - 1)
    }

    fn copy_words(&self) -> usize {
        let share = self.copy_bytes * FEWEST_LONG_COPIES / self.slots.max(1);
        let room = share.max(USUAL_COPY_BYTES).min(self.copy_bytes);
        if room == 0 { 0 } else { PREFIX_WORDS + room / 8 }
    }

    /// The copies lie after all slots, and cost nothing unless they are used.
    fn copy_offset(&self, index: usize) -> usize {
        size_of::<Shared>() + self.slots * self.slot_bytes() + index * self.copy_words() * 8
    }

    /// The size of a channel.
    pub fn bytes(&self) -> usize {
        self.copy_offset(self.slots)
    }

    fn is_within_limits(&self) -> bool {
        self.slots <= MAX_SLOTS
            && self.depth <= MAX_DEPTH
            && self.text_bytes <= MAX_TEXT_BYTES
            && self.copy_bytes <= MAX_COPY_BYTES
    }
}

/// Written once, before any other process maps the channel.
#[derive(Clone, Copy)]
#[repr(C)]
struct Preamble {
    magic: u64,
    geometry: Geometry,
    settings: Settings,
}

/// The slots' contents follow it.
#[repr(C, align(64))]
struct Shared {
    preamble: Preamble,
    control: Control,
    closed: AtomicU32,
    last_process: AtomicU32,
    last_thread: AtomicU64,
    pace: Pace,
    urgency: Urgency,
    losses: [AtomicU64; Loss::ALL.len()],
    states: [AtomicU64; MAX_SLOTS],
    /// The ids of the processes whose memory the recorder has opened.
    readable: [AtomicU32; READABLE_PLACES],
    watches: Watches,
    catalog: Catalog,
}

pub struct Channel {
    address: usize,
    geometry: Geometry,
    settings: Settings,
}

impl Channel {
    /// Makes a private channel, or one in `file`, which must be zeros of the geometry's size.
    pub fn create(
        geometry: Geometry,
        settings: Settings,
        file: Option<&Descriptor>,
    ) -> Result<Self, Errno> {
        if !geometry.is_within_limits() {
            return Err(Errno(libc::EINVAL));
        }
        let address = sys::map(geometry.bytes(), file)?;
        // SAFETY: the mapping is new, and starts with room for the preamble.
        unsafe { (address as *mut Preamble).write(Preamble { magic: MAGIC, geometry, settings }) };
        Ok(Self { address, geometry, settings })
    }

    /// Maps the channel that another process created in `file`.
    pub fn join(file: &Descriptor) -> Result<Self, Errno> {
        let mut bytes = [0; size_of::<Preamble>()];
        file.read_at(0, &mut bytes)?;
        // SAFETY: a preamble is numbers with no padding, so any bytes are one.
        let preamble = unsafe { bytes.as_ptr().cast::<Preamble>().read_unaligned() };
        let Preamble { magic, geometry, settings } = preamble;
        let size = sys::status(file.0, c"")?.st_size as usize;
        if magic != MAGIC || !geometry.is_within_limits() || geometry.bytes() != size {
            return Err(Errno(libc::EINVAL));
        }
        Ok(Self { address: sys::map(size, Some(file))?, geometry, settings })
    }

    #[inline]
    fn shared(&self) -> &Shared {
        // SAFETY: the mapping starts with one, any bytes are valid for it, and all that changes
        // in it is atomic or in a cell.
        unsafe { &*(self.address as *const Shared) }
    }

    #[inline]
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    #[inline]
    pub(crate) fn pace(&self) -> &Pace {
        &self.shared().pace
    }

    /// The mean interval between samples: the configured one, unless a budget has stretched it.
    #[inline]
    pub fn interval_ns(&self) -> u64 {
        self.pace().slowed_interval_ns.load(Relaxed).max(self.settings.interval_ns)
    }

    #[inline]
    pub(crate) fn depth(&self) -> usize {
        self.geometry.depth
    }

    #[inline]
    pub(crate) fn copy_bytes(&self) -> usize {
        self.geometry.copy_bytes
    }

    #[inline]
    pub(crate) fn slots(&self) -> Slots<'_> {
        let shared = self.shared();
        let states = shared.states.get(..self.geometry.slots).unwrap_or_default();
        Slots { states, control: &shared.control }
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.shared().catalog
    }

    #[inline]
    pub(crate) fn watches(&self) -> &Watches {
        &self.shared().watches
    }

    /// Whether the logger can unwind the process's copied stacks. Until then its handlers do.
    #[inline]
    pub(crate) fn is_readable(&self, process: u32) -> bool {
        self.settings.recorder == 0
            || self.shared().readable[process as usize % READABLE_PLACES].load(Relaxed) == process
    }

    pub(crate) fn set_readable(&self, process: u32) {
        self.shared().readable[process as usize % READABLE_PLACES].store(process, Relaxed);
    }

    /// The slot's room for a copy of a stack.
    ///
    /// # Safety
    /// The slot's state must give it to the caller, who must hold no other reference to that room.
    #[expect(clippy::mut_from_ref, reason = "the slot's state makes it exclusive")]
    pub(crate) unsafe fn copy(&self, index: usize) -> &mut [u64] {
        if index >= self.geometry.slots {
            return &mut [];
        }
        let start = (self.address + self.geometry.copy_offset(index)) as *mut u64;
        // SAFETY: it is aligned, inside the mapping and apart from all else.
        unsafe { core::slice::from_raw_parts_mut(start, self.geometry.copy_words()) }
    }

    #[inline]
    fn slot_address(&self, index: usize) -> Option<usize> {
        let offset = || size_of::<Shared>() + index * self.geometry.slot_bytes();
        (index < self.geometry.slots).then(|| self.address + offset())
    }

    /// # Safety
    /// The slot's state must give it to the caller, who must hold no other payload of it.
    #[inline]
    pub(crate) unsafe fn payload(&self, index: usize) -> Option<Payload<'_>> {
        let header = self.slot_address(index)?;
        let words = header + size_of::<Header>() + size_of::<JumpBuffer>();
        let text = words + self.geometry.words() * 8;
        // SAFETY: the parts are aligned, apart and inside the slot, and any bytes are valid there.
        Some(unsafe {
            Payload {
                header: &mut *(header as *mut Header),
                words: core::slice::from_raw_parts_mut(words as *mut u64, self.geometry.words()),
                text: core::slice::from_raw_parts_mut(text as *mut u8, self.geometry.text_bytes),
            }
        })
    }

    #[inline]
    pub(crate) fn jump_buffer(&self, index: usize) -> Option<&JumpBuffer> {
        let address = self.slot_address(index)? + size_of::<Header>();
        // SAFETY: it is aligned, inside the slot, atomic, and no part of the payload.
        Some(unsafe { &*(address as *const JumpBuffer) })
    }

    /// Claims a slot.
    #[inline]
    pub(crate) fn claim(&self, owner: Owner) -> Option<(Claim<'_>, Payload<'_>)> {
        let claim = self.slots().claim(owner)?;
        // SAFETY: the slot is newly ours.
        let payload = unsafe { self.payload(claim.index()) }?;
        Some((claim, payload))
    }

    /// Call after publishing a slot.
    #[inline]
    pub(crate) fn wake_logger_if_needed(&self) {
        if self.slots().post_if_needed() {
            self.wake();
        }
    }

    #[inline]
    pub(crate) fn urgency(&self) -> &Urgency {
        &self.shared().urgency
    }

    pub fn wake_logger(&self) {
        self.slots().post();
        self.wake();
    }

    fn wake(&self) {
        sys::futex_wake(&self.shared().control.semaphore);
    }

    /// Sleeps until the pool is filling or the time is up, or with `idle` until any slot is full.
    /// Returns whether it was woken.
    pub fn sleep(&self, idle: bool, timeout_ns: u64) -> bool {
        if let Some(value) = self.slots().plan_sleep(idle) {
            sys::futex_wait(&self.shared().control.semaphore, value, timeout_ns);
        }
        self.slots().reset_semaphore()
    }

    /// Returns false if no slot is free. Text that does not fit is cut off.
    pub fn post(&self, process: u32, notice: Notice, numbers: &[u64], text: &[u8]) -> bool {
        let Some((claim, payload)) = self.claim(Owner::new(process, 0)) else { return false };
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

    /// Counts one loss, and returns how many there were before it.
    pub fn count(&self, loss: Loss) -> u64 {
        self.add(loss, 1)
    }

    pub(crate) fn add(&self, loss: Loss, more: u64) -> u64 {
        self.shared().losses.get(loss as usize).map_or(0, |count| count.fetch_add(more, Relaxed))
    }

    pub fn lost(&self, loss: Loss) -> u64 {
        self.shared().losses.get(loss as usize).map_or(0, |count| count.load(Relaxed))
    }

    pub(crate) fn new_process_id(&self) -> u32 {
        self.shared().last_process.fetch_add(1, Relaxed).wrapping_add(1)
    }

    pub(crate) fn new_thread_id(&self) -> u64 {
        self.shared().last_thread.fetch_add(1, Relaxed).wrapping_add(1)
    }

    /// Tells every process that nobody will drain its samples.
    pub fn close(&self) {
        self.shared().closed.store(1, Relaxed);
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.shared().closed.load(Relaxed) != 0
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: every reference into the mapping borrows from `self`.
        unsafe { sys::unmap(self.address, self.geometry.bytes()) };
    }
}
