//! Where the logger's entries go. Each buffer has its own encoder, so each reads on its own.

mod crash;
mod destination;
pub mod disk;
mod file;
mod location;
mod preamble;
pub mod replacing;
#[warn(missing_docs)]
mod ring;
mod ring_file;
mod ring_memory;
#[warn(missing_docs)]
mod rotation;
mod segments;
mod stream;
pub mod trace_folder;

use std::path::Path;

use stackbeat_format::write::{Encoder, Entry};
use stackbeat_sampler::Nanos;

use crate::Error;
pub use crash::set_crashing;
pub use destination::Destination;
pub use file::FileBuffer;
pub use ring::{Ring, RingBuffer};
pub use rotation::{RotatingFiles, Rotation};
pub use stream::{Connection, StreamBuffer};

/// Takes the entries of a trace.
pub trait Sink {
    fn write(&mut self, entry: &Entry);
}

impl Sink for Encoder {
    fn write(&mut self, entry: &Entry) {
        Encoder::write(self, entry);
    }
}

/// Names an attached buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId(u64);

impl BufferId {
    /// The id as the C API has it. Ids count up from 1, first the builder's files and then its rings.
    pub const fn number(self) -> u64 {
        self.0
    }

    /// The reverse of [`number`](Self::number).
    pub const fn from_number(number: u64) -> Self {
        Self(number)
    }
}

#[allow(clippy::large_enum_variant, reason = "there are few, and they stay in place")]
pub enum Buffer {
    File(FileBuffer),
    Ring(RingBuffer),
    Rotating(RotatingFiles),
    Stream(StreamBuffer),
}

impl Sink for Buffer {
    fn write(&mut self, entry: &Entry) {
        match self {
            Self::File(file) => file.write(entry),
            Self::Ring(ring) => ring.write(entry),
            Self::Rotating(files) => files.write(entry),
            Self::Stream(stream) => stream.write(entry),
        }
    }
}

impl Buffer {
    pub fn close(self, time_ns: Nanos) -> Result<(), Error> {
        match self {
            Self::File(mut file) => file.close(time_ns),
            Self::Ring(ring) => ring.close(time_ns),
            Self::Rotating(files) => files.close(time_ns),
            Self::Stream(stream) => {
                stream.close(time_ns);
                Ok(())
            }
        }
    }

    /// Returns a message the first time that it fails.
    pub fn flush(&mut self) -> Option<String> {
        match self {
            Self::File(file) => file.flush(),
            Self::Ring(ring) => ring.flush(),
            Self::Rotating(files) => files.flush(),
            Self::Stream(stream) => {
                stream.flush();
                None
            }
        }
    }

    /// Whether the buffer will take no more entries.
    pub fn has_failed(&self) -> bool {
        match self {
            Self::File(file) => file.has_failed(),
            Self::Ring(ring) => ring.has_failed,
            Self::Rotating(_) => false,
            Self::Stream(stream) => stream.has_failed,
        }
    }
}

/// Writes each entry to every attached buffer.
#[derive(Default)]
pub struct MultiBufferLogger {
    buffers: Vec<(BufferId, Buffer)>,
    last_id: u64,
}

impl Sink for MultiBufferLogger {
    fn write(&mut self, entry: &Entry) {
        self.buffers.iter_mut().for_each(|(_, buffer)| buffer.write(entry));
    }
}

impl MultiBufferLogger {
    pub fn attach(&mut self, buffer: Buffer) -> BufferId {
        self.last_id += 1;
        self.buffers.push((BufferId(self.last_id), buffer));
        BufferId(self.last_id)
    }

    pub fn detach(&mut self, id: BufferId) -> Result<Buffer, Error> {
        let position = self.buffers.iter().position(|(other, _)| *other == id);
        Ok(self.buffers.remove(position.ok_or(Error::NoSuchBuffer)?).1)
    }

    pub fn flush(&mut self) {
        let failures = self.buffers.iter_mut().filter_map(|(_, buffer)| buffer.flush());
        failures.for_each(|failure| disk::complain(&failure));
    }

    /// Whether any buffer would still be there after a kill.
    pub fn outlive_a_kill(&self) -> bool {
        let is_in_memory =
            |buffer: &Buffer| matches!(buffer, Buffer::Ring(ring) if !ring.is_in_file);
        self.buffers.iter().any(|(_, buffer)| !is_in_memory(buffer))
    }

    /// Whether there are buffers, and none of them takes entries any more.
    pub fn have_all_failed(&self) -> bool {
        !self.buffers.is_empty() && self.buffers.iter().all(|(_, buffer)| buffer.has_failed())
    }

    /// The ring that was attached first, leaving out a hang capture's own.
    pub fn first_ring(&self) -> Option<Ring> {
        self.buffers.iter().find_map(|(_, buffer)| match buffer {
            Buffer::Ring(it) if it.companion.is_none() => Some(it.ring.clone()),
            _ => None,
        })
    }

    pub fn rotated_folders(&self) -> impl Iterator<Item = &Path> {
        self.buffers.iter().filter_map(|(_, buffer)| match buffer {
            Buffer::Rotating(files) => Some(files.folder.path.as_path()),
            _ => None,
        })
    }

    /// Closes every buffer, and returns the first failure.
    pub fn close(&mut self, time_ns: Nanos) -> Result<(), Error> {
        let results = self.buffers.drain(..).map(|(_, buffer)| buffer.close(time_ns));
        results.reduce(Result::and).unwrap_or(Ok(()))
    }
}
