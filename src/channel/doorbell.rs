//! What wakes a logger. Under `record` it is the only memory that all processes share, so it holds
//! nothing of any of them, and the recorder also wakes without it.

use core::sync::atomic::{AtomicU32, Ordering::SeqCst};

use crate::slots::semaphore::POSTED;
use crate::sys::{self, Descriptor, Errno};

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
}

impl Doorbell {
    pub fn count_failure(&self, cause: Errno) {
        self.last_failure.store(cause.0 as u32, SeqCst);
        self.failures.fetch_add(1, SeqCst);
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
