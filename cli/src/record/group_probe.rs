//! Tells a signal to the whole process group from one to the recorder alone.
//!
//! The kernel does not say which it was. The command has the first kind already, and many programs
//! take a second SIGTERM to mean "quit now". So a further member of the group keeps what it gets
//! pending. It is an idle `cat`, because a copy of this program would match `pidof stackbeat`.
//!
//! A second one, outside the group, shows a signal to all of a service's processes in the same way.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use stackbeat_sampler::SignalSet;

use super::stop::folder_of;

#[derive(Default)]
pub struct GroupSignalProbe {
    /// `None` where none can be started. It also ends if this process dies, and so closes its input.
    process: Option<Child>,
    has_own_group: bool,
}

impl GroupSignalProbe {
    /// The probe inherits our mask, in which the signals in question must be blocked.
    pub fn start(has_own_group: bool) -> Self {
        let spawn = |program, arguments: &[&str]| {
            let mut reader = Command::new(program);
            reader.args(arguments).env_clear();
            if has_own_group {
                reader.process_group(0);
            }
            reader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
        };
        // On a system with no `cat`, this program waits for a trace that never comes.
        let process = spawn("/bin/cat", &[])
            .or_else(|_| spawn("/proc/self/exe", &["info", "/proc/self/fd/0"]));
        Self { process: process.ok(), has_own_group }
    }

    /// The signals that the probe has got since the last call; `None` if it cannot tell.
    pub fn take(&mut self) -> Option<SignalSet> {
        if self.pending() == Some(SignalSet::EMPTY) {
            return Some(SignalSet::EMPTY);
        }
        // The old probe and the new one overlap, so that no signal falls between them.
        std::mem::replace(self, Self::start(self.has_own_group)).pending()
    }

    pub fn pid(&self) -> Option<libc::pid_t> {
        self.process.as_ref().map(|cat| cat.id() as libc::pid_t)
    }

    pub fn has_news(&mut self) -> bool {
        self.pending().is_some_and(|set| set != SignalSet::EMPTY)
    }

    fn pending(&mut self) -> Option<SignalSet> {
        let folder = folder_of(self.running()?.id() as libc::pid_t)?;
        let status = std::fs::read_to_string(folder.join("status")).ok()?;
        let pending = status.lines().find_map(|line| line.strip_prefix("ShdPnd:"))?;
        u64::from_str_radix(pending.trim(), 16).ok().map(SignalSet)
    }

    /// A probe that somebody killed may have been reaped as an orphan, and its pid used again.
    fn running(&mut self) -> Option<&mut Child> {
        let cat = self.process.as_mut()?;
        matches!(cat.try_wait(), Ok(None)).then_some(cat)
    }
}

impl Drop for GroupSignalProbe {
    fn drop(&mut self) {
        // The probe may be stopped, and so not see the end of its input.
        if let Some(cat) = self.running() {
            let _ = cat.kill().and_then(|()| cat.wait());
        }
    }
}
