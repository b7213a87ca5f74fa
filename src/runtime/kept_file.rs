//! A descriptor in a host that may close it, put its own file in its place, or change directory.

use std::ffi::{CString, c_int};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::sys::{self, Descriptor};

/// Low numbers are the host's: it may count on getting them, and they are what it reuses first.
const PREFERRED_NUMBER: c_int = 900;

pub struct KeptFile {
    absolute_path: CString,
    flags: c_int,
    number: c_int,
    identity: (u64, u64),
}

fn identity(descriptor: c_int) -> io::Result<(u64, u64)> {
    Ok(sys::status(descriptor, c"").map(|file| (file.st_dev, file.st_ino))?)
}

fn open_high(path: &CString, flags: c_int) -> io::Result<Descriptor> {
    let low = Descriptor::open(libc::AT_FDCWD, path, flags)?;
    let moved = [PREFERRED_NUMBER, 3].into_iter().find_map(|least| {
        // SAFETY: it takes no pointer.
        let high = unsafe { libc::fcntl(low.0, libc::F_DUPFD_CLOEXEC, least) };
        (high >= 0).then(|| Descriptor(high))
    });
    Ok(moved.unwrap_or(low))
}

impl KeptFile {
    pub fn open(path: &Path, flags: c_int) -> io::Result<Self> {
        // The folders above the working one may be hidden or closed to us, so the name goes as given.
        let descriptor = open_high(&CString::new(path.as_os_str().as_bytes())?, flags)?;
        let absolute_path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let absolute_path = CString::new(absolute_path.as_os_str().as_bytes())?;
        let (number, identity) = (descriptor.0, identity(descriptor.0)?);
        std::mem::forget(descriptor);
        Ok(Self { absolute_path, flags: flags & !(libc::O_CREAT | libc::O_EXCL), number, identity })
    }

    /// The device and inode.
    pub fn identity(&self) -> (u64, u64) {
        self.identity
    }

    fn is_still_ours(&self) -> bool {
        identity(self.number).is_ok_and(|now| now == self.identity)
    }

    /// A descriptor of the file, to be used at once.
    pub fn descriptor(&mut self) -> io::Result<c_int> {
        if !self.is_still_ours() {
            let reopened = open_high(&self.absolute_path, self.flags)?;
            if identity(reopened.0)? != self.identity {
                return Err(io::Error::other(
                    "the program closed it, and another file has its name",
                ));
            }
            self.number = reopened.0;
            std::mem::forget(reopened);
        }
        Ok(self.number)
    }
}

impl Drop for KeptFile {
    fn drop(&mut self) {
        if self.is_still_ours() {
            drop(Descriptor(self.number));
        }
    }
}
