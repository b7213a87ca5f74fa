//! The one buffer of a front that is given a path and options, and has no code to attach buffers.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::ring_file::Opening;
use super::{Buffer, FileBuffer, Ring, RingBuffer, RotatingFiles, Rotation, disk, ring};
use crate::Error;
use crate::callbacks::Callbacks;

/// A file, a ring or a rotation. The fields are named as the options are.
#[derive(Clone, Debug, Default)]
pub struct Destination {
    /// The trace, the ring's file or the rotation's folder.
    pub file: PathBuf,
    /// In bytes.
    pub ring: Option<u64>,
    pub keep: Option<Duration>,
    /// The ring is written to the file only when it is closed, and as an ordinary trace.
    pub in_memory: bool,
    pub rotate: Option<Duration>,
    pub max_size: Option<u64>,
    pub max_age: Option<Duration>,
    /// A service is restarted with the same options after a crash, which would erase its ring.
    pub saves_interrupted_ring: bool,
    /// The rotation is an ancestor's, which this process adds its files to.
    pub joins_rotation: bool,
    /// We have made up the name, so a file or a link that has it is somebody's trap.
    pub must_be_new: bool,
    /// A ring takes room on the disk only as it fills, as each of many processes has one.
    pub is_sparse: bool,
}

impl Destination {
    /// The checks that each look at one option.
    pub(crate) fn check_limits(&self) -> Result<(), Error> {
        self.ring.map(ring::check_size).transpose()?;
        self.keep.map(ring::check_kept_time).transpose()?;
        self.rotation().check_limits().map(drop)
    }

    /// Names the first options that are at odds.
    pub(crate) fn conflict(&self) -> Option<&'static str> {
        let (is_ring, rotates) = (self.ring.is_some(), self.rotate.is_some());
        let conflicts = [
            (is_ring && rotates, "ring and rotate exclude each other"),
            (self.keep.is_some() && !is_ring, "keep needs ring"),
            (self.in_memory && !is_ring, "in_memory needs ring"),
            (self.max_size.is_some() && !rotates, "max_size needs rotate"),
            (self.max_age.is_some() && !rotates, "max_age needs rotate"),
        ];
        conflicts.into_iter().find_map(|(is_there, conflict)| is_there.then_some(conflict))
    }

    /// `depth` is the most frames in a stack.
    pub fn open(&self, depth: usize, callbacks: &Callbacks) -> Result<Buffer, Error> {
        match (self.ring, self.rotate) {
            (Some(bytes), _) => self.open_ring(bytes, depth).map(Buffer::Ring),
            (None, Some(_)) => {
                RotatingFiles::open(&self.rotation(), callbacks.clone(), &[]).map(Buffer::Rotating)
            }
            (None, None) => {
                FileBuffer::open_or_create(&self.file, self.must_be_new).map(Buffer::File)
            }
        }
    }

    fn rotation(&self) -> Rotation {
        let mut rotation = Rotation::new(&self.file);
        rotation.is_joined = self.joins_rotation;
        rotation = self.rotate.into_iter().fold(rotation, Rotation::period);
        rotation = self.max_size.into_iter().fold(rotation, Rotation::max_bytes);
        self.max_age.into_iter().fold(rotation, Rotation::max_age)
    }

    fn open_ring(&self, bytes: u64, depth: usize) -> Result<RingBuffer, Error> {
        let bytes = bytes.try_into().unwrap_or(usize::MAX);
        let saved_at =
            self.in_memory.then(|| writable_later(&self.file, self.must_be_new)).transpose()?;
        let opening = Opening { must_be_new: self.must_be_new, is_sparse: self.is_sparse };
        let ring = match self.in_memory {
            true => Ring::new(bytes),
            false => Ring::open_file(&self.file, bytes, opening),
        }?;
        self.keep.map(|time| ring.keep_last(time)).transpose()?;
        if self.saves_interrupted_ring
            && ring.was_interrupted()
            && let Err(cause) = ring.save(previous_trace(&self.file))
        {
            disk::complain(&format!("the ring of the interrupted run before is erased: {cause}"));
        }
        let mut buffer = RingBuffer::attach(&ring, depth)?;
        (buffer.saved_at, buffer.saves_to_new_file) = (saved_at, self.must_be_new);
        Ok(buffer)
    }
}

/// Refuses now a path that would fail at the end. The result is absolute, as the host may change
/// directory.
fn writable_later(path: &Path, must_be_new: bool) -> Result<PathBuf, Error> {
    // Opening and closing a pipe would end its reader's input. A file is left as it was.
    if !path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir()) {
        FileBuffer::open_or_create(path, must_be_new)?;
    }
    std::path::absolute(path).map_err(|source| Error::Output { path: path.into(), source })
}

fn previous_trace(ring: &Path) -> PathBuf {
    let mut name = ring.as_os_str().to_owned();
    name.push(".previous.sbt");
    name.into()
}
