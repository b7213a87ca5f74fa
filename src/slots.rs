//! The life cycle of slots: who may touch which, and when the logger must wake.
//!
//! ```text
//! Free → Busy → BusyWithMetadata → Held(result) → Ready(result) → Free
//!          └──→ Notice ───────────────────────────────────────────┘
//! ```
//!
//! A slot's contents belong to its owner until it is `Ready` or a `Notice`, and then to the logger.
//! A sample takes one slot for each tracer. Only the first becomes `Ready`; the others stay `Held`
//! and pass to the logger with it. A `Deferred` sample waits to be adopted, as `Busy` again, by a
//! thread that adds frames to it. No step waits for another thread.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use stackbeat_format::Outcome;

use crate::atomic::{AtomicU32, AtomicU64, fence};
use crate::units::{ProcessId, Tid};

const STATE_BITS: u32 = 16;
/// The kernel's limit on thread ids.
const TID_BITS: u32 = 22;

/// A thread, and its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotOwner(u64);

impl SlotOwner {
    #[inline]
    pub fn new(process: ProcessId, tid: Tid) -> Self {
        Self((u64::from(process.0) << TID_BITS | u64::from(tid.0)) << STATE_BITS)
    }

    pub fn tid(self) -> Tid {
        Tid((self.0 >> STATE_BITS) as u32 & ((1 << TID_BITS) - 1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotState {
    Free,
    Busy,
    /// A tracer is running, and a fault on the owner's thread may be recovered.
    BusyWithMetadata,
    Held(Outcome),
    Ready(Outcome),
    Deferred(Outcome),
    Notice,
    /// The host wrote over the state.
    Damaged,
}

impl SlotState {
    const HELD: u64 = 0x100;
    const READY: u64 = 0x200;
    const DEFERRED: u64 = 0x300;

    #[inline]
    fn code(self) -> u64 {
        match self {
            Self::Free => 0,
            Self::Busy => 1,
            Self::BusyWithMetadata => 2,
            Self::Notice => 3,
            Self::Damaged => 4,
            Self::Held(outcome) => Self::HELD | outcome as u64,
            Self::Ready(outcome) => Self::READY | outcome as u64,
            Self::Deferred(outcome) => Self::DEFERRED | outcome as u64,
        }
    }

    #[inline]
    fn of(word: u64) -> Self {
        match (word & 0xff00, word & 0xff, Outcome::from_code(word & 0xff)) {
            _ if word == 0 => Self::Free,
            (0, 1, _) => Self::Busy,
            (0, 2, _) => Self::BusyWithMetadata,
            (0, 3, _) => Self::Notice,
            (Self::HELD, _, Some(outcome)) => Self::Held(outcome),
            (Self::READY, _, Some(outcome)) => Self::Ready(outcome),
            (Self::DEFERRED, _, Some(outcome)) => Self::Deferred(outcome),
            _ => Self::Damaged,
        }
    }
}

/// The values of [`Slots::semaphore`].
pub(crate) mod semaphore {
    /// The logger is working, or sleeps with a short timeout.
    pub(crate) const WATCHING: u32 = 0;
    /// The logger sleeps until the first sample.
    pub(crate) const IDLE: u32 = 1;
    pub(crate) const POSTED: u32 = 2;
}

#[derive(Clone, Copy)]
pub struct Slots<'a> {
    /// Each is a [`SlotOwner`] above a [`SlotState`].
    pub states: &'a [AtomicU64],
    /// Claims since the last drain. Starting from 0 each time keeps few slots in use, and warm.
    pub claims: &'a AtomicU32,
    /// The futex that the logger sleeps on.
    pub semaphore: &'a AtomicU32,
}

/// The right to fill one slot.
#[must_use]
pub struct Claim<'a> {
    state: &'a AtomicU64,
    owner: SlotOwner,
    index: usize,
}

impl<'a> Slots<'a> {
    /// `None` if no slot is free.
    #[inline]
    pub fn claim(self, owner: SlotOwner) -> Option<Claim<'a>> {
        let count = self.states.len();
        let first = (self.claims.fetch_add(1, Relaxed) as usize).checked_rem(count)?;
        (first..count).chain(0..first).find_map(|index| {
            let state = self.states.get(index)?;
            let busy = owner.0 | SlotState::Busy.code();
            let won = state.load(Relaxed) == 0
                && state.compare_exchange(0, busy, Acquire, Relaxed).is_ok();
            won.then_some(Claim { state, owner, index })
        })
    }

    /// Takes over a deferred sample, unless another thread has.
    pub fn adopt(self, index: usize) -> Option<(Claim<'a>, Outcome)> {
        let state = self.states.get(index)?;
        let word = state.load(Relaxed);
        let SlotState::Deferred(outcome) = SlotState::of(word) else { return None };
        let owner = SlotOwner(word >> STATE_BITS << STATE_BITS);
        state.compare_exchange(word, owner.0 | SlotState::Busy.code(), Acquire, Relaxed).ok()?;
        Some((Claim { state, owner, index }, outcome))
    }

    /// Call after publishing. If it returns true, the caller must wake the logger.
    #[inline]
    pub(crate) fn post_if_needed(self) -> bool {
        // Pairs with `plan_sleep`: either the logger sees our slot, or we see that it is idle.
        fence(SeqCst);
        let is_filling = || self.claims.load(Relaxed) as usize >= self.states.len() / 2;
        match self.semaphore.load(Relaxed) {
            semaphore::POSTED => false,
            semaphore::WATCHING if !is_filling() => false,
            _ => self.semaphore.swap(semaphore::POSTED, SeqCst) != semaphore::POSTED,
        }
    }

    /// Every slot's index, owner and state.
    pub fn survey(self) -> impl Iterator<Item = (usize, SlotOwner, SlotState)> + 'a {
        self.states.iter().enumerate().map(|(index, state)| {
            let word = state.load(Acquire);
            (index, SlotOwner(word >> STATE_BITS << STATE_BITS), SlotState::of(word))
        })
    }

    pub fn state(self, index: usize) -> Option<SlotState> {
        Some(SlotState::of(self.states.get(index)?.load(Acquire)))
    }

    /// The logger has woken. Only it may call this, or another thread could take its wake-up.
    /// Returns whether the semaphore was posted.
    pub(crate) fn reset_semaphore(self) -> bool {
        self.semaphore.swap(semaphore::WATCHING, SeqCst) == semaphore::POSTED
    }

    /// A drain begins.
    pub fn restart_claims(self) {
        self.claims.store(0, Relaxed);
    }

    /// The logger has done with a slot.
    pub fn free(self, index: usize) {
        if let Some(state) = self.states.get(index) {
            state.store(0, Release);
        }
    }

    /// The value of the semaphore on which the logger may sleep; `None` if it has work.
    /// With `idle`, the next published slot posts the semaphore.
    pub(crate) fn plan_sleep(self, idle: bool) -> Option<u32> {
        use semaphore::{IDLE, WATCHING};
        if !idle {
            return Some(WATCHING);
        }
        self.semaphore.compare_exchange(WATCHING, IDLE, SeqCst, Relaxed).ok()?;
        fence(SeqCst);
        let is_work = |(_, _, state)| matches!(state, SlotState::Ready(_) | SlotState::Notice);
        (!self.survey().any(is_work)).then_some(IDLE)
    }
}

impl Claim<'_> {
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    #[inline]
    fn enter(&self, state: SlotState) {
        self.state.store(self.owner.0 | state.code(), Release);
    }

    #[inline]
    pub(crate) fn begin_tracing(&self) {
        self.enter(SlotState::BusyWithMetadata);
    }

    #[inline]
    pub fn hold(&self, outcome: Outcome) {
        self.enter(SlotState::Held(outcome));
    }

    #[inline]
    pub fn publish(self, outcome: Outcome) {
        self.enter(SlotState::Ready(outcome));
    }

    pub fn defer(self, outcome: Outcome) {
        self.enter(SlotState::Deferred(outcome));
    }

    pub fn publish_notice(self) {
        self.enter(SlotState::Notice);
    }

    /// Frees the slot unlogged.
    pub fn discard(self) {
        self.state.store(0, Release);
    }
}
