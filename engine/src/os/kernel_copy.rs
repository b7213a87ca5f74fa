//! Reads this process's memory through the kernel, which fails where a plain read would fault.
//!
//! Asking first whether a page is mapped is no substitute, as another thread may unmap it just then.
//! Each function fills a buffer from an address, and returns how many bytes could be read.

use std::ffi::c_int;

use stackbeat_sampler::{Descriptor, Errno, ensure, sys};

pub fn read(address: usize, buffer: &mut [u8]) -> Result<usize, Errno> {
    let (to, from) = ([buffer.as_mut_ptr() as usize, buffer.len()], [address, buffer.len()]);
    // The main thread may have ended, so the process goes by the calling thread's id.
    let process = sys::thread_id().0 as usize;
    let arguments = [process, to.as_ptr() as usize, 1, from.as_ptr() as usize, 1, 0];
    // SAFETY: each pair is an `iovec`, and the kernel writes only to the buffer.
    unsafe { sys::call(libc::SYS_process_vm_readv, arguments) }
}

/// Needs only the calls that reading any file does. It fails in a process that is not dumpable.
pub(crate) fn read_by_memory_file(address: usize, buffer: &mut [u8]) -> Result<usize, Errno> {
    // A child that had the descriptor could go on reading its parent, even with its rights dropped.
    let length = sys::fork::between_forks(|| {
        // `self` is empty once the main thread has ended, and `thread-self` needs Linux 3.17.
        let open = |path| Descriptor::open(libc::AT_FDCWD, path, libc::O_RDONLY);
        let file = open(c"/proc/thread-self/mem").or_else(|_| open(c"/proc/self/mem"))?;
        // An emulator may pass on its own file, in which all our addresses are shifted.
        static KNOWN: [u8; 16] = *b"our own memory?!";
        let mut seen = [0; KNOWN.len()];
        file.read_at(KNOWN.as_ptr() as usize as u64, &mut seen)?;
        ensure!(seen == KNOWN, Errno(libc::ENOSYS));
        file.read_at(address as u64, buffer).or_else(|errno| match errno {
            Errno(libc::EIO) => Ok(0),
            _ => Err(errno),
        })
    });
    length.unwrap_or(Err(Errno(libc::EAGAIN)))
}

/// The buffer must fit in a page, which is the least that a pipe holds.
pub(crate) fn read_by_pipe(address: usize, buffer: &mut [u8]) -> Result<usize, Errno> {
    let mut ends: [c_int; 2] = [-1; 2];
    let flags = (libc::O_CLOEXEC | libc::O_NONBLOCK) as usize;
    // SAFETY: the kernel writes two descriptors.
    unsafe { sys::call(libc::SYS_pipe2, [&raw mut ends as usize, flags]) }?;
    let [exit, entry] = ends.map(Descriptor);
    // SAFETY: the kernel checks the address that it reads from, and writes only within the buffer.
    unsafe {
        sys::call(libc::SYS_write, [entry.0 as usize, address, buffer.len()])?;
        sys::call(libc::SYS_read, [exit.0 as usize, buffer.as_mut_ptr() as usize, buffer.len()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_reads_what_is_mapped_and_nothing_else() {
        let ways: [fn(usize, &mut [u8]) -> usize; 3] = [
            |address, buffer| read(address, buffer).unwrap_or(0),
            |address, buffer| read_by_memory_file(address, buffer).unwrap(),
            |address, buffer| read_by_pipe(address, buffer).unwrap_or(0),
        ];
        let original = Vec::from_iter((0..1024_u32).map(|index| (index % 251) as u8));
        for way in ways {
            let mut copy = vec![0; original.len()];
            assert_eq!(way(original.as_ptr() as usize, &mut copy), original.len());
            assert_eq!(copy, original);
            assert_eq!(way(1024, &mut copy), 0);
        }
    }
}
