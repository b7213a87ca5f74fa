//! Writing and locking files in ways that cannot harm the host.
//!
//! A write to a closed pipe raises SIGPIPE, and one past `ulimit -f` raises SIGXFSZ. Either would
//! kill the host, so each write here blocks both, and takes back the one that it raised.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use rustix::fs::FallocateFlags;
use stackbeat_sampler::sys::{self, widths};
use stackbeat_sampler::{Errno, Nanos, SignalSet};

use crate::os::io_error;
use crate::os::signals::take_signal;

/// The commands of `fcntl` that take a lock's description. The libc crate lacks some for Android.
#[derive(Clone, Copy)]
enum LockCommand {
    SetForProcess = libc::F_SETLK as isize,
    GetForOpening = 36,
    SetForOpening = 37,
}

/// Gives the command a write lock on the whole file, and returns the kind of lock that it left there.
/// nix would pass a 32-bit kernel the structure with 32-bit offsets, which the last two do not take.
fn run_lock_command(file: &File, command: LockCommand) -> Result<c_int, Errno> {
    let l_type = libc::F_WRLCK as _;
    let mut lock = widths::FileLock { l_type, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    let arguments = [file.as_raw_fd() as usize, command as usize, &raw mut lock as usize];
    // SAFETY: with these commands, the kernel reads and writes just that structure.
    unsafe { sys::call(widths::FCNTL, arguments) }.map(|_| lock.l_type.into())
}

/// Fails only if another holds the lock. A pipe, a device or a file system with no locks passes.
fn lock(file: &File, command: LockCommand) -> io::Result<()> {
    let is_regular = sys::status(file.as_raw_fd(), c"")
        .is_ok_and(|file| file.st_mode as libc::mode_t & libc::S_IFMT == libc::S_IFREG);
    match is_regular.then(|| run_lock_command(file, command)) {
        Some(Err(Errno(libc::EAGAIN | libc::EACCES))) => Err(busy()),
        _ => Ok(()),
    }
}

/// A lock that a child does not inherit. It goes when the process closes any descriptor of the file.
pub(super) fn lock_for_process(file: &File) -> io::Result<()> {
    lock(file, LockCommand::SetForProcess)
}

/// A lock that belongs to one opening of a file, and so lasts as long as a mapping of it.
pub(super) fn lock_for_opening(file: &File) -> io::Result<()> {
    lock(file, LockCommand::SetForOpening)
}

/// Whether any process holds a lock on the file.
pub(super) fn is_locked(file: &File) -> bool {
    run_lock_command(file, LockCommand::GetForOpening) == Ok(libc::F_WRLCK)
}

pub(super) fn busy() -> io::Error {
    io::Error::other("another recording is writing to it")
}

/// Runs `write` again for as long as it is interrupted.
fn without_signals(write: &mut dyn FnMut() -> io::Result<()>) -> io::Result<()> {
    let blocked_before = SignalSet::of(libc::SIGPIPE).with(libc::SIGXFSZ).apply(libc::SIG_BLOCK);
    let result = loop {
        match write() {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            result => break result,
        }
    };
    match result.as_ref().err().and_then(io::Error::raw_os_error) {
        Some(libc::EPIPE) => _ = take_signal(SignalSet::of(libc::SIGPIPE), Nanos::ZERO),
        Some(libc::EFBIG) => _ = take_signal(SignalSet::of(libc::SIGXFSZ), Nanos::ZERO),
        _ => {}
    }
    blocked_before.apply(libc::SIG_SETMASK);
    result
}

pub fn write_all(file: &dyn AsFd, mut bytes: &[u8]) -> io::Result<()> {
    without_signals(&mut || {
        while !bytes.is_empty() {
            match rustix::io::write(file, bytes)? {
                0 => return Err(io_error(Errno(libc::ENOSPC))),
                written => bytes = &bytes[written..],
            }
        }
        Ok(())
    })
}

pub(super) fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    without_signals(&mut || file.write_all_at(bytes, offset))
}

/// Gives a file real blocks up to that size, so that a disk that fills later has room for it.
pub(super) fn reserve(file: &File, bytes: usize) -> io::Result<()> {
    let allocate =
        &mut || Ok(rustix::fs::fallocate(file, FallocateFlags::empty(), 0, bytes as u64)?);
    match without_signals(allocate) {
        Err(cause) if matches!(cause.raw_os_error(), Some(libc::EOPNOTSUPP | libc::ENOSYS)) => {
            let zeros = vec![0; 64 << 10];
            (file.metadata()?.len() as usize..bytes).step_by(zeros.len()).try_for_each(|at| {
                write_all_at(file, &zeros[..zeros.len().min(bytes - at)], at as u64)
            })
        }
        result => result,
    }
}

static PINNED_STANDARD_ERROR: OnceLock<Option<(u64, u64)>> = OnceLock::new();

fn standard_error() -> Option<(u64, u64)> {
    sys::status(libc::STDERR_FILENO, c"").ok().map(|file| (file.st_dev, file.st_ino))
}

/// From now on we complain only to the present standard error. A program that knows nothing of us
/// may close that, and get its number for a database.
pub fn pin_standard_error() {
    PINNED_STANDARD_ERROR.get_or_init(standard_error);
}

/// Tells the user of a failure that no call of the host's is there to return.
pub fn complain(failure: &str) {
    // An app's standard error goes nowhere, but that of a program in a shell does.
    #[cfg(target_os = "android")]
    log_warning(failure);
    if PINNED_STANDARD_ERROR.get().is_none_or(|&pinned| pinned == standard_error()) {
        let _ = write_all(&io::stderr(), format!("stackbeat: {failure}\n").as_bytes());
    }
}

#[cfg(target_os = "android")]
fn log_warning(text: &str) {
    use std::ffi::c_char;

    #[link(name = "log")]
    unsafe extern "C" {
        fn __android_log_write(priority: c_int, tag: *const c_char, text: *const c_char) -> c_int;
    }
    const WARNING: c_int = 5;
    let text = text.replace('\0', "\u{fffd}") + "\0";
    // SAFETY: both strings are terminated, and only read.
    unsafe { __android_log_write(WARNING, c"stackbeat".as_ptr(), text.as_ptr().cast()) };
}
