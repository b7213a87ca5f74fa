//! Memory, files, locks and signals, used in ways that cannot harm the host.

pub mod atomic_ref;
pub mod cancellation;
pub mod headroom;
pub mod hooks;
pub mod kept_file;
pub mod kernel_copy;
pub mod mapping;
pub mod open_files;
pub mod per_process;
pub mod signals;

use std::sync::{Mutex, MutexGuard, PoisonError};

use stackbeat_sampler::Errno;

/// The sampler has no `std`, so it cannot offer this conversion.
pub fn io_error(errno: Errno) -> std::io::Error {
    std::io::Error::from_raw_os_error(errno.0)
}

/// A panic while a lock was held must not spread to the host's threads.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
