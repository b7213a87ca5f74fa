//! Where the logger's entries go. Each buffer has its own encoder, so each reads on its own.

mod file;
mod ring;

use stackbeat_format::write::Entry;

use super::Error;
use super::collector::Sink;
pub use file::FileBuffer;
pub use ring::Ring;
pub use ring::RingBuffer;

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

#[expect(clippy::large_enum_variant, reason = "there are few, and they stay in place")]
pub enum Buffer {
    File(FileBuffer),
    Ring(RingBuffer),
}

impl Sink for Buffer {
    fn write(&mut self, entry: &Entry) {
        match self {
            Self::File(file) => file.write(entry),
            Self::Ring(ring) => ring.write(entry),
        }
    }
}

impl Buffer {
    pub fn close(self, time_ns: u64) -> Result<(), Error> {
        match self {
            Self::File(file) => file.close(time_ns),
            Self::Ring(_) => Ok(()),
        }
    }

    fn has_failed(&self) -> bool {
        matches!(self, Self::File(file) if file.has_failed())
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
        for (_, buffer) in &mut self.buffers {
            if let Buffer::File(file) = buffer
                && let Some(failure) = file.flush()
            {
                // No call of the host's is under way that could return this.
                file::write_unharmed(
                    libc::STDERR_FILENO,
                    format!("stackbeat: {failure}\n").as_bytes(),
                )
                .ok();
            }
        }
    }

    /// Whether there are buffers, and none of them takes entries any more.
    pub fn have_all_failed(&self) -> bool {
        !self.buffers.is_empty() && self.buffers.iter().all(|(_, buffer)| buffer.has_failed())
    }

    pub fn files(&self) -> impl Iterator<Item = &FileBuffer> {
        self.buffers.iter().filter_map(|(_, buffer)| match buffer {
            Buffer::File(file) => Some(file),
            Buffer::Ring(_) => None,
        })
    }

    /// Closes every buffer, and returns the first failure.
    pub fn close(&mut self, time_ns: u64) -> Result<(), Error> {
        let results: Vec<_> =
            self.buffers.drain(..).map(|(_, buffer)| buffer.close(time_ns)).collect();
        results.into_iter().collect()
    }
}
