//! Tells a signal to the whole process group from one to the recorder alone.
//!
//! The kernel does not say which it was. The command has the first kind already, and many programs
//! take a second SIGTERM to mean "quit now". So a further member of the group keeps what it gets.

use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use stackbeat::internal::{SignalSet, sys};

/// The kernel signals a group's members one after another.
const PATIENCE_NS: u64 = 20_000_000;

pub struct Witness(UnixStream);

impl Witness {
    /// The signals in question must be blocked. It ends when this process does.
    pub fn start() -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        // SAFETY: the child makes only system calls, and never returns.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                drop(ours);
                answer(theirs)
            }
            _ => Ok(Self(ours)),
        }
    }

    pub fn also_got(&mut self, signal: c_int) -> bool {
        let mut answer = [0];
        self.0.write_all(&[signal as u8]).and_then(|()| self.0.read_exact(&mut answer)).is_ok()
            && answer == [1]
    }
}

fn answer(mut socket: UnixStream) -> ! {
    // SAFETY: each pointer is to a value that the call only reads.
    unsafe {
        // Under its own name, `pkill stackbeat` would look like a signal to the group.
        libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
        (0..3)
            .filter(|&stream| stream != socket.as_raw_fd())
            .for_each(|stream| _ = libc::close(stream));
        let mut question = [0];
        while socket.read_exact(&mut question).is_ok() {
            let set = SignalSet::of(question[0].into()).to_libc();
            let got =
                libc::sigtimedwait(&set, std::ptr::null_mut(), &sys::timespec(PATIENCE_NS)) > 0;
            let _ = socket.write_all(&[got.into()]);
        }
        libc::_exit(0)
    }
}
