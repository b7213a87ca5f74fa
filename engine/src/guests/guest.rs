//! One recorded process: who it is, its counters, and whether its channel shows damage.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use stackbeat_format::Loss;
use stackbeat_sampler::{Channel, Geometry, Nanos, ProcessId, SlotState, ThreadId, now_ns};

use super::memory::{GuestMemory, SealedFile};
use super::watches::CopiedWatch;

/// A process's counters grow no faster than this, with all its threads together.
const MOST_FOR_EACH_NS: u64 = 64;

pub struct Guest {
    /// In the trace.
    pub id: ProcessId,
    pid: u32,
    pub(super) memory: GuestMemory,
    pub(super) geometry: Geometry,
    /// When the recording began.
    began_ns: Nanos,
    /// Its channel has held something that no sound process writes.
    pub(super) is_damaged: bool,
    has_told_of_damage: bool,
    /// What it said that it had published at the last survey, and how much has been found.
    pub(super) published: u64,
    pub(super) received: u64,
    /// Its count of changes to its markers, at the last look at those.
    pub(super) marker_changes: u64,
    /// It needs a survey, even if that count has not changed.
    pub(super) is_due: bool,
    /// The samples of that survey, until they are taken.
    pub(super) ready: Vec<(usize, SlotState)>,
    /// Its counters as last read, and the interval as last written.
    losses: [u64; Loss::ALL.len()],
    signals_ns: Nanos,
    slowed_interval_ns: Nanos,
    /// By its id for a module or method: ours, or 0.
    pub(super) names: Vec<u32>,
    /// By the index of its watch.
    pub(super) watches: Vec<Option<CopiedWatch>>,
}

/// A thread's id in the trace, from its process's and the one that it has there. No two pairs share
/// one, and small pairs get small ids.
pub fn thread_id(process: ProcessId, thread: ThreadId) -> ThreadId {
    let (process, thread) = (u64::from(process.0), u64::from(thread.0 as u32));
    let (larger, rest) =
        if thread >= process { (thread, thread + process) } else { (process, thread) };
    ThreadId(larger * larger + rest)
}

impl Guest {
    pub fn new(
        channel: &Channel,
        (id, pid): (ProcessId, u32),
        file: &SealedFile,
        began_ns: Nanos,
    ) -> io::Result<Self> {
        let geometry = channel.geometry();
        let memory = GuestMemory::map(file, geometry.shared_bytes())?;
        if file.was_empty {
            memory.head().set_guards();
        }
        let guest = Self {
            id,
            pid,
            memory,
            geometry,
            began_ns,
            is_damaged: false,
            has_told_of_damage: false,
            published: 0,
            received: 0,
            marker_changes: 0,
            is_due: false,
            ready: Vec::new(),
            losses: [0; Loss::ALL.len()],
            signals_ns: Nanos::ZERO,
            slowed_interval_ns: Nanos::ZERO,
            names: Vec::new(),
            watches: Vec::new(),
        };
        if channel.is_closed() {
            guest.close();
        }
        Ok(guest)
    }

    /// See [`Channel::process`].
    pub fn own_id(&self) -> ProcessId {
        ProcessId((self.memory.inode as u32).max(1))
    }

    pub fn has_news(&self) -> bool {
        let head = self.memory.head();
        self.is_due
            || head.published.load(Acquire) != self.published
            || head.markers.changes.load(Acquire) != self.marker_changes
    }

    /// Even a sound process has other times, if it is in a time namespace.
    pub fn plausible_time(&self, time_ns: Nanos) -> Nanos {
        time_ns.min(now_ns()).max(self.began_ns)
    }

    pub(super) fn age_ns(&self) -> Nanos {
        now_ns() - self.began_ns
    }

    pub fn find_damage(&mut self) {
        self.is_damaged = true;
    }

    /// Counts something from the channel that no sound process writes.
    pub fn reject(&mut self, channel: &Channel) {
        channel.losses().count(Loss::DroppedEvents);
        self.find_damage();
    }

    /// The note for the trace, once.
    pub fn report_damage(&mut self) -> Option<String> {
        (self.is_damaged && !self.has_told_of_damage).then(|| {
            self.has_told_of_damage = true;
            let pid = self.pid;
            format!("process {pid} wrote over the memory that holds its samples, so some of its time may be missing or wrong")
        })
    }

    /// 0 if no counter can have grown by that much.
    pub fn plausible_increase(&mut self, increase: u64) -> u64 {
        if increase > 0 && Nanos(increase) / MOST_FOR_EACH_NS > self.age_ns() {
            self.find_damage();
            return 0;
        }
        increase
    }

    /// Adds its counters to the recorder's, and tells it the interval and whether it may copy stacks.
    pub fn exchange(&mut self, channel: &Channel, is_readable: bool) {
        for (index, &kind) in Loss::ALL.iter().enumerate() {
            let count = self.memory.head().losses.get(kind);
            let increase = count.wrapping_sub(std::mem::replace(&mut self.losses[index], count));
            channel.losses().add(kind, self.plausible_increase(increase));
        }
        let signals_ns = self.memory.head().cost.signals_ns.load(Relaxed);
        let increase =
            Nanos(signals_ns.0.wrapping_sub(std::mem::replace(&mut self.signals_ns, signals_ns).0));
        // A slow handler on each of very many CPUs can look the same, so this is no damage.
        if increase / MOST_FOR_EACH_NS <= self.age_ns() {
            channel.cost().signals_ns.fetch_add(increase, Relaxed);
        }

        let head = self.memory.head();
        let wanted_ns = channel.cost().slowed_interval_ns.load(Relaxed);
        let found_ns = head.cost.slowed_interval_ns.load(Relaxed);
        if found_ns != wanted_ns {
            head.cost.slowed_interval_ns.store(wanted_ns, Relaxed);
        }
        if is_readable && !head.readable.is_set() {
            head.readable.set();
        }
        let is_sound = head.first_guard.is_set()
            && head.last_guard.is_set()
            && (channel.is_closed() || !head.closed.is_set())
            && found_ns == std::mem::replace(&mut self.slowed_interval_ns, wanted_ns);
        self.is_damaged |= !is_sound;
    }

    pub fn close(&self) {
        self.memory.head().closed.set();
    }
}

#[cfg(test)]
#[test]
fn no_two_threads_share_an_id() {
    let some = || (0..40).chain([65_535, 65_536, u32::MAX - 1, u32::MAX]);
    let pairs = some().flat_map(|process| some().map(move |thread| (process, u64::from(thread))));
    let ids: std::collections::HashSet<_> =
        pairs.map(|(a, b)| thread_id(ProcessId(a), ThreadId(b))).collect();
    assert_eq!(ids.len(), 44 * 44);
}
