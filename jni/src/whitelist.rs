//! The whitelist as Java sees it, which can be added to while profiling is off. It is kept here and
//! not in Java, since the agent may be the one to start the next session.

use stackbeat::bindings::SharedProfiler;
use stackbeat::{Error, Profiler};
use stackbeat_engine::PerProcess;
use stackbeat_sampler::{Tid, sys};

/// Held while a change is made, so that none falls between a start and [`apply_to_new_session`].
static FOR_NEXT_SESSION: PerProcess<Vec<Tid>> = PerProcess::new();

pub fn set(tid: Tid, is_listed: bool) -> Result<(), Error> {
    let mut next = FOR_NEXT_SESSION.lock();
    next.retain(|&other| other != tid);
    match set_in_session(tid, is_listed) {
        Err(Error::NotRunning) if !is_listed => Ok(()),
        Err(Error::NotRunning) if !exists(tid) => Err(Error::NoSuchThread(tid.0)),
        Err(Error::NotRunning) => {
            // A pool may list threads for months before any session comes.
            if next.len() == next.capacity() {
                next.retain(|&other| exists(other));
            }
            next.push(tid);
            Ok(())
        }
        outcome => outcome,
    }
}

pub fn apply_to_new_session() {
    for tid in FOR_NEXT_SESSION.lock().drain(..) {
        // It fails only for a thread, or a session, that has ended.
        let _ = set_in_session(tid, true);
    }
}

fn set_in_session(tid: Tid, is_listed: bool) -> Result<(), Error> {
    let change =
        if is_listed { Profiler::add_to_whitelist } else { Profiler::remove_from_whitelist };
    SharedProfiler::with(|profiler| match change(profiler, tid.0) {
        Err(refusal @ Error::System { .. }) => {
            profiler.note(&format!("a change of the whitelist has no effect: {refusal}"))
        }
        outcome => outcome,
    })
}

fn exists(tid: Tid) -> bool {
    sys::signal_thread(tid, 0).is_ok()
}
