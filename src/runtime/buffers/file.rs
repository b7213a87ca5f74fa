//! A trace that streams to a file.

use std::ffi::c_int;
use std::io;
use std::path::{Path, PathBuf};

use stackbeat_format::write::{Encoder, Entry, file_header};

use crate::runtime::Error;
use crate::runtime::collector::Sink;
use crate::runtime::kept_file::KeptFile;
use crate::signal_set::SignalSet;
use crate::sys::{self, Errno};

/// The file is left as it was until the first flush, so a start that fails costs no earlier trace.
pub struct FileBuffer {
    path: PathBuf,
    file: KeptFile,
    encoder: Encoder,
    /// Where to remove the file from, while it is new and still empty.
    unused: Option<PathBuf>,
    has_begun: bool,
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
        let busy = || refuse(io::Error::other("another recording is writing to it"));
        // Opening and closing the file a second time would release our lock on it.
        let existing = std::fs::metadata(path).ok().filter(std::fs::Metadata::is_file);
        if existing.is_some_and(|file| {
            others.any(|other| other.file.identity() == (file.dev(), file.ino()))
        }) {
            return Err(busy());
        }
        let is_new = std::fs::symlink_metadata(path).is_err();
        let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_APPEND;
        let mut file = KeptFile::open(path, flags).map_err(refuse)?;
        if is_locked_by_another(file.descriptor().map_err(refuse)?) {
            return Err(busy());
        }
        let unused = is_new.then(|| std::path::absolute(path).ok()).flatten();
        let encoder = Encoder::default();
        Ok(Self { path: path.into(), file, encoder, unused, has_begun: false, failure: None })
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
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
        let mut bytes = self.encoder.take_chunks();
        if !self.has_begun {
            // SAFETY: it takes no pointer. It fails only for a pipe or device, which has no past.
            unsafe { libc::ftruncate(descriptor, 0) };
            bytes.splice(..0, file_header());
            (self.has_begun, self.unused) = (true, None);
        }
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

/// Locks a regular file. This kind of lock is not inherited, so a daemon can take over the name.
fn is_locked_by_another(descriptor: c_int) -> bool {
    let is_regular =
        sys::status(descriptor, c"").is_ok_and(|file| file.st_mode & libc::S_IFMT == libc::S_IFREG);
    let whole =
        libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    let arguments = [descriptor as usize, libc::F_SETLK as usize, &raw const whole as usize];
    // SAFETY: the kernel only reads the structure.
    is_regular
        && matches!(
            unsafe { sys::call(libc::SYS_fcntl, arguments) },
            Err(Errno(libc::EAGAIN | libc::EACCES))
        )
}

/// Writes all of `bytes`. A closed pipe or a limit on file size raises no signal in the host.
pub fn write_unharmed(descriptor: c_int, mut bytes: &[u8]) -> io::Result<()> {
    let raised = SignalSet::of(libc::SIGPIPE).with(libc::SIGXFSZ);
    let blocked_before = raised.apply(libc::SIG_BLOCK);
    let mut result = Ok(());
    while !bytes.is_empty() && result.is_ok() {
        // SAFETY: the kernel only reads the bytes.
        match unsafe {
            sys::call(libc::SYS_write, [descriptor as usize, bytes.as_ptr() as usize, bytes.len()])
        } {
            Ok(0) => result = Err(Errno(libc::ENOSPC)),
            Ok(written) => bytes = &bytes[written..],
            Err(Errno(libc::EINTR)) => {}
            Err(cause) => result = Err(cause),
        }
    }
    if let Err(Errno(cause @ (libc::EPIPE | libc::EFBIG))) = result {
        let ours = SignalSet::of(if cause == libc::EPIPE { libc::SIGPIPE } else { libc::SIGXFSZ });
        // SAFETY: both structures are only read. This takes the signal that the write raised.
        unsafe { libc::sigtimedwait(&ours.to_libc(), std::ptr::null_mut(), &sys::timespec(0)) };
    }
    blocked_before.apply(libc::SIG_SETMASK);
    Ok(result?)
}
