//! A ring's bytes, laid out as `stackbeat_format::ring` describes, in memory or in a file.

use std::io::{self, Cursor};
use std::path::Path;

use stackbeat_format::ring::{self, HEADER_BYTES, Header, WORDS_OFFSET};
use stackbeat_sampler::Nanos;

use super::ring_file::{Opening, RingFile};
use crate::os::mapping::OwnedMapping;

pub(crate) struct RingMemory {
    backing: Backing,
    /// Until the first erasure, a file may still have the capacity of an earlier run.
    header: Header,
    /// Older segments are dropped, even if there is room for them.
    pub keep_ns: Nanos,
}

enum Backing {
    Memory(FreshMemory),
    File(RingFile),
}

/// A mapping whose pages are taken only as they are touched.
struct FreshMemory(OwnedMapping);

impl FreshMemory {
    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: it is private, writable memory, to which `&mut self` gives us the right. `Ring`
        // leaves it alone in a child.
        unsafe { std::slice::from_raw_parts_mut(self.0.address() as *mut u8, self.0.bytes()) }
    }
}

impl RingMemory {
    /// `bytes` includes the header.
    pub fn in_memory(bytes: usize) -> io::Result<Self> {
        let backing = Backing::Memory(FreshMemory(OwnedMapping::new(bytes, None)?.unshared()));
        let mut memory = Self::around(backing, Header::default(), bytes);
        memory.write_at(0, &Header::empty(memory.header.capacity))?;
        Ok(memory)
    }

    /// Keeps what the file holds.
    pub fn in_file(path: &Path, bytes: usize, opening: Opening) -> io::Result<Self> {
        let (file, header) = RingFile::open(path, bytes, opening)?;
        Ok(Self::around(Backing::File(file), header, bytes))
    }

    fn around(backing: Backing, mut header: Header, bytes: usize) -> Self {
        header.capacity = (bytes - HEADER_BYTES) as u64;
        Self { backing, header, keep_ns: Nanos::MAX }
    }

    pub fn header(&self) -> Header {
        self.header
    }

    pub fn bytes(&self) -> usize {
        HEADER_BYTES + self.header.capacity as usize
    }

    /// Where the ring's file is, if it has one.
    pub fn path(&self) -> Option<&Path> {
        if let Backing::File(file) = &self.backing { file.path() } else { None }
    }

    /// Saves a file again that has been removed. It is an error if that takes another name.
    pub fn put_back(&mut self) -> io::Result<()> {
        if let Backing::File(file) = &mut self.backing { file.put_back() } else { Ok(()) }
    }

    fn check(&mut self) -> io::Result<()> {
        if let Backing::File(file) = &mut self.backing { file.check(&self.header) } else { Ok(()) }
    }

    fn write_at(&mut self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        match &mut self.backing {
            _ if bytes.is_empty() => {}
            Backing::Memory(memory) => {
                memory.bytes()[offset..][..bytes.len()].copy_from_slice(bytes)
            }
            Backing::File(file) => file.write_at(offset, bytes)?,
        }
        Ok(())
    }

    /// Writes the header's changing words. A kill cannot come in the middle of so short a write.
    fn publish(&mut self, header: Header) -> io::Result<()> {
        if header != self.header {
            self.write_at(WORDS_OFFSET, &header.words())?;
            self.header = header;
        }
        Ok(())
    }

    /// Empties the ring, and leaves no byte of an earlier trace in its file.
    pub fn erase(&mut self) -> io::Result<()> {
        self.check()?;
        // Positions go on counting, by which a reader sees that what it read has been overwritten.
        let (mut empty, bytes) = (self.header, self.bytes());
        empty.head = empty.tail;
        self.publish(empty)?;
        if let Backing::File(file) = &mut self.backing { file.erase(&empty, bytes) } else { Ok(()) }
    }

    /// Forgets all before `head`, and then adds `bytes`, for which that must leave room.
    pub fn advance(&mut self, head: u64, bytes: &[u8], is_unfinished: bool) -> io::Result<()> {
        self.check()?;
        let mut header @ Header { capacity, tail, .. } = self.header;
        assert!(head <= tail && tail - head + bytes.len() as u64 <= capacity);
        header.head = head;
        self.publish(header)?;
        let start = (tail % capacity) as usize;
        let (before, after) = bytes.split_at(bytes.len().min(capacity as usize - start));
        self.write_at(HEADER_BYTES + start, before)?;
        self.write_at(HEADER_BYTES, after)?;
        (header.tail, header.is_unfinished) = (tail + bytes.len() as u64, is_unfinished);
        self.publish(header)
    }

    /// The contents as a trace.
    pub fn read(&mut self) -> io::Result<Vec<u8>> {
        self.check()?;
        match &mut self.backing {
            Backing::Memory(memory) => ring::read(Cursor::new(memory.bytes())),
            Backing::File(file) => file.read(),
        }
    }
}
