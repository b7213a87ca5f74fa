//! Structures of options that start with their own size, so that they can grow.

use std::ffi::c_void;
use std::time::Duration;

use crate::status::{Failure, required};

const LARGEST_SIZE: usize = 4096;

/// The size of a structure in the first release, from those with 32-bit and 64-bit pointers.
pub const fn first_size<T>(narrow: usize, wide: usize) -> usize {
    let size = if cfg!(target_pointer_width = "32") { narrow } else { wide };
    assert!(size <= size_of::<T>());
    size
}

/// `smallest` is the size in the first release.
pub fn check_size(size: usize, name: &str, smallest: usize) -> Result<(), Failure> {
    if (smallest..=LARGEST_SIZE).contains(&size) {
        return Ok(());
    }
    Err(Failure::argument(format!("{size} is not the size of a {name}; set it with sizeof")))
}

fn check_unset(bytes: &[u8]) -> Result<(), Failure> {
    if bytes.iter().all(|&byte| byte == 0) {
        return Ok(());
    }
    Err(Failure::argument("the config sets an option that this release lacks".into()))
}

/// Reads a structure of this release, an earlier one, or a later one that uses nothing new. `given`
/// must be null, or have the size that it starts with and valid values in its fields.
pub unsafe fn read_options<T>(
    given: *const T,
    name: &str,
    smallest: usize,
    mut defaults: T,
) -> Result<T, Failure> {
    // SAFETY: the caller vouches for it.
    unsafe {
        let size = *required(given.cast::<usize>().as_ref(), "config")?;
        check_size(size, name, smallest)?;
        (&raw mut defaults).cast::<u8>().copy_from(given.cast(), size.min(size_of::<T>()));
        let bytes = std::slice::from_raw_parts(given.cast::<u8>(), size);
        check_unset(bytes.get(size_of::<T>()..).unwrap_or_default()).map(|()| defaults)
    }
}

/// Nothing for 0, which asks for the default.
pub fn milliseconds(count: u64) -> impl Iterator<Item = Duration> {
    (count != 0).then(|| Duration::from_millis(count)).into_iter()
}

/// A pointer that the header says is given back on any thread.
#[derive(Clone, Copy)]
pub struct UserData(usize);

impl UserData {
    pub fn new(pointer: *mut c_void) -> Self {
        Self(pointer.expose_provenance())
    }

    pub fn get(self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0)
    }
}
