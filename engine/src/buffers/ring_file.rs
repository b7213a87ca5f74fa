//! The file of a ring. It is written by system calls and not through a mapping, where a cut or a
//! full disk would kill the host with SIGBUS.

use std::fs::{self, File};
use std::io::{self, Cursor};
use std::os::unix::fs::FileExt;
use std::path::Path;

use stackbeat_format::ring::{self, HEADER_BYTES, Header, WORDS_OFFSET};

use super::disk::{self, reserve};
use super::location::TraceLocation;
use super::replacing::{check_unused, private};
use crate::os::kept_file::{FileId, KeptFile};
use crate::os::mapping::OwnedMapping;

/// The fields are those of a [`Destination`](super::Destination).
#[derive(Clone, Copy, Default)]
pub(crate) struct Opening {
    pub must_be_new: bool,
    pub is_sparse: bool,
}

pub(crate) struct RingFile {
    kept: KeptFile,
    /// Keeps the locked opening alive, with no descriptor that a child would inherit or the host
    /// could close.
    _lock: OwnedMapping,
    location: TraceLocation,
    /// The size that the file has if nobody else has written to it.
    size: u64,
    /// Whether the file has the wanted size, and has never held a trace.
    is_blank: bool,
}

/// Locks the file, and opens it again for writing: a forked child shares an opening's lock.
fn lock_and_keep(file: File, path: &Path) -> io::Result<(OwnedMapping, KeptFile)> {
    disk::lock_for_opening(&file)?;
    let kept = KeptFile::open_quickly(path, libc::O_RDWR)?;
    if kept.identity() != FileId::of(&file.metadata()?) {
        return Err(io::Error::other("another file took its name while it was being opened"));
    }
    Ok((OwnedMapping::inaccessible(&file)?.unshared(), kept))
}

/// `ulimit -f` also stops writes inside a file that is large enough already.
fn check_size_limit(bytes: usize) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: it writes just that structure. rustix's call assumes that no sandbox refuses it.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    let fits = bytes as libc::rlim_t <= limit.rlim_cur;
    if fits { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EFBIG)) }
}

impl RingFile {
    /// Returns its header too. An earlier trace, and the size that goes with it, stay until
    /// [`erase`](Self::erase).
    pub(crate) fn open(path: &Path, bytes: usize, opening: Opening) -> io::Result<(Self, Header)> {
        if fs::metadata(path).is_ok_and(|file| !file.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        check_unused(path)?;
        check_size_limit(bytes)?;
        let opened =
            private().read(true).create(true).create_new(opening.must_be_new).open(path)?;
        let (_lock, mut kept) = lock_and_keep(opened, path)?;
        let file = kept.file()?;
        let found_size = file.metadata()?.len();
        if found_size == 0 {
            disk::write_all_at(&file, &Header::empty((bytes - HEADER_BYTES) as u64), 0)?;
        }
        let header = Header::read(&*file)?;
        // If there is no room, that is learnt while the old contents are still there.
        let reserved =
            if opening.is_sparse && found_size == 0 { Ok(()) } else { reserve(&file, bytes) };
        let is_blank = found_size == 0 && reserved.is_ok();
        let size = if is_blank { bytes as u64 } else { found_size };
        if file.metadata()?.len() != size {
            file.set_len(size)?;
        }
        reserved?;
        Ok((Self { kept, _lock, location: TraceLocation::of(path), size, is_blank }, header))
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        self.location.path()
    }

    /// Fails if another program has cut the file or written to it, since it is then no longer ours.
    pub(crate) fn check(&mut self, ours: &Header) -> io::Result<()> {
        let file = self.kept.file()?;
        let status = file.metadata()?;
        self.location.warn_if_removed(&status);
        if status.len() < self.size {
            return Err(io::Error::other("its file was cut short"));
        }
        let mut first = [0; HEADER_BYTES];
        file.read_at(&mut first, 0)?;
        let is_ours = |found: Header| (found.head, found.tail) == (ours.head, ours.tail);
        if status.len() > self.size || !Header::read(Cursor::new(first)).is_ok_and(is_ours) {
            return Err(io::Error::other("another program wrote to its file"));
        }
        Ok(())
    }

    pub(crate) fn write_at(&mut self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        disk::write_all_at(&*self.kept.file()?, bytes, offset as u64)
    }

    /// Leaves that header, and zeros up to that size.
    pub(crate) fn erase(&mut self, header: &Header, bytes: usize) -> io::Result<()> {
        if std::mem::take(&mut self.is_blank) {
            return Ok(());
        }
        let file = self.kept.file()?;
        let first = [&Header::empty(header.capacity)[..WORDS_OFFSET], &header.words()].concat();
        disk::write_all_at(&file, &first, 0)?;
        file.set_len(HEADER_BYTES as u64)?;
        let reserved = reserve(&file, bytes);
        self.size = file.metadata()?.len();
        reserved
    }

    pub(crate) fn read(&mut self) -> io::Result<Vec<u8>> {
        ring::read(&*self.kept.file()?)
    }

    /// Goes on in a copy if the file has been removed. It is an error if that takes another name.
    pub(crate) fn put_back(&mut self) -> io::Result<()> {
        let Some((copy, displacement)) = self.location.put_back(&*self.kept.file()?)? else {
            return Ok(());
        };
        let path = self.location.path().ok_or(io::ErrorKind::NotFound)?;
        (self._lock, self.kept) = lock_and_keep(copy, path)?;
        displacement.map_or(Ok(()), Err)
    }
}
