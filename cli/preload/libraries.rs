//! Gives the recorder each new file that the program loads.
//!
//! A program that unpacks a library often deletes it at once, and then only root could open it.

use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use stackbeat_launch::trampoline;
use stackbeat_sampler::{Descriptor, Nanos, sys};

use crate::{channel, real, recording};

/// An older file was installed, and is likely to stay.
const NEW_FOR_NS: Nanos = Nanos::from_secs(60);

/// Hashes of the files that were sent lately, so that loading one in a loop costs little.
static SENT: [AtomicU64; 61] = [const { AtomicU64::new(0) }; 61];

trampoline!(#[unsafe(no_mangle)] dlopen => before_dlopen);

extern "C" fn before_dlopen(&mut [path, _]: &mut [usize; 2]) -> usize {
    if path != 0 {
        // SAFETY: the host passes a terminated name.
        offer(unsafe { CStr::from_ptr(path as *const c_char) });
    }
    real::dlopen_address()
}

fn offer(path: &CStr) -> Option<()> {
    // The loader would search for a name with no slash.
    let is_wanted = path.to_bytes().contains(&b'/') && channel::is_shared();
    let recording = recording::attended().filter(|_| is_wanted)?;
    let file = sys::status(libc::AT_FDCWD, path).ok()?;
    // Unlike its date, this is when it was unpacked.
    let changed_ns =
        sys::nanos(libc::timespec { tv_sec: file.st_ctime, tv_nsec: file.st_ctime_nsec });
    let is_new = sys::read_clock(libc::CLOCK_REALTIME).ok()? - changed_ns < NEW_FOR_NS;
    let hash = file.st_ino.rotate_left(32) ^ changed_ns.0;
    let sent = SENT.get(hash as usize % SENT.len())?;
    if (is_new || file.st_nlink == 0)
        && file.st_mode & libc::S_IFMT == libc::S_IFREG
        && sent.swap(hash, Relaxed) != hash
    {
        let file =
            Descriptor::open(libc::AT_FDCWD, path, libc::O_RDONLY | libc::O_NONBLOCK).ok()?;
        recording.membership.offer_library(path, &file).ok()?;
    }
    Some(())
}
