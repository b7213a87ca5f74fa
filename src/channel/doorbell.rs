//! What wakes a logger. Under `record` it is the only memory that all processes share, so it holds
//! no sample of any of them, and the recorder also wakes without it.

use core::sync::atomic::Ordering::{Release, SeqCst};
use core::sync::atomic::{AtomicU8, AtomicU32};

use super::Channel;
use crate::slots::semaphore::POSTED;
use crate::sys::{self, Descriptor, Errno};
use crate::units::Nanos;

/// Zero at first.
#[repr(C)]
pub struct Doorbell {
    /// The futex that the logger sleeps on.
    pub semaphore: AtomicU32,
    /// How many channels have been sent to the recorder.
    pub arrivals: AtomicU32,
    /// Not 0 from when a process has waited in vain until the recorder next answers. Meanwhile no
    /// other waits, so a recorder that is stopped slows nothing down.
    pub is_unanswered: AtomicU32,
    /// How many processes could not send one, and the errno of the last, or 0 if it ran a program that
    /// is out of reach.
    pub failures: AtomicU32,
    pub last_failure: AtomicU32,
    /// That process's name, since its pid may be of another namespace.
    last_failed_name: [AtomicU8; 16],
    /// How many programs are about to open the library in the recorder's `/proc`, and `NO_MORE_LOADS`.
    loads: AtomicU32,
}

/// The recorder is about to end.
const NO_MORE_LOADS: u32 = 1 << 31;

impl Doorbell {
    pub fn count_failure(&self, cause: Errno) {
        self.last_failure.store(cause.0 as u32, SeqCst);
        let name = self.last_failed_name.iter().zip(sys::thread_name());
        name.for_each(|(to, from)| to.store(from, SeqCst));
        self.failures.fetch_add(1, SeqCst);
        self.ring();
    }

    /// Padded with zeros.
    pub fn last_failed_name(&self) -> [u8; 16] {
        self.last_failed_name.each_ref().map(|byte| byte.load(SeqCst))
    }

    /// Asks the recorder to stay until [`end_load`](Self::end_load). Returns false if it is too late.
    pub fn begin_load(&self) -> bool {
        self.loads.fetch_add(1, SeqCst) & NO_MORE_LOADS == 0 || {
            self.end_load();
            false
        }
    }

    pub fn end_load(&self) {
        // A program can have the path from elsewhere, as from a shell that has saved its environment.
        if self.loads.load(SeqCst) & !NO_MORE_LOADS != 0 {
            self.loads.fetch_sub(1, SeqCst);
        }
    }

    /// Returns how many loads have yet to end.
    pub fn forbid_loads(&self) -> u32 {
        self.loads.fetch_or(NO_MORE_LOADS, SeqCst) & !NO_MORE_LOADS
    }

    pub fn ring(&self) {
        self.semaphore.store(POSTED, SeqCst);
        sys::futex_wake(&self.semaphore);
    }

    /// Maps the one in `file`, for good. The file must be sealed against shrinking.
    pub fn map(file: &Descriptor) -> Result<&'static Self, Errno> {
        if (sys::status(file.0, c"")?.st_size as usize) < size_of::<Self>() {
            return Err(Errno(libc::EINVAL));
        }
        // SAFETY: the mapping is never unmapped, and any bytes are a doorbell.
        Ok(unsafe { &*(sys::map(size_of::<Self>(), Some(file))? as *const Self) })
    }
}

impl Channel {
    /// Call after publishing a slot.
    #[inline]
    pub fn wake_logger_if_needed(&self) {
        if self.is_shared {
            self.head().published.fetch_add(1, Release);
        }
        self.wake_logger_if_idle();
    }

    /// Wakes the logger if it waits for a first sample, or if the pool is filling.
    #[inline]
    pub fn wake_logger_if_idle(&self) {
        if self.slots().post_if_needed() {
            sys::futex_wake(&self.doorbell().semaphore);
        }
    }

    pub fn wake_logger(&self) {
        self.doorbell().ring();
    }

    /// Sleeps until the pool is filling or the time is up, or with `idle` until any slot is full.
    /// Returns whether it was woken.
    pub fn sleep(&self, idle: bool, timeout_ns: Nanos) -> bool {
        self.sleep_unless(idle, timeout_ns, &|| false)
    }

    /// The same for a recorder. `has_work` tells whether a slot of any of its processes is full.
    pub fn sleep_unless(&self, idle: bool, timeout_ns: Nanos, has_work: &dyn Fn() -> bool) -> bool {
        if let Some(value) = self.slots().plan_sleep(idle).filter(|_| !has_work()) {
            sys::futex_wait(&self.doorbell().semaphore, value, timeout_ns);
        }
        self.slots().reset_semaphore()
    }
}
