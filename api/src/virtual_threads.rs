//! The labels of Java's virtual threads, each of which is known by its id. An entry holds its set,
//! since a sweep of the label table could not afford to look at every entry.

use std::sync::atomic::Ordering::{Relaxed, Release};

use stackbeat_sampler::labels::VIRTUAL_THREADS;

use crate::labels::{Labels, count_dropped_labels, count_for_own_profiler};
use crate::recorder;

/// Only that thread may use this, or once it has ended, any one other.
#[derive(Clone, Copy)]
pub struct VirtualThread(pub u64);

impl VirtualThread {
    /// As [`Labels::current`] gives them for a platform thread.
    pub fn labels(self) -> Labels {
        Labels::holding_again(
            VIRTUAL_THREADS.find(self.0).map_or(0, |entry| entry.labels.load(Relaxed)),
        )
    }

    /// Returns whether the thread has just been given an entry, which [`forget`](Self::forget) frees.
    pub fn apply(self, labels: Labels) -> bool {
        let existing = VIRTUAL_THREADS.find(self.0);
        let Some(entry) =
            existing.or_else(|| (!labels.is_empty()).then(|| VIRTUAL_THREADS.claim(self.0))?)
        else {
            count_dropped_labels(labels.count());
            return false;
        };
        let id = labels.into_number();
        recorder::label_virtual_thread(self.0, id);
        drop(Labels::from_number(entry.labels.swap(id, Release)));
        existing.is_none()
    }

    /// Sets a label, or with no value removes it. Returns as [`apply`](Self::apply) does.
    pub fn change(self, key: &[u8], value: Option<&[u8]>) -> bool {
        self.apply(self.labels().changed(key, value))
    }

    /// Counts labels that this process's own profiler cannot see. A recorder keeps its own count.
    pub fn count_unseen_labels(count: u64) {
        count_for_own_profiler(count);
    }

    /// Frees the entry and the labels of a thread that has ended.
    pub fn forget(self) {
        self.apply(Labels::default());
        VIRTUAL_THREADS.find(self.0).inspect(|entry| entry.free());
    }
}
