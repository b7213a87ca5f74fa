//! The threads whose elapsed time the wall clock samples.

use std::collections::HashSet;

use stackbeat_sampler::Tid;

/// Either no thread or every thread, but for some exceptions.
#[derive(Default)]
pub(crate) struct Whitelist {
    has_new_threads: bool,
    exceptions: HashSet<Tid>,
}

impl Whitelist {
    pub(crate) fn new(has_new_threads: bool) -> Self {
        Self { has_new_threads, exceptions: HashSet::new() }
    }

    pub(crate) fn has_new_threads(&self) -> bool {
        self.has_new_threads
    }

    pub(crate) fn contains(&self, tid: Tid) -> bool {
        self.exceptions.contains(&tid) != self.has_new_threads
    }

    pub(crate) fn set(&mut self, tid: Tid, is_listed: bool) {
        if is_listed == self.has_new_threads {
            self.forget(tid);
        } else {
            self.exceptions.insert(tid);
        }
    }

    /// The next thread with this tid is treated as any new one.
    pub(crate) fn forget(&mut self, tid: Tid) {
        self.exceptions.remove(&tid);
    }

    pub(crate) fn forget_where(&mut self, has_ended: impl Fn(Tid) -> bool) {
        self.exceptions.retain(|&tid| !has_ended(tid));
    }
}
