//! How often the calling thread has left its CPU of its own accord.

use crate::sys;

/// Both counts wrap around.
#[derive(Clone, Copy)]
pub struct Switches {
    /// Each wait and each stop is one. Being preempted is not.
    pub sleeps: u32,
    /// The page faults that had to wait for a disk.
    pub major_faults: u32,
}

impl Switches {
    pub fn of_this_thread() -> Self {
        const RUSAGE_THREAD: usize = 1;
        // SAFETY: the structure holds only numbers, and the kernel writes nothing else.
        let usage = unsafe {
            let mut usage: libc::rusage = core::mem::zeroed();
            let _ = sys::call(libc::SYS_getrusage, [RUSAGE_THREAD, &raw mut usage as usize]);
            usage
        };
        Self { sleeps: usage.ru_nvcsw as u32, major_faults: usage.ru_majflt as u32 }
    }
}
