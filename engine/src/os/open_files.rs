//! Lists the descriptors that we keep, so that a forked child can close its parent's.
//!
//! A worker that gives up its rights must not stay able to write to its parent's trace.

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};

use stackbeat_sampler::{Descriptor, sys};

/// Quiet mode and hang capture keep 64 each. Any beyond this stay open in a child.
const MOST_FILES: usize = 160;

struct Place {
    /// The process that has listed a file here, or 0.
    owner: AtomicU32,
    number: AtomicI32,
    /// Its device and inode.
    identity: [AtomicU64; 2],
}

static PLACES: [Place; MOST_FILES] = [const {
    Place {
        owner: AtomicU32::new(0),
        number: AtomicI32::new(0),
        identity: [const { AtomicU64::new(0) }; 2],
    }
}; MOST_FILES];

/// Keeps a descriptor on the list until it is dropped.
pub(super) struct Listing {
    place: Option<&'static Place>,
    owner: u32,
}

impl Listing {
    pub(super) fn new(number: c_int, identity: [u64; 2]) -> Self {
        let owner = sys::process_id();
        let claim =
            |place: &&Place| place.owner.compare_exchange(0, owner, Acquire, Relaxed).is_ok();
        let place = PLACES.iter().find(claim).inspect(|place| {
            place.number.store(number, Relaxed);
            place.identity.iter().zip(identity).for_each(|(cell, part)| cell.store(part, Relaxed));
        });
        Self { place, owner }
    }

    pub(super) fn renumber(&self, number: c_int) {
        self.place.inspect(|place| place.number.store(number, Relaxed));
    }
}

impl Drop for Listing {
    /// In a child, the place may be another file's by now.
    fn drop(&mut self) {
        self.place.map(|place| place.owner.compare_exchange(self.owner, 0, Release, Relaxed));
    }
}

/// For the fork handler of a child. A number that the host has taken over is left alone.
pub fn close_inherited_files() {
    for place in PLACES.iter().filter(|place| place.owner.load(Relaxed) != 0) {
        let number = place.number.load(Relaxed);
        let identity = place.identity.each_ref().map(|part| part.load(Relaxed));
        if sys::status(number, c"").is_ok_and(|file| [file.st_dev, file.st_ino] == identity) {
            drop(Descriptor(number));
        }
        place.owner.store(0, Release);
    }
}
