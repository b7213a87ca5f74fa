//! Maps our memory, so that it stays out of the host's locked memory and core dumps.

use core::ffi::c_int;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

use super::{Descriptor, Errno, call, call_plain, own_ranges, widths};
use crate::arch::LARGEST_PAGE;

const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;
/// The kernel rounds a length up.
const ONE_PAGE: usize = 1;
/// `MREMAP_MAYMOVE`, which the libc crate lacks for Android.
const MAY_MOVE: usize = 1;

fn flags_and_file(file: Option<&Descriptor>) -> (c_int, c_int) {
    match file {
        Some(file) => (libc::MAP_SHARED, file.0),
        None => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1),
    }
}

fn map_plainly(bytes: usize, protection: c_int, file: Option<&Descriptor>) -> Result<usize, Errno> {
    let (flags, file) = flags_and_file(file);
    call_plain(widths::MMAP, [0, bytes, protection as usize, flags as usize, file as usize, 0])
}

/// Whether `mlockall(MCL_FUTURE)` is in force. It asks with no call of the `mlock` family, for
/// which hardened services are killed.
pub fn locks_new_mappings() -> bool {
    let page = match map_plainly(ONE_PAGE, libc::PROT_NONE, None) {
        Ok(page) => page,
        Err(cause) => return cause == Errno(libc::EAGAIN),
    };
    // SAFETY: the page is new, and nothing refers to it.
    unsafe {
        let dropped = call(libc::SYS_madvise, [page, ONE_PAGE, libc::MADV_DONTNEED as usize]);
        let _ = call(libc::SYS_munmap, [page, ONE_PAGE]);
        dropped == Err(Errno(libc::EINVAL))
    }
}

/// A mapping that grows keeps its flags, so only its first page is ever locked, for an instant.
#[cold]
fn map_unlocked(bytes: usize, file: Option<&Descriptor>) -> Result<usize, Errno> {
    let page = map_plainly(ONE_PAGE, READ_WRITE, file)?;
    // SAFETY: the page is new, and nothing refers to it.
    unsafe {
        let _ = call(libc::SYS_munlock, [page, ONE_PAGE]);
        call(libc::SYS_mremap, [page, ONE_PAGE, bytes, MAY_MOVE])
            .inspect_err(|_| _ = call(libc::SYS_munmap, [page, ONE_PAGE]))
    }
}

fn map_for_use(bytes: usize, file: Option<&Descriptor>) -> Result<usize, Errno> {
    let address = match locks_new_mappings() {
        true => map_unlocked(bytes, file),
        false => map_plainly(bytes, READ_WRITE, file),
    }?;
    own_ranges::add(address, bytes);
    Ok(address)
}

/// Maps the start of `file` shared, or with `None` fresh private memory. Returns its address.
#[inline(never)]
pub fn map(bytes: usize, file: Option<&Descriptor>) -> Result<usize, Errno> {
    map_for_use(bytes, file).inspect(|&address| keep_out_of_core_dumps(address, bytes))
}

/// Puts the address of fresh private memory in `place`, unless that has one already.
pub(crate) fn map_once(place: &AtomicUsize, bytes: usize) -> Result<(), Errno> {
    if place.load(Acquire) == 0 {
        let address = map(bytes, None)?;
        if place.compare_exchange(0, address, AcqRel, Acquire).is_err() {
            // SAFETY: another thread was faster, so nobody knows of this mapping.
            unsafe { unmap(address, bytes) };
        }
    }
    Ok(())
}

/// For a large mapping of which little is touched.
pub(crate) fn avoid_huge_pages(address: usize, bytes: usize) {
    // SAFETY: this advice changes no memory.
    let _ = unsafe { call(libc::SYS_madvise, [address, bytes, libc::MADV_NOHUGEPAGE as usize]) };
}

fn keep_out_of_core_dumps(address: usize, bytes: usize) {
    // SAFETY: this advice changes no memory.
    let _ = unsafe { call(libc::SYS_madvise, [address, bytes, libc::MADV_DONTDUMP as usize]) };
}

/// Where a child maps what succeeds a mapping of its parent's.
#[derive(Clone, Copy)]
pub enum Succession {
    /// At the same address if that is free, as the old mapping is gone.
    Near(usize),
    /// In the old one's place.
    Over(usize),
}

/// Like [`map`], in a child, which has no `mlockall` in force.
///
/// # Safety
/// A mapping that it goes over must be ours, and of that size.
pub unsafe fn map_successor(
    place: Succession,
    bytes: usize,
    file: Option<&Descriptor>,
) -> Result<usize, Errno> {
    let (flags, file) = flags_and_file(file);
    let (old, flags) = match place {
        Succession::Near(old) => (old, flags),
        Succession::Over(old) => (old, flags | libc::MAP_FIXED),
    };
    let arguments = [old, bytes, READ_WRITE as usize, flags as usize, file as usize, 0];
    // SAFETY: the caller vouches for what it replaces.
    let address = unsafe { call(widths::MMAP, arguments) }?;
    own_ranges::remove(old);
    own_ranges::add(address, bytes);
    keep_out_of_core_dumps(address, bytes);
    Ok(address)
}

/// Maps a stack with a guard page below it, and returns its lowest usable address. It stays in core
/// dumps, since a debugger needs the frames on it.
#[inline(never)]
pub fn map_stack(bytes: usize) -> Result<usize, Errno> {
    let page = LARGEST_PAGE as usize;
    let guard = map_for_use(bytes.wrapping_add(page), None)?;
    // SAFETY: the page is new, and nothing refers to it.
    let _ = unsafe { call(libc::SYS_mprotect, [guard, page, libc::PROT_NONE as usize]) };
    Ok(guard.wrapping_add(page))
}

/// # Safety
/// Nothing may use the memory again.
pub unsafe fn unmap(address: usize, bytes: usize) {
    own_ranges::remove(address);
    // SAFETY: the caller gives the memory up.
    let _ = unsafe { call(libc::SYS_munmap, [address, bytes]) };
}

/// # Safety
/// The arguments must be the result and the argument of [`map_stack`], and the stack unused.
pub unsafe fn unmap_stack(bottom: usize, bytes: usize) {
    let page = LARGEST_PAGE as usize;
    // SAFETY: the caller gives the stack up.
    unsafe { unmap(bottom.wrapping_sub(page), bytes.wrapping_add(page)) };
}
