//! Tells a signal to the whole process group from one to the recorder alone.
//!
//! The kernel does not say which it was. The command has the first kind already, and many programs
//! take a second SIGTERM to mean "quit now". So a further member of the group keeps what it gets
//! pending. It is an idle `cat`, because a copy of this program would match `pidof stackbeat`.

use std::ffi::c_int;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use stackbeat::internal::SignalSet;

/// The kernel signals a group's members one after another.
const PATIENCE: Duration = Duration::from_millis(20);

/// `None` on a system with no `cat`. It ends when this process closes its input.
pub struct Witness(Option<Child>);

impl Witness {
    /// It inherits the mask, in which the signals in question must be blocked.
    pub fn start() -> Self {
        let mut cat = Command::new("/bin/cat");
        Self(
            cat.env_clear()
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .ok(),
        )
    }

    /// `None` if it cannot tell.
    pub fn also_got(&mut self, signal: c_int) -> Option<bool> {
        std::thread::sleep(PATIENCE);
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.0.as_ref()?.id())).ok()?;
        let pending = status.lines().find_map(|line| line.strip_prefix("ShdPnd:"))?;
        let got = SignalSet(u64::from_str_radix(pending.trim(), 16).ok()?).has(signal);
        if got {
            // Waiting closes its input.
            let _ = std::mem::replace(self, Self::start()).0?.wait();
        }
        Some(got)
    }
}
