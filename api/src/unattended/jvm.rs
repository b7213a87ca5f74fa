//! Finds a JVM in a process whose profile did not come in through the JVM.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use stackbeat_engine::{Maps, headroom};
use stackbeat_launch::hotspot::{self, AttachTime, Attached};
use stackbeat_sampler::Sampler;

/// Every JVM starts more threads than this, so the maps are read only after so many more.
const JVM_THREADS: usize = 5;
/// Room for the text of some thousands of mappings, and for their list.
const MAPS_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct JvmFinder {
    /// The count of threads at the last look, or the most once there is no need for another.
    threads_at_look: AtomicUsize,
}

impl JvmFinder {
    pub fn see_threads(&self, count: usize) {
        if count.saturating_sub(self.threads_at_look.load(Relaxed)) < JVM_THREADS {
            return;
        }
        let attached = attach();
        let is_found = attached != Attached::NoJvm;
        self.threads_at_look.store(if is_found { usize::MAX } else { count }, Relaxed);
        if let Some((warning, sampler)) = attached.warning().zip(Sampler::enter()) {
            sampler.note(warning.as_bytes(), None);
        }
    }
}

/// The loader's own list will not do, since a fork must not find its lock held by our thread.
pub fn attach() -> Attached {
    let text = headroom::has(MAPS_BYTES).then(|| std::fs::read("/proc/self/maps").ok()).flatten();
    let Maps(regions) = Maps::parse(&text.unwrap_or_default());
    let code = regions.iter().find(|it| it.is_executable && it.path.ends_with(b"/libjvm.so"));
    code.map_or(Attached::NoJvm, |it| hotspot::attach(it.addresses.start, AttachTime::Late))
}
