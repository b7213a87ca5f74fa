//! Memory that another process can change at any moment. It is seen only as atomics.

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use stackbeat_sampler::calls::area::Area;
use stackbeat_sampler::threads::MAX_THREADS;
use stackbeat_sampler::{ChannelHead, Descriptor, Geometry, MAX_WAITING_MARKERS, Watches, sys};

use crate::os::io_error;
use crate::os::mapping::OwnedMapping;

/// A file whose mapping can be used with no risk of a fault.
pub struct SealedFile {
    file: OwnedFd,
    /// Its process could not write to it before sending it.
    pub(super) was_empty: bool,
}

impl SealedFile {
    /// # Safety
    /// It must be ordinary shared memory, and sealed against shrinking.
    pub unsafe fn new(file: OwnedFd, was_empty: bool) -> Self {
        Self { file, was_empty }
    }
}

pub struct GuestMemory {
    mapping: OwnedMapping,
    pub inode: u64,
}

impl GuestMemory {
    pub fn map(SealedFile { file, .. }: &SealedFile, bytes: usize) -> io::Result<Self> {
        let file = ManuallyDrop::new(Descriptor(file.as_raw_fd()));
        let status = sys::status(file.0, c"").map_err(io_error)?;
        if status.st_size as u64 != bytes as u64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Self { mapping: OwnedMapping::new(bytes, Some(&file))?, inode: status.st_ino })
    }

    pub fn head(&self) -> &ChannelHead {
        assert!(self.mapping.bytes() >= size_of::<ChannelHead>());
        // SAFETY: it is inside the mapping, and all atomics.
        unsafe { &*(self.mapping.address() as *const ChannelHead) }
    }

    pub fn watches(&self, geometry: &Geometry) -> &Watches {
        assert!(self.mapping.bytes() >= geometry.shared_bytes());
        // SAFETY: likewise.
        unsafe { Watches::at(self.mapping.address() + geometry.watches_offset(), MAX_THREADS) }
    }

    pub fn marker_states(&self, geometry: &Geometry) -> &[AtomicU64] {
        assert!(self.mapping.bytes() >= geometry.shared_bytes());
        let start = self.mapping.address() + geometry.marker_states_offset();
        // SAFETY: likewise.
        unsafe { std::slice::from_raw_parts(start as _, MAX_WAITING_MARKERS) }
    }

    pub fn area(&self) -> &Area {
        assert!(self.mapping.bytes() >= Area::BYTES);
        // SAFETY: likewise.
        unsafe { &*(self.mapping.address() as *const Area) }
    }

    /// A copy of that many words, from an offset in bytes that is a multiple of 8.
    pub fn words(&self, offset: usize, count: usize) -> Option<Vec<u64>> {
        // SAFETY: they are the whole mapping, and atomics.
        let all: &[AtomicU64] = unsafe {
            std::slice::from_raw_parts(self.mapping.address() as _, self.mapping.bytes() / 8)
        };
        let words = all.get(offset / 8..)?.get(..count)?;
        Some(words.iter().map(|word| word.load(Relaxed)).collect())
    }

    /// The same for bytes.
    pub fn bytes(&self, offset: usize, count: usize) -> Option<Vec<u8>> {
        let words = self.words(offset, count.div_ceil(8))?;
        Some(words.into_iter().flat_map(u64::to_ne_bytes).take(count).collect())
    }
}
