//! Tells a signal to the whole process group from one to the recorder alone.
//!
//! The kernel does not say which it was. The command has the first kind already, and many programs
//! take a second SIGTERM to mean "quit now". So a further member of the group keeps what it gets
//! pending. It is an idle `cat`, because a copy of this program would match `pidof stackbeat`.

use std::process::{Child, Command, Stdio};

use stackbeat::internal::SignalSet;

use super::stop::folder_of;

/// `None` where no `cat` can be started. It also ends if this process dies, and so closes its input.
#[derive(Default)]
pub struct Witness(Option<Child>);

impl Witness {
    /// It inherits the mask, in which the signals in question must be blocked.
    pub fn start() -> Self {
        let mut cat = Command::new("/bin/cat");
        cat.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self(cat.spawn().ok())
    }

    /// What the group has got since the last call; `None` if it cannot tell.
    pub fn take(&mut self) -> Option<SignalSet> {
        if self.pending() == Some(SignalSet::EMPTY) {
            return Some(SignalSet::EMPTY);
        }
        // The two overlap, so that no signal falls between them.
        std::mem::replace(self, Self::start()).pending()
    }

    fn pending(&mut self) -> Option<SignalSet> {
        let folder = folder_of(self.running()?.id() as libc::pid_t)?;
        let status = std::fs::read_to_string(folder.join("status")).ok()?;
        let pending = status.lines().find_map(|line| line.strip_prefix("ShdPnd:"))?;
        u64::from_str_radix(pending.trim(), 16).ok().map(SignalSet)
    }

    /// One that somebody killed may have been reaped as an orphan, and its pid used again.
    fn running(&mut self) -> Option<&mut Child> {
        let cat = self.0.as_mut()?;
        matches!(cat.try_wait(), Ok(None)).then_some(cat)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // It may be stopped, and so not see the end of its input.
        if let Some(cat) = self.running() {
            let _ = cat.kill().and_then(|()| cat.wait());
        }
    }
}
