//! A trace in memory that forgets its oldest part.

use std::collections::VecDeque;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use stackbeat_format::write::{Encoder, Entry, file_header};
use stackbeat_format::{Note, Session};

use crate::clock::now_ns;
use crate::runtime::collector::Sink;
use crate::runtime::{Error, fork, lock};

const SMALLEST_BYTES: usize = 64 << 10;
/// The ring drops one segment at a time, and each repeats the definitions that it needs.
const SEGMENTS: usize = 4;

/// Keeps the newest part of a trace, within a fixed number of bytes. Clones share one ring.
#[derive(Clone)]
pub struct Ring {
    contents: Arc<Mutex<Contents>>,
    fork_generation: u32,
}

#[derive(Default)]
struct Contents {
    capacity: usize,
    is_attached: bool,
    /// What every reader needs, however much has been dropped.
    session: Session,
    notes: Vec<Note>,
    /// Oldest first.
    closed: VecDeque<Vec<u8>>,
    open: Vec<u8>,
    encoder: Encoder,
    /// When it was detached.
    end_ns: Option<u64>,
}

impl fmt::Debug for Ring {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Ring").finish_non_exhaustive()
    }
}

impl Ring {
    /// A ring of about `bytes`, which must be at least 64 KiB. Memory is taken as it fills.
    pub fn new(bytes: usize) -> Result<Self, Error> {
        if bytes < SMALLEST_BYTES {
            return Err(Error::RingSize(bytes));
        }
        let contents = Arc::new(Mutex::new(Contents { capacity: bytes, ..Contents::default() }));
        Ok(Self { contents, fork_generation: fork::generation() })
    }

    /// In a forked child the lock may be held by a thread that does not exist.
    fn contents(&self) -> Result<MutexGuard<'_, Contents>, Error> {
        let is_ours = self.fork_generation == fork::generation();
        is_ours.then(|| lock(&self.contents)).ok_or(Error::RingInUse)
    }

    /// The contents as a whole trace, while profiling or after it. To include the last 100 ms of a
    /// running profiler, [flush](crate::Profiler::flush) it first.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let contents = &mut *self.contents()?;
        contents.open.extend(contents.encoder.take_chunks());
        let mut frame = Encoder::default();
        frame.write(&Entry::Session(&contents.session));
        contents.notes.iter().for_each(|note| frame.write(&Entry::Note(note)));
        let mut bytes = [file_header(), frame.take_chunks()].concat();
        contents.closed.iter().chain([&contents.open]).for_each(|segment| bytes.extend(segment));
        frame.write(&Entry::End { time_ns: contents.end_ns.unwrap_or_else(now_ns) });
        bytes.extend(frame.take_chunks());
        Ok(bytes)
    }

    /// Writes [`to_bytes`](Self::to_bytes) to a file. An earlier file is replaced only by a whole one.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let (path, bytes) = (path.as_ref(), self.to_bytes()?);
        replace_file(path, &bytes).map_err(|source| Error::Output { path: path.into(), source })
    }
}

fn replace_file(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    use std::os::fd::AsRawFd;
    let write = |file: std::fs::File| super::file::write_unharmed(file.as_raw_fd(), bytes);
    if std::fs::metadata(path).is_ok_and(|file| !file.is_file()) {
        return write(std::fs::File::options().write(true).open(path)?);
    }
    // Through a symbolic link, not over it.
    let path = std::fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let draft = path.with_file_name(format!(".stackbeat-{}-{}", crate::sys::thread_id(), now_ns()));
    let written =
        write(std::fs::File::create_new(&draft)?).and_then(|()| std::fs::rename(&draft, path));
    written.inspect_err(|_| _ = std::fs::remove_file(&draft))
}

/// A ring's attachment to a profiler.
pub struct RingBuffer(Ring);

impl RingBuffer {
    /// The ring keeps what it holds until the new trace begins.
    pub fn attach(ring: &Ring) -> Result<Self, Error> {
        if std::mem::replace(&mut ring.contents()?.is_attached, true) {
            return Err(Error::RingInUse);
        }
        Ok(Self(ring.clone()))
    }
}

impl Drop for RingBuffer {
    fn drop(&mut self) {
        let mut contents = lock(&self.0.contents);
        contents.is_attached = false;
        contents.end_ns.get_or_insert_with(now_ns);
    }
}

impl Sink for RingBuffer {
    fn write(&mut self, entry: &Entry) {
        let contents = &mut *lock(&self.0.contents);
        match *entry {
            Entry::Session(session) => {
                let (capacity, session) = (contents.capacity, session.clone());
                *contents =
                    Contents { capacity, is_attached: true, session, ..Contents::default() };
            }
            Entry::Note(note) => contents.notes.push(note.clone()),
            _ => contents.encoder.write(entry),
        }
        if contents.open.len() + contents.encoder.pending_bytes() >= contents.capacity / SEGMENTS {
            contents.open.extend(contents.encoder.take_chunks());
            contents.encoder.forget();
            contents.closed.push_back(std::mem::take(&mut contents.open));
            if contents.closed.len() == SEGMENTS {
                contents.closed.pop_front();
            }
        }
    }
}
