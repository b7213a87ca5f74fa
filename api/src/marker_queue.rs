//! Markers wait for the logger in a queue of their own, so that a burst of them takes no slot from a
//! sample.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use stackbeat_engine::{PerProcess, Sink, ThreadNames, headroom};
use stackbeat_format::write::Entry;
use stackbeat_format::{Loss, Marker, Process, Thread};
use stackbeat_sampler::{Channel, MAX_WAITING_MARKERS, Nanos, Sampler, Tid, threads};

/// So many can be logged in the memory that is usual for a step.
const BATCH: usize = 256;

static WAITING: PerProcess<Vec<(Thread, Marker)>> = PerProcess::new();
static MAY_BE_WAITING: AtomicBool = AtomicBool::new(false);
static STARTED_NS: AtomicU64 = AtomicU64::new(0);

/// A thread cannot register before that time. So an earlier marker is no loss: it precedes the profile.
pub fn set_start(time_ns: Nanos) {
    STARTED_NS.store(time_ns.0, SeqCst);
}

/// The thread's name may end in zeros.
pub fn post(tid: Tid, thread_name: &[u8], marker: Marker) {
    // Stopping waits for this guard, so the last drain sees the marker.
    let Some(sampler) = Sampler::enter() else { return };
    let index = threads::with_tid(tid).next();
    if index.is_none() && marker.end_ns < STARTED_NS.load(SeqCst) {
        return;
    }
    let mut waiting = WAITING.lock();
    let has_room = waiting.len() < MAX_WAITING_MARKERS && waiting.try_reserve(1).is_ok();
    let Some(index) = index.filter(|_| has_room) else {
        sampler.channel.losses().count(Loss::DroppedMarkers);
        return;
    };
    let thread = Thread::new(index.thread().id().0, sampler.process().0.into(), tid.0, thread_name);
    waiting.push((thread, marker));
    MAY_BE_WAITING.store(true, SeqCst);
    if waiting.len() == MAX_WAITING_MARKERS / 4 {
        sampler.channel.wake_logger();
    }
}

/// Returns whether there were any.
pub fn drain(
    channel: &Channel,
    (process, names): (&Process, &ThreadNames),
    sink: &mut dyn Sink,
) -> bool {
    let may_be_waiting = MAY_BE_WAITING.swap(false, SeqCst);
    let waiting = if may_be_waiting { std::mem::take(&mut *WAITING.lock()) } else { Vec::new() };
    for batch in waiting.chunks(BATCH) {
        if !headroom::has(0) {
            channel.losses().add(Loss::DroppedMarkers, batch.len() as u64);
            continue;
        }
        for (thread, marker) in batch {
            let thread = &names.complete(thread.clone());
            sink.write(&Entry::Marker { process, thread, marker });
        }
    }
    !waiting.is_empty()
}
