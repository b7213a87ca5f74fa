//! Finds a JVM's record of a thread from outside that thread.

use rustc_hash::FxHashMap;
use stackbeat_sampler::unwind::hotspot::Heap;
use stackbeat_sampler::unwind::hotspot::threads::{JavaThread, LONGEST_NAME};
use stackbeat_sampler::{Header, Nanos, Tid, now_ns};

/// The list can change while it is read, so now and then all is read again.
const REREAD_PERIOD_NS: Nanos = Nanos::from_secs(5);
/// More threads than this do not end during one reading.
const MOST_UNREADABLE: usize = 16;

/// What the JVM knows of a thread that stands still.
#[derive(Default)]
pub struct JavaIdentity {
    pub thread: Option<JavaThread>,
    /// Empty if it could not be read.
    pub name: Vec<u8>,
    /// The id of the virtual thread that it carries.
    pub mounted: Option<u64>,
}

#[derive(Default)]
pub(super) struct JavaThreads {
    by_tid: FxHashMap<Tid, JavaThread>,
    reread_at_ns: Nanos,
}

impl JavaThreads {
    pub fn identify(&mut self, heap: &mut Heap, header: &Header) -> JavaIdentity {
        let Some(thread) = self.find(heap, header.tid) else { return JavaIdentity::default() };
        let buffer = &mut [0; LONGEST_NAME];
        let name = thread.name(heap, &header.thread_name, buffer).unwrap_or_default().into();
        JavaIdentity { thread: Some(thread), name, mounted: thread.mounted_id(heap) }
    }

    fn find(&mut self, heap: &mut Heap, tid: Tid) -> Option<JavaThread> {
        let is_current =
            |thread: &JavaThread| thread.is_live(heap) && thread.tid(heap) == Some(tid);
        if let Some(thread) = self.by_tid.get(&tid).copied().filter(is_current) {
            return Some(thread);
        }
        self.by_tid.remove(&tid);
        if now_ns() >= self.reread_at_ns {
            self.by_tid.clear();
            self.reread_at_ns = now_ns() + REREAD_PERIOD_NS;
        }
        // Those that are older than one that is known are known too.
        let mut unreadable = 0..MOST_UNREADABLE;
        JavaThread::visit_all(heap, &mut |heap, thread| match thread.tid(heap) {
            Some(tid) => self.by_tid.insert(tid, thread) != Some(thread),
            None => unreadable.next().is_some(),
        });
        self.by_tid.get(&tid).copied()
    }
}
