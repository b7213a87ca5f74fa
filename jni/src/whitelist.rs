//! The whitelist as Java sees it, which can be added to while profiling is off. It is kept here and
//! not in Java, since the agent may be the one to start the next session.

use stackbeat::bindings::SharedProfiler;
use stackbeat::{Error, Profiler};
use stackbeat_engine::PerProcess;
use stackbeat_sampler::{Tid, sys};

/// Held while a change is made, so that none falls between a start and [`apply_to_new_session`].
static FOR_NEXT_SESSION: PerProcess<Vec<ListedThread>> = PerProcess::new();

/// Its start tells it from a later thread with the same id.
#[derive(Clone, Copy, PartialEq, Eq)]
struct ListedThread {
    tid: Tid,
    start: Option<u64>,
}

impl ListedThread {
    fn now(tid: Tid) -> Self {
        /// Among the fields after the name, which may hold anything.
        const START_FIELD: usize = 19;
        let start =
            std::fs::read(format!("/proc/self/task/{}/stat", tid.0)).ok().and_then(|stat| {
                let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
                fields.split_ascii_whitespace().nth(START_FIELD)?.parse().ok()
            });
        Self { tid, start }
    }

    fn is_alive(&self) -> bool {
        exists(self.tid) && Self::now(self.tid) == *self
    }
}

pub fn set(tid: Tid, is_listed: bool) -> Result<(), Error> {
    let mut next = FOR_NEXT_SESSION.lock();
    next.retain(|other| other.tid != tid);
    match set_in_session(tid, is_listed) {
        Err(Error::NotRunning) if !is_listed => Ok(()),
        Err(Error::NotRunning) if !exists(tid) => Err(Error::NoSuchThread(tid.0)),
        Err(Error::NotRunning) => {
            // A pool may list threads for months before any session comes.
            if next.len() == next.capacity() {
                next.retain(|other| exists(other.tid));
            }
            next.push(ListedThread::now(tid));
            Ok(())
        }
        outcome => outcome,
    }
}

pub fn apply_to_new_session() {
    for thread in FOR_NEXT_SESSION.lock().drain(..).filter(ListedThread::is_alive) {
        // It fails only for a thread, or a session, that has ended.
        let _ = set_in_session(thread.tid, true);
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
