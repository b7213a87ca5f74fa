//! The flight recorder: a trace of fixed size that forgets its oldest part.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{fmt, io};

use stackbeat_format::Session;
use stackbeat_format::write::{Encoder, Entry, file_header};
use stackbeat_launch::fork;
use stackbeat_sampler::{Nanos, ProcessIdentity, now_ns};

use super::replacing::{private, replace_trace};
use super::ring_file::Opening;
use super::ring_memory::RingMemory;
use super::segments::Segments;
use super::{Sink, crash, disk};
use crate::Error;
use crate::error::{cannot, check_limit, check_time};
use crate::os::lock;

/// A new frame takes up to 32 bytes, and one stack may have a quarter of the ring.
const BYTES_PER_FRAME: usize = 128;

/// Keeps the newest part of a trace, within a fixed number of bytes. Clones share one ring.
#[derive(Clone)]
pub struct Ring {
    contents: Arc<Mutex<RingState>>,
    origin: ProcessIdentity,
}

struct RingState {
    memory: RingMemory,
    path: Option<PathBuf>,
    /// `None` unless the ring is attached.
    writer: Option<Segments>,
    was_interrupted: bool,
    /// Nothing is written after a failure.
    failure: Option<io::Error>,
}

impl fmt::Debug for Ring {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Ring").finish_non_exhaustive()
    }
}

pub(super) fn check_size(bytes: u64) -> Result<(), Error> {
    crate::os::headroom::check(0)?;
    check_limit("the bytes in a ring", bytes, 64 << 10, stackbeat_format::ring::MAX_BYTES)
}

pub(super) fn check_kept_time(time: Duration) -> Result<Nanos, Error> {
    check_time("the ms that a ring keeps", time, 100)
}

impl Ring {
    /// A ring of `bytes`, from 64 KiB to 4 GiB. Memory is taken as it fills. To be attached, it
    /// needs 128 bytes for each frame of the profiler's greatest depth.
    pub fn new(bytes: usize) -> Result<Self, Error> {
        check_size(bytes as u64)?;
        let memory = RingMemory::in_memory(bytes).map_err(cannot("allocate a ring"))?;
        Ok(Self::around(memory, None))
    }

    /// A ring in a file of that size, which outlives a crash or a kill. It holds the last run's
    /// trace until it is attached, which erases that, so [`save`](Self::save) that first if it
    /// [`was_interrupted`](Self::was_interrupted). A file of another kind, one whose header is
    /// damaged, and one that a live process holds are refused and left as they are.
    pub fn in_file(path: impl AsRef<Path>, bytes: usize) -> Result<Self, Error> {
        Self::open_file(path.as_ref(), bytes, Opening::default())
    }

    pub(super) fn open_file(path: &Path, bytes: usize, opening: Opening) -> Result<Self, Error> {
        check_size(bytes as u64)?;
        let memory = RingMemory::in_file(path, bytes, opening)
            .map_err(|source| Error::RingFile { path: path.into(), source })?;
        Ok(Self::around(memory, Some(path.into())))
    }

    fn around(memory: RingMemory, path: Option<PathBuf>) -> Self {
        let header = memory.header();
        let was_interrupted = header.is_unfinished && header.head != header.tail;
        let contents = RingState { memory, path, writer: None, was_interrupted, failure: None };
        fork::watch();
        let origin = ProcessIdentity::current();
        Self { contents: Arc::new(Mutex::new(contents)), origin }
    }

    /// In a forked child the memory is absent, and the lock may be held by no living thread.
    fn contents(&self) -> Result<MutexGuard<'_, RingState>, Error> {
        let is_ours = self.origin == ProcessIdentity::current();
        is_ours.then(|| lock(&self.contents)).ok_or(Error::RingInUse)
    }

    /// Also forgets what is older than `time`, which must be at least 100 ms. It may keep an eighth
    /// more than that, and keeps less if it is full.
    pub fn keep_last(&self, time: Duration) -> Result<(), Error> {
        self.contents()?.memory.keep_ns = check_kept_time(time)?;
        Ok(())
    }

    /// Whether the file held the trace of a run that crashed or never stopped profiling, when it
    /// was opened.
    pub fn was_interrupted(&self) -> bool {
        self.contents().is_ok_and(|contents| contents.was_interrupted)
    }

    /// The contents as a trace, while profiling or after it. It lacks what the logger has not
    /// drained yet; `Profiler::dump` does not.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let contents = &mut *self.contents()?;
        let used = contents.memory.header().tail - contents.memory.header().head;
        // The copy grows by doubling.
        crate::os::headroom::check((used as usize).saturating_mul(3))?;
        contents.update(Segments::flush);
        let (header, mut end) = (contents.memory.header(), Encoder::default());
        let is_empty = header.head == header.tail;
        let mut bytes = match is_empty {
            true => file_header(),
            false => contents.memory.read().map_err(|source| contents.error(source))?,
        };
        if is_empty {
            end.write(&Entry::Session(&Session::default()));
        }
        if is_empty || contents.writer.as_ref().is_some_and(Segments::has_begun) {
            end.write(&Entry::End { time_ns: now_ns().0 });
        }
        bytes.extend(end.take_chunks());
        Ok(bytes)
    }

    /// Writes [`to_bytes`](Self::to_bytes) to a file. An earlier trace is replaced only by a whole
    /// one, and a file of another kind is refused.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let (path, bytes) = (path.as_ref(), self.to_bytes()?);
        replace_trace(path, &bytes).map_err(|source| Error::Output { path: path.into(), source })
    }
}

impl RingState {
    fn error(&self, source: io::Error) -> Error {
        Error::RingFile { path: self.path.clone().unwrap_or_default(), source }
    }

    /// Runs a step of the writer, if there is one that has not failed.
    fn update(&mut self, step: impl FnOnce(&mut Segments, &mut RingMemory) -> io::Result<()>) {
        if let (Some(writer), None) = (&mut self.writer, &self.failure) {
            self.failure = step(writer, &mut self.memory).err();
        }
    }
}

/// A ring's attachment to a profiler.
pub struct RingBuffer {
    pub(super) ring: Ring,
    /// Where closing saves the ring.
    pub(super) saved_at: Option<PathBuf>,
    pub(super) saves_to_new_file: bool,
    pub(super) is_in_file: bool,
    pub(super) has_failed: bool,
    /// A value that is dropped when the ring is detached.
    pub companion: Option<Box<dyn Send>>,
}

impl RingBuffer {
    /// The ring keeps what it holds until the new trace is first flushed.
    pub fn attach(ring: &Ring, depth: usize) -> Result<Self, Error> {
        let (mut contents, needed) = (ring.contents()?, depth * BYTES_PER_FRAME);
        if contents.writer.is_some() {
            return Err(Error::RingInUse);
        }
        if contents.memory.bytes() < needed {
            return Err(Error::RingTooSmall { depth, needed });
        }
        (contents.writer, contents.failure) = (Some(Segments::default()), None);
        let is_in_file = contents.path.is_some();
        Ok(Self {
            ring: ring.clone(),
            saved_at: None,
            saves_to_new_file: false,
            is_in_file,
            has_failed: false,
            companion: None,
        })
    }

    /// Returns a message the first time that it fails.
    pub(super) fn flush(&mut self) -> Option<String> {
        let contents = &mut *lock(&self.ring.contents);
        // A ring in memory commits only when it must, since larger chunks save room.
        if self.is_in_file || !contents.writer.as_ref()?.has_begun() {
            contents.update(Segments::flush);
        }
        let cause = contents.failure.as_ref().filter(|_| !self.has_failed)?;
        self.has_failed = true;
        Some(contents.error(io::Error::other(cause.to_string())).to_string())
    }

    pub(super) fn close(self, time_ns: Nanos) -> Result<(), Error> {
        let finished = self.finish(time_ns);
        finished.and(self.saved_at.as_ref().map_or(Ok(()), |path| self.save(path)))
    }

    fn save(&self, path: &Path) -> Result<(), Error> {
        if !self.saves_to_new_file {
            return self.ring.save(path);
        }
        let bytes = self.ring.to_bytes()?;
        let saved =
            private().create_new(true).open(path).and_then(|it| disk::write_all(&it, &bytes));
        saved.map_err(|source| Error::Output { path: path.into(), source })
    }

    fn finish(&self, time_ns: Nanos) -> Result<(), Error> {
        let contents = &mut *lock(&self.ring.contents);
        let put_back = contents.memory.put_back();
        let path = contents.memory.path().map(Path::to_owned);
        contents.update(|writer, memory| {
            crash::finish_ring(path.as_deref(), |is_crash| {
                writer.finish(memory, time_ns, is_crash).map(|()| memory.header().tail)
            })
        });
        contents.writer = None;
        let closed = contents.failure.take().map_or(put_back, Err);
        closed.map_err(|source| contents.error(source))
    }
}

impl Drop for RingBuffer {
    fn drop(&mut self) {
        lock(&self.ring.contents).writer = None;
    }
}

impl Sink for RingBuffer {
    fn write(&mut self, entry: &Entry) {
        lock(&self.ring.contents).update(|writer, memory| writer.write(memory, entry));
    }
}
