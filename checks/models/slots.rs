//! How a slot passes from a handler to the logger, at once or through a thread that adopts it.

#[allow(dead_code)]
#[path = "../../src/slots.rs"]
mod real;

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use stackbeat_format::Outcome;

use crate::atomic::{AtomicU32, AtomicU64};
use crate::units::{ProcessId, Tid};
use crate::{check, spawn};
use real::{Claim, SlotOwner, SlotState, Slots};

/// What a handler, a helper thread and a logger that gives up on the helper each put in a sample.
const NATIVE: u32 = 1;
const JAVA: u32 = 10;
const UNKNOWN: u32 = 100;

struct Pool {
    states: Vec<AtomicU64>,
    claims: AtomicU32,
    semaphore: AtomicU32,
    contents: Vec<UnsafeCell<u32>>,
}

impl Pool {
    fn new(count: usize) -> Arc<Self> {
        Arc::new(Self {
            states: (0..count).map(|_| AtomicU64::new(0)).collect(),
            claims: Default::default(),
            semaphore: Default::default(),
            contents: (0..count).map(|_| UnsafeCell::new(0)).collect(),
        })
    }

    fn slots(&self) -> Slots<'_> {
        Slots { states: &self.states, claims: &self.claims, semaphore: &self.semaphore }
    }

    fn fill(&self, tid: u32, value: u32) -> Option<Claim<'_>> {
        let claim = self.slots().claim(SlotOwner::new(ProcessId(1), Tid(tid)))?;
        claim.begin_tracing();
        // SAFETY: that the claim makes this exclusive is what loom checks.
        self.contents[claim.index()].with_mut(|cell| unsafe { *cell = value });
        claim.hold(Outcome::Complete);
        Some(claim)
    }

    fn take(&self, index: usize) -> u32 {
        // SAFETY: as above.
        let value = self.contents[index].with(|cell| unsafe { *cell });
        self.slots().free(index);
        value
    }

    /// Adopts the deferred sample in the first slot, and adds `frames` to it.
    fn add_frames(&self, frames: u32) -> Option<(Claim<'_>, Outcome)> {
        let adopted = self.slots().adopt(0)?;
        // SAFETY: as above.
        self.contents[0].with_mut(|cell| unsafe { *cell += frames });
        Some(adopted)
    }

    /// Returns what it added, which is 0 if there was no sample to adopt.
    fn complete(&self, frames: u32) -> u32 {
        let Some((claim, outcome)) = self.add_frames(frames) else { return 0 };
        claim.publish(outcome);
        frames
    }

    fn ready(&self) -> Vec<usize> {
        let ready = self.slots().survey().filter(|slot| matches!(slot.2, SlotState::Ready(_)));
        ready.map(|(index, ..)| index).collect()
    }

    fn drain(&self) -> Vec<u32> {
        self.slots().restart_claims();
        self.ready().into_iter().map(|index| self.take(index)).collect()
    }
}

#[test]
fn each_sample_is_drained_once_or_known_to_have_missed() {
    check(|| {
        let pool = Pool::new(1);
        let handlers = [1, 2].map(|tid| {
            spawn(&pool, move |pool| {
                pool.fill(tid, tid).map(|claim| claim.publish(Outcome::Complete)).map(|()| tid)
            })
        });
        let mut drained = pool.drain();
        let published: Vec<u32> = handlers.into_iter().filter_map(|h| h.join().unwrap()).collect();
        drained.extend(pool.drain());
        drained.sort();
        assert!(!published.is_empty());
        assert_eq!(drained, published);
    });
}

#[test]
fn held_slots_pass_to_the_logger_with_the_first() {
    check(|| {
        let pool = Pool::new(2);
        let handler = spawn(&pool, |pool| {
            let first = pool.fill(1, 10).unwrap();
            let _second = pool.fill(1, 20).unwrap();
            first.publish(Outcome::Complete);
        });
        for index in pool.ready() {
            assert_eq!(pool.slots().state(1 - index), Some(SlotState::Held(Outcome::Complete)));
            assert_eq!((pool.take(index), pool.take(1 - index)), (10, 20));
        }
        handler.join().unwrap();
    });
}

#[test]
fn an_idle_logger_never_sleeps_through_a_sample() {
    check(|| {
        let pool = Pool::new(4);
        let handler = spawn(&pool, |pool| {
            pool.fill(1, 1).unwrap().publish(Outcome::Complete);
            pool.slots().post_if_needed()
        });
        let sleeps = pool.slots().plan_sleep(true).is_some();
        let woken = handler.join().unwrap();
        assert!(woken || !sleeps);
    });
}

#[test]
fn a_deferred_sample_is_completed_by_its_helper_or_abandoned_but_never_both() {
    check(|| {
        let pool = Pool::new(1);
        let handler = spawn(&pool, |pool| pool.fill(1, NATIVE).unwrap().defer(Outcome::Complete));
        let helper = spawn(&pool, |pool| pool.complete(JAVA));
        let mut added = pool.complete(UNKNOWN);
        let mut drained = pool.drain();
        handler.join().unwrap();
        added += helper.join().unwrap() + pool.complete(UNKNOWN);
        drained.extend(pool.drain());
        assert!([JAVA, UNKNOWN].contains(&added), "{added} was added");
        assert_eq!(drained, [NATIVE + added]);
    });
}

#[test]
fn a_sample_that_its_helper_defers_again_can_still_be_abandoned() {
    check(|| {
        let pool = Pool::new(1);
        pool.fill(1, NATIVE).unwrap().defer(Outcome::Truncated);
        let helper = spawn(&pool, |pool| {
            pool.add_frames(JAVA).map(|(claim, outcome)| claim.defer(outcome)).map_or(0, |()| JAVA)
        });
        pool.complete(UNKNOWN);
        assert!(pool.fill(2, 0).is_none(), "another handler took the slot");
        let added = helper.join().unwrap();
        pool.complete(UNKNOWN);
        assert_eq!(pool.slots().state(0), Some(SlotState::Ready(Outcome::Truncated)));
        assert_eq!(pool.drain(), [NATIVE + added + UNKNOWN]);
    });
}

#[test]
fn a_deferred_sample_wakes_an_idle_logger_once_it_is_complete() {
    check(|| {
        let pool = Pool::new(4);
        pool.fill(1, NATIVE).unwrap().defer(Outcome::Complete);
        let helper = spawn(&pool, |pool| {
            pool.complete(JAVA);
            pool.slots().post_if_needed()
        });
        let sleeps = pool.slots().plan_sleep(true).is_some();
        assert!(helper.join().unwrap() || !sleeps, "the logger slept through the sample");
        assert_eq!(pool.drain(), [NATIVE + JAVA]);
    });
}
