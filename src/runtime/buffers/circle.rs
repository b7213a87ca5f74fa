//! A ring's memory, laid out as `stackbeat_format::ring` describes, in a file or not.

use std::fs::File;
use std::io::{self, Cursor};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, fence};

use stackbeat_format::ring::{self, HEADER_BYTES, Header, WORDS_OFFSET};

use super::disk::{self, LOCK_FOR_OPENING, is_refused_lock, reserve, write_unharmed};
use crate::sys::{self, Descriptor};

/// A trace, and whether it is unfinished.
pub type Earlier = (Vec<u8>, bool);

pub struct Circle {
    address: usize,
    /// Ours, as the file's can be changed from outside.
    header: Header,
    /// A forked child does not get the mapping, which would keep the file locked.
    pid: u32,
}

impl Circle {
    /// `bytes` includes the header.
    pub fn in_memory(bytes: usize) -> io::Result<Self> {
        let circle = Self::map(bytes, None, Header::default())?;
        let header = Header::empty(circle.header.capacity);
        // SAFETY: the mapping is new, and longer than a header.
        unsafe { (circle.address as *mut u8).copy_from(header.as_ptr(), header.len()) };
        Ok(circle)
    }

    /// Keeps what the file holds. If it must be resized, that trace is returned instead.
    pub fn in_file(path: &Path, bytes: usize) -> io::Result<(Self, Option<Earlier>)> {
        if std::fs::metadata(path).is_ok_and(|file| !file.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let file = File::options().read(true).append(true).create(true).open(path)?;
        if is_refused_lock(file.as_raw_fd(), LOCK_FOR_OPENING) {
            return Err(disk::busy());
        }
        let (size, capacity) = (file.metadata()?.len(), (bytes - HEADER_BYTES) as u64);
        let mut header = if size == 0 { Header::default() } else { Header::read(&file)? };
        let mut earlier = None;
        if header.capacity != capacity || size != bytes as u64 {
            if header.head != header.tail {
                earlier = Some((ring::read(&file)?, header.is_unfinished));
            } else if size == 0 {
                write_unharmed(file.as_raw_fd(), &Header::empty(capacity))?;
            }
            // If there is no room, that is learnt while the old contents are still there.
            reserve(&file, bytes).inspect_err(|_| _ = file.set_len(size))?;
            file.set_len(0)?;
            write_unharmed(file.as_raw_fd(), &Header::empty(capacity))?;
            header = Header::default();
        }
        reserve(&file, bytes)?;
        Ok((Self::map(bytes, Some(&Descriptor(file.into_raw_fd())), header)?, earlier))
    }

    fn map(bytes: usize, file: Option<&Descriptor>, mut header: Header) -> io::Result<Self> {
        let address = sys::map(bytes, file)?;
        // SAFETY: the mapping is ours, and `Ring` and `drop` leave it alone in a child.
        unsafe { libc::madvise(address as *mut _, bytes, libc::MADV_DONTFORK) };
        header.capacity = (bytes - HEADER_BYTES) as u64;
        Ok(Self { address, header, pid: sys::process_id() })
    }

    pub fn header(&self) -> Header {
        self.header
    }

    pub fn bytes(&self) -> usize {
        HEADER_BYTES + self.header.capacity as usize
    }

    /// Touching a page that has been cut from the file would kill the host.
    fn check(&self) -> io::Result<()> {
        let is_whole = sys::is_readable((self.address + self.bytes() - 8) as u64);
        is_whole.then_some(()).ok_or_else(|| io::Error::other("its file was cut short"))
    }

    /// Each store is whole, and in order with the bytes before and after it.
    fn publish(&self) {
        // SAFETY: the words are aligned and inside the mapping, which the caller has checked.
        let words = unsafe { &*((self.address + WORDS_OFFSET) as *const [AtomicU64; 3]) };
        let Header { head, tail, is_unfinished, .. } = self.header;
        for (word, value) in words.iter().zip([head, tail, is_unfinished.into()]) {
            word.store(value, SeqCst);
        }
        fence(SeqCst);
    }

    /// Forgets all before `head`, and then adds `bytes`, for which that must leave room.
    pub fn advance(&mut self, head: u64, bytes: &[u8], is_unfinished: bool) -> io::Result<()> {
        self.check()?;
        let Header { capacity, tail, .. } = self.header;
        assert!(head <= tail && tail - head + bytes.len() as u64 <= capacity);
        self.header.head = head;
        self.publish();
        let start = (tail % capacity) as usize;
        let (before, after) = bytes.split_at(bytes.len().min(capacity as usize - start));
        let circle = (self.address + HEADER_BYTES) as *mut u8;
        // SAFETY: each part ends inside the circle, to which `&mut self` gives us the right.
        unsafe {
            circle.add(start).copy_from(before.as_ptr(), before.len());
            circle.copy_from(after.as_ptr(), after.len());
        }
        (self.header.tail, self.header.is_unfinished) = (tail + bytes.len() as u64, is_unfinished);
        self.publish();
        Ok(())
    }

    /// The contents as a trace.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        self.check()?;
        // SAFETY: it is the whole mapping, and only `advance` writes to it.
        let all = unsafe { std::slice::from_raw_parts(self.address as *const u8, self.bytes()) };
        ring::read(Cursor::new(all))
    }
}

impl Drop for Circle {
    fn drop(&mut self) {
        if self.pid == sys::process_id() {
            // SAFETY: no reference into the mapping outlives a method.
            unsafe { sys::unmap(self.address, self.bytes()) };
        }
    }
}
