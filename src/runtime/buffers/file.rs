//! A trace that streams to a file.

use std::ffi::c_int;
use std::io;
use std::path::{Path, PathBuf};

use stackbeat_format::write::{Encoder, Entry, file_header};

use super::disk::{self, is_refused_lock, write_unharmed};
use crate::runtime::Error;
use crate::runtime::collector::Sink;
use crate::runtime::kept_file::KeptFile;
use crate::sys::clock::now_ns;

const RELOCK_INTERVAL_NS: u64 = 500_000_000;

/// The file is left as it was until the first flush, so a start that fails costs no earlier trace.
pub struct FileBuffer {
    path: PathBuf,
    file: KeptFile,
    encoder: Encoder,
    /// Where to remove the file from, while it is new and still empty.
    unused: Option<PathBuf>,
    written_bytes: u64,
    /// The descriptor through which the file was last locked, and when to do so again.
    locked: c_int,
    relock_ns: u64,
    failure: Option<io::Error>,
}

impl FileBuffer {
    /// `others` are the files that this process is writing traces to.
    pub fn open<'a>(
        path: &Path,
        mut others: impl Iterator<Item = &'a Self>,
    ) -> Result<Self, Error> {
        use std::os::unix::fs::MetadataExt;
        let refuse = |source| Error::Output { path: path.into(), source };
        let busy = || refuse(disk::busy());
        // Opening and closing the file a second time would release our lock on it.
        let existing = std::fs::metadata(path).ok().filter(std::fs::Metadata::is_file);
        if existing.is_some_and(|file| {
            others.any(|other| other.file.identity() == (file.dev(), file.ino()))
        }) {
            return Err(busy());
        }
        let is_new = std::fs::symlink_metadata(path).is_err();
        let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_APPEND;
        let mut file = KeptFile::open_quickly(path, flags).map_err(refuse)?;
        // This kind of lock is not inherited, so a daemon can take over the name.
        if is_refused_lock(file.descriptor().map_err(refuse)?, libc::F_SETLK) {
            return Err(busy());
        }
        let unused = is_new.then(|| std::path::absolute(path).ok()).flatten();
        let encoder = Encoder::default();
        Ok(Self {
            path: path.into(),
            file,
            encoder,
            unused,
            written_bytes: 0,
            locked: -1,
            relock_ns: 0,
            failure: None,
        })
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub fn written_bytes(&self) -> u64 {
        self.written_bytes
    }

    /// Returns a message the first time that it fails. The file then stays as it is.
    pub fn flush(&mut self) -> Option<String> {
        if self.has_failed() || self.encoder.pending_bytes() == 0 {
            return None;
        }
        let cause = self.write_pending().err()?;
        let message =
            format!("the trace {:?} ends here, as it cannot be written: {cause}", self.path);
        self.failure = Some(cause);
        Some(message)
    }

    fn write_pending(&mut self) -> io::Result<()> {
        let descriptor = self.file.descriptor()?;
        // The lock goes whenever the process closes any descriptor of the file.
        if std::mem::replace(&mut self.locked, descriptor) != descriptor
            || now_ns() >= self.relock_ns
        {
            is_refused_lock(descriptor, libc::F_SETLK);
            self.relock_ns = now_ns() + RELOCK_INTERVAL_NS;
        }
        let mut bytes = self.encoder.take_chunks();
        if self.written_bytes == 0 {
            // SAFETY: it takes no pointer. It fails only for a pipe or device, which has no past.
            unsafe { libc::ftruncate(descriptor, 0) };
            bytes.splice(..0, file_header());
            self.unused = None;
        }
        self.written_bytes += bytes.len() as u64;
        write_unharmed(descriptor, &bytes)
    }

    pub fn close(mut self, time_ns: u64) -> Result<(), Error> {
        self.write(&Entry::End { time_ns });
        self.flush();
        self.failure
            .take()
            .map_or(Ok(()), |source| Err(Error::Output { path: self.path.clone(), source }))
    }
}

impl Sink for FileBuffer {
    fn write(&mut self, entry: &Entry) {
        if !self.has_failed() {
            self.encoder.write(entry);
        }
    }
}

impl Drop for FileBuffer {
    fn drop(&mut self) {
        if let Some(path) = &self.unused {
            let _ = std::fs::remove_file(path);
        }
    }
}
