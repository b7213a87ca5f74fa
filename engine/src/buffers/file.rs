//! A trace that streams to a file.
//!
//! Each flush first checks that the file is as the last one left it. If another program has changed
//! it, the trace goes on in a new file beside it.

use std::ffi::c_int;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use stackbeat_format::Note;
use stackbeat_format::write::{Encoder, Entry, file_header};
use stackbeat_sampler::{Nanos, now_ns};

use super::location::TraceLocation;
use super::preamble::Preamble;
use super::replacing::{InUseMark, begins_as_trace, check_replaceable, private};
use super::{Sink, disk};
use crate::Error;
use crate::os::kept_file::KeptFile;

const RELOCK_INTERVAL_NS: Nanos = Nanos::from_millis(500);

/// What was at the path. A buffer that is never flushed leaves that as it was.
#[derive(Clone, Copy, PartialEq)]
enum EarlierFile {
    Nothing,
    EmptyFile,
    Trace,
}

/// An earlier trace stays until the first flush, so a start that fails costs none.
pub struct FileBuffer {
    /// As it was asked for.
    pub(super) path: PathBuf,
    location: TraceLocation,
    file: LockedFile,
    encoder: Encoder,
    preamble: Preamble,
    /// `None` from the first flush on.
    before: Option<EarlierFile>,
    /// How many samples are in the file and in the encoder.
    samples: u64,
    /// Why the trace is not where it was asked for, or not all of it.
    displacement: Option<io::Error>,
    failure: Option<io::Error>,
}

struct LockedFile {
    kept: KeptFile,
    /// `None` for a pipe or a device.
    in_use: Option<InUseMark>,
    /// The size that the file has if nobody else has written to it.
    bytes: u64,
    /// The descriptor through which the file was last locked, and when to do so again.
    locked: c_int,
    relock_ns: Nanos,
}

impl LockedFile {
    fn keep(file: File, path: &Path) -> io::Result<Self> {
        let status = file.metadata()?;
        let access = if status.is_file() { libc::O_RDWR } else { libc::O_WRONLY };
        let mut kept = KeptFile::adopt_quickly(file, path, access | libc::O_APPEND)?;
        // This kind of lock is not inherited, so a daemon can take over the name.
        disk::lock_for_process(&*kept.file()?)?;
        let in_use = status.is_file().then(|| InUseMark::new(kept.identity()));
        Ok(Self { kept, in_use, bytes: status.len(), locked: -1, relock_ns: Nanos::ZERO })
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = self.kept.file()?;
        // The lock goes whenever the process closes any descriptor of the file.
        if std::mem::replace(&mut self.locked, file.as_raw_fd()) != file.as_raw_fd()
            || now_ns() >= self.relock_ns
        {
            let _ = disk::lock_for_process(&file);
            self.relock_ns = now_ns() + RELOCK_INTERVAL_NS;
        }
        disk::write_all(&*file, bytes).inspect(|()| self.bytes += bytes.len() as u64)
    }

    /// Whether no other program has cut it or written to it.
    fn is_intact(&mut self, location: &mut TraceLocation) -> io::Result<bool> {
        if self.in_use.is_none() {
            return Ok(true);
        }
        let file = self.kept.file()?;
        let status = file.metadata()?;
        location.warn_if_removed(&status);
        Ok(status.len() == self.bytes && begins_as_trace(&file)?)
    }
}

impl FileBuffer {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::open_or_create(path, false)
    }

    pub(super) fn open_or_create(path: &Path, must_be_new: bool) -> Result<Self, Error> {
        let refuse = |source| Error::Output { path: path.into(), source };
        check_replaceable(path).map_err(refuse)?;
        let existing = fs::metadata(path).ok();
        let is_regular = existing.as_ref().is_none_or(fs::Metadata::is_file);
        let opened =
            private().read(is_regular).append(true).create(true).create_new(must_be_new).open(path);
        let mut file = opened.and_then(|file| LockedFile::keep(file, path)).map_err(refuse)?;
        let before = match existing {
            _ if file.bytes > 0 => EarlierFile::Trace,
            Some(_) => EarlierFile::EmptyFile,
            None => EarlierFile::Nothing,
        };
        if is_regular && before != EarlierFile::Trace {
            // Without a header, a program that empties the file to write its own output would go unseen.
            // The first flush tries again, and tells of a failure.
            let _ = file.append(&file_header());
        }
        Ok(Self {
            path: path.into(),
            location: TraceLocation::of(path),
            file,
            encoder: Encoder::default(),
            preamble: Preamble::default(),
            before: Some(before),
            samples: 0,
            displacement: None,
            failure: None,
        })
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub(super) fn written_bytes(&self) -> u64 {
        self.file.bytes
    }

    /// Where the trace is, unless it has been moved or lost.
    pub(super) fn current_path(&self) -> Option<&Path> {
        self.location.path_of(self.file.kept.identity())
    }

    /// Returns a message the first time that it fails. The file then stays as it is.
    pub(super) fn flush(&mut self) -> Option<String> {
        if self.has_failed() || self.encoder.pending_bytes() == 0 {
            return None;
        }
        let cause = self.leave_if_disturbed().and_then(|()| self.write_pending()).err()?;
        let message =
            format!("the trace {:?} ends here, as it cannot be written: {cause}", self.path);
        self.failure = Some(cause);
        Some(message)
    }

    /// A file that another program has cut or written to is that program's now, so the trace goes
    /// on in a new one.
    fn leave_if_disturbed(&mut self) -> io::Result<()> {
        const DISTURBED: &str = "another program cut it or wrote to it";
        if self.file.is_intact(&mut self.location)? {
            return Ok(());
        }
        let file = self.location.move_aside().map_err(|cause| {
            io::Error::other(format!("{DISTURBED}, and no file can be made beside it: {cause}"))
        })?;
        let aside = self.location.path().unwrap_or(&self.path);
        self.file = LockedFile::keep(file, aside)?;
        let has_begun = self.before.take().is_none();
        let rest = if has_begun { "the rest of the trace" } else { "the trace" };
        let message = format!("{DISTURBED}, so {rest} is in {aside:?}");
        disk::complain(&format!("{:?}: {message}", self.path));
        self.displacement = Some(io::Error::other(message));
        if has_begun {
            self.begin_again();
        }
        Ok(())
    }

    /// What is pending refers to definitions in the file that was left, and so goes with it.
    fn begin_again(&mut self) {
        self.encoder = Encoder::default();
        self.preamble.repeat(&mut self.encoder);
        let count = std::mem::take(&mut self.samples);
        let text = format!("{count} earlier samples were in a file that another program changed");
        self.encoder.write(&Entry::Note(&Note::new(now_ns().0, text)));
    }

    fn write_pending(&mut self) -> io::Result<()> {
        if self.before.take() == Some(EarlierFile::Trace) {
            self.file.kept.file()?.set_len(0)?;
            self.file.bytes = 0;
        }
        let mut bytes = self.encoder.take_chunks();
        if self.file.bytes == 0 {
            bytes.splice(..0, file_header());
        }
        self.file.append(&bytes)
    }

    /// Ends the trace. A rotation then asks where it is.
    pub(super) fn close(&mut self, time_ns: Nanos) -> Result<(), Error> {
        if !self.has_failed() {
            self.failure = self.leave_if_disturbed().err();
        }
        self.write(&Entry::End { time_ns: time_ns.0 });
        self.flush();
        let unsaved = self.put_back().err();
        let cause = self.failure.take().or(unsaved).or(self.displacement.take());
        cause.map_or(Ok(()), |source| Err(Error::Output { path: self.path.clone(), source }))
    }

    fn put_back(&mut self) -> io::Result<()> {
        if let Some((copy, displacement)) = self.location.put_back(&*self.file.kept.file()?)? {
            self.file = LockedFile::keep(copy, self.location.path().unwrap_or(&self.path))?;
            self.displacement = displacement.or(self.displacement.take());
        }
        Ok(())
    }
}

impl Sink for FileBuffer {
    fn write(&mut self, entry: &Entry) {
        if !self.has_failed() {
            self.preamble.observe(entry, Some(&mut self.encoder));
            self.samples += u64::from(matches!(entry, Entry::Sample { .. }));
            self.encoder.write(entry);
        }
    }
}

impl Drop for FileBuffer {
    fn drop(&mut self) {
        let Some(before @ (EarlierFile::Nothing | EarlierFile::EmptyFile)) = self.before else {
            return;
        };
        if self.file.is_intact(&mut self.location).unwrap_or(false) {
            let _ = match self.current_path().filter(|_| before == EarlierFile::Nothing) {
                Some(path) => fs::remove_file(path),
                None => self.file.kept.file().and_then(|file| file.set_len(0)),
            };
        }
    }
}
