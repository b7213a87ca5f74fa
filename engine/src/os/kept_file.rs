//! A descriptor in a host that may close it, put its own file in its place, or change directory.
//!
//! Before each use, the descriptor is checked to be of the same file, which is opened again if not.

use std::ffi::{CString, c_int};
use std::fs::{File, Metadata};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use stackbeat_sampler::{Descriptor, Nanos, now_ns, sys};

use crate::os::io_error;
use crate::os::open_files::Listing;

/// Low numbers are the host's: it may count on getting them, and they are what it reuses first.
const PREFERRED_NUMBER: c_int = 900;
/// Within the kernel's first table of 64. Growing that blocks a process with threads for 10 ms.
const FIRST_NUMBER: c_int = 56;
/// A script may redirect to a round number, and bash keeps a descriptor that it finds there.
const RARE_NUMBER: c_int = 911;
const MOVE_AFTER_NS: Nanos = Nanos::from_millis(20);
const SWEEP_NS: Nanos = Nanos::from_millis(25);
const BETWEEN_WAITS_NS: Nanos = Nanos::from_secs(1);

static USES_RARE_NUMBERS: AtomicBool = AtomicBool::new(false);

pub struct KeptFile {
    absolute_path: CString,
    flags: c_int,
    number: c_int,
    identity: FileId,
    /// When to move to the preferred number; `None` once that has been tried.
    move_ns: Option<Nanos>,
    listing: Listing,
}

/// A file's device and inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileId(u64, u64);

impl FileId {
    pub(crate) fn of(file: &Metadata) -> Self {
        Self(file.dev(), file.ino())
    }
}

fn identity(descriptor: c_int) -> io::Result<FileId> {
    sys::status(descriptor, c"").map(|file| FileId(file.st_dev, file.st_ino)).map_err(io_error)
}

/// For a descriptor that has just been opened, or found to be still ours.
fn borrow_file(descriptor: c_int) -> ManuallyDrop<File> {
    // SAFETY: the descriptor is ours, and the `File` never closes it.
    ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) })
}

fn duplicate(descriptor: c_int, least: c_int) -> Option<Descriptor> {
    let high = rustix::io::fcntl_dupfd_cloexec(&*borrow_file(descriptor), least).ok()?;
    Some(Descriptor(high.into_raw_fd()))
}

fn open_from(least: c_int, path: &CString, flags: c_int) -> io::Result<Descriptor> {
    Ok(raise(Descriptor::open(libc::AT_FDCWD, path, flags).map_err(io_error)?, least))
}

fn raise(low: Descriptor, least: c_int) -> Descriptor {
    let rare = USES_RARE_NUMBERS.load(Relaxed).then_some(RARE_NUMBER);
    rare.into_iter().chain([least, 3]).find_map(|least| duplicate(low.0, least)).unwrap_or(low)
}

/// A host that has just taken one descriptor may be going through them all. Opening a file then
/// would hold the very number that it wants next, and its `dup2` would fail with EBUSY.
/// One wait serves all our files, of which there can be hundreds.
fn let_sweep_finish() {
    static END_NS: AtomicU64 = AtomicU64::new(0);
    let now = now_ns();
    let _ = END_NS.fetch_update(Relaxed, Relaxed, |end_ns| {
        (now >= Nanos(end_ns) + BETWEEN_WAITS_NS).then_some((now + SWEEP_NS).0)
    });
    while let left_ns @ Nanos(1..) = Nanos(END_NS.load(Relaxed)) - now_ns() {
        sys::sleep(left_ns);
    }
}

impl KeptFile {
    /// For a program that knows nothing of us, and may be a shell. With `makes_room`, the kernel's
    /// table grows now, which is quick while the process has one thread.
    pub fn use_rare_numbers(makes_room: bool) {
        USES_RARE_NUMBERS.store(true, Relaxed);
        let _ = makes_room.then(|| open_from(RARE_NUMBER, &c"/".into(), libc::O_PATH));
    }

    pub(crate) fn open(path: &Path, flags: c_int) -> io::Result<Self> {
        Self::open_from(PREFERRED_NUMBER, path, flags)
    }

    /// For a thread of the host's, which must not wait. A later use moves it to a high number.
    pub fn open_quickly(path: &Path, flags: c_int) -> io::Result<Self> {
        Self::open_from(FIRST_NUMBER, path, flags)
    }

    fn open_from(least: c_int, path: &Path, flags: c_int) -> io::Result<Self> {
        // The folders above the working one may be hidden or closed to us, so the name goes as given.
        let descriptor = open_from(least, &CString::new(path.as_os_str().as_bytes())?, flags)?;
        Self::around(descriptor, path, flags)
    }

    /// Keeps a file that has just been opened with that path and those flags.
    pub(crate) fn adopt(descriptor: Descriptor, path: &Path, flags: c_int) -> io::Result<Self> {
        Self::around(raise(descriptor, PREFERRED_NUMBER), path, flags)
    }

    /// Like [`adopt`](Self::adopt), for a thread that must not wait.
    pub(crate) fn adopt_quickly(file: File, path: &Path, flags: c_int) -> io::Result<Self> {
        Self::around(raise(Descriptor(file.into_raw_fd()), FIRST_NUMBER), path, flags)
    }

    fn around(descriptor: Descriptor, path: &Path, flags: c_int) -> io::Result<Self> {
        let absolute_path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let absolute_path = CString::new(absolute_path.as_os_str().as_bytes())?;
        let (number, identity) = (descriptor.0, identity(descriptor.0)?);
        std::mem::forget(descriptor);
        let flags = flags & !(libc::O_CREAT | libc::O_EXCL);
        let move_ns = (number < PREFERRED_NUMBER).then(|| now_ns() + MOVE_AFTER_NS);
        let listing = Listing::new(number, [identity.0, identity.1]);
        Ok(Self { absolute_path, flags, number, identity, move_ns, listing })
    }

    pub(crate) fn identity(&self) -> FileId {
        self.identity
    }

    fn is_still_ours(&self) -> bool {
        identity(self.number).is_ok_and(|now| now == self.identity)
    }

    /// The host can take our number at any moment, so the original and the copy are both checked.
    fn move_up(&mut self) {
        if self.is_still_ours()
            && let Some(high) = duplicate(self.number, PREFERRED_NUMBER)
            && identity(high.0).is_ok_and(|now| now == self.identity)
        {
            self.close();
            self.keep(high);
        }
    }

    fn keep(&mut self, descriptor: Descriptor) {
        self.number = ManuallyDrop::new(descriptor).0;
        self.listing.renumber(self.number);
    }

    fn close(&mut self) {
        if self.is_still_ours() {
            drop(Descriptor(self.number));
        }
    }

    /// A descriptor of the file, to be used at once.
    pub fn descriptor(&mut self) -> io::Result<c_int> {
        if self.move_ns.take_if(|move_ns| now_ns() >= *move_ns).is_some() {
            self.move_up();
        }
        if !self.is_still_ours() {
            let_sweep_finish();
            let reopened = open_from(PREFERRED_NUMBER, &self.absolute_path, self.flags)?;
            if identity(reopened.0)? != self.identity {
                return Err(io::Error::other(
                    "the program closed it, and another file has its name",
                ));
            }
            self.keep(reopened);
        }
        Ok(self.number)
    }

    /// Like [`descriptor`](Self::descriptor), as a `File`.
    pub fn file(&mut self) -> io::Result<ManuallyDrop<File>> {
        self.descriptor().map(borrow_file)
    }
}

impl Drop for KeptFile {
    fn drop(&mut self) {
        self.close();
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn a_taken_descriptor_is_opened_again_only_after_a_wait() {
        let mut file = KeptFile::open(Path::new("/dev/zero"), libc::O_RDONLY).unwrap();
        let hosts = File::open("/dev/null").unwrap();
        let mut taken = ManuallyDrop::into_inner(file.file().unwrap()).into();
        rustix::io::dup2(&hosts, &mut taken).unwrap();
        let start_ns = now_ns();
        let reopened = file.descriptor().unwrap();
        assert!(now_ns() - start_ns >= SWEEP_NS);
        assert_eq!(identity(reopened).unwrap(), file.identity());
        assert_eq!(identity(taken.as_raw_fd()).unwrap(), identity(hosts.as_raw_fd()).unwrap());
    }
}
