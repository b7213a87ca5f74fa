//! The kernel keeps 15 bytes of a thread's name, and a JVM all of it. This gives the whole name also
//! to entries that know only the kernel's, such as markers and time without a stack.

use rustc_hash::FxHashMap;
use stackbeat_format::Thread;

/// Past this the table starts afresh. Each sample tells its thread's name again.
const MAX_THREADS: usize = 8192;

struct Names {
    in_kernel: Vec<u8>,
    in_java: Vec<u8>,
}

#[derive(Default)]
pub struct ThreadNames(FxHashMap<u64, Names>);

impl ThreadNames {
    /// `thread` has the name that the kernel gave at the same moment.
    pub(super) fn learn(&mut self, thread: &Thread, java_name: &[u8]) {
        let is_known = |names: &Names| names.in_kernel == thread.name && names.in_java == java_name;
        if java_name.is_empty() || self.0.get(&thread.id).is_some_and(is_known) {
            return;
        }
        if self.0.len() == MAX_THREADS {
            self.0.clear();
        }
        self.0
            .insert(thread.id, Names { in_kernel: thread.name.clone(), in_java: java_name.into() });
    }

    /// Replaces the kernel's name with the last Java name, unless the kernel's has changed since.
    pub fn complete(&self, mut thread: Thread) -> Thread {
        if let Some(names) = self.0.get(&thread.id).filter(|names| names.in_kernel == thread.name) {
            thread.name.clone_from(&names.in_java);
        }
        thread
    }
}
