//! Memory that this library has mapped, and unmaps when it is dropped.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use stackbeat_sampler::{Descriptor, ensure, sys};

use super::io_error;

/// It lends no reference. Whoever uses its address must keep it alive meanwhile.
pub struct OwnedMapping {
    address: usize,
    bytes: usize,
    unmap: unsafe fn(usize, usize),
    /// The one process that has the mapping, if its children do not get it.
    only_in: Option<u32>,
}

impl OwnedMapping {
    /// The start of `file`, shared; or with `None` fresh memory, which is taken as it is touched.
    pub(crate) fn new(bytes: usize, file: Option<&Descriptor>) -> io::Result<Self> {
        let address = sys::map(bytes, file).map_err(io_error)?;
        Ok(Self { address, bytes, unmap: sys::unmap, only_in: None })
    }

    /// A thread's stack, with a guard page below its address.
    pub fn stack(bytes: usize) -> io::Result<Self> {
        let address = sys::map_stack(bytes).map_err(io_error)?;
        Ok(Self { address, bytes, unmap: sys::unmap_stack, only_in: None })
    }

    /// A page of the file that can be neither read nor written.
    pub(crate) fn inaccessible(file: &File) -> io::Result<Self> {
        let (anywhere, file) = (std::ptr::null_mut(), file.as_raw_fd());
        // SAFETY: the kernel chooses a free address.
        let page = unsafe { libc::mmap(anywhere, 1, libc::PROT_NONE, libc::MAP_PRIVATE, file, 0) };
        ensure!(page != libc::MAP_FAILED, io::Error::last_os_error());
        Ok(Self { address: page as usize, bytes: 1, unmap: sys::unmap, only_in: None })
    }

    /// Keeps it from forked children, which must not use its address.
    pub(crate) fn unshared(mut self) -> Self {
        // SAFETY: the mapping is ours, and this process keeps it.
        unsafe { libc::madvise(self.address as *mut _, self.bytes, libc::MADV_DONTFORK) };
        self.only_in = Some(sys::process_id());
        self
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for OwnedMapping {
    fn drop(&mut self) {
        // In a child that did not get it, its addresses are free or have gone to other memory.
        if self.only_in.is_none_or(|pid| pid == sys::process_id()) {
            // SAFETY: the function matches the one that mapped these bytes, and no use outlives `self`.
            unsafe { (self.unmap)(self.address, self.bytes) };
        }
    }
}
