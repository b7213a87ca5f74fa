//! What `/proc` says of other processes.

use std::collections::HashMap;
use std::fmt;
use std::os::fd::{AsRawFd, BorrowedFd};

use libc::pid_t;
use nix::unistd::getpid;
use stackbeat_sampler::Nanos;

use super::stop::folder_of;
use crate::text::printable;

/// The unit of the times in `/proc/PID/stat`.
pub const USER_TICK_MS: u64 = 10;
/// Pids that are reused while we read can make a line of parents seem to have no end.
const MOST_GENERATIONS: usize = 4096;

pub struct Process {
    pub pid: pid_t,
    pub parent: pid_t,
    pub name: String,
    pub is_alive: bool,
    pub own_cpu_ns: Nanos,
    /// The CPU time of the children that it has waited for.
    pub reaped_cpu_ns: Nanos,
}

impl fmt::Display for Process {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} (pid {})", self.name, self.pid)
    }
}

impl Process {
    /// `None` if it has been reaped, or if `/proc` hides it.
    pub fn find(pid: pid_t) -> Option<Self> {
        folder_of(pid).and_then(|_| Self::read(pid))
    }

    /// Unlike [`find`](Self::find), it trusts that `/proc` is that of our pid namespace.
    pub fn read(pid: pid_t) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let name_start = stat.iter().position(|&byte| byte == b'(')? + 1;
        let name_end = stat.iter().rposition(|&byte| byte == b')')?;
        let fields = Vec::from_iter(str::from_utf8(&stat[name_end + 1..]).ok()?.split_whitespace());
        // proc(5) numbers them from 1, and the state that follows the name is the third.
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let time =
            |user| Some(Nanos::from_millis((field(user)? + field(user + 1)?) * USER_TICK_MS));
        Some(Self {
            pid,
            parent: field(4)? as pid_t,
            name: printable(stat.get(name_start..name_end)?),
            // A main thread that has ended before the others shows as a zombie too.
            is_alive: !matches!((*fields.first()?, field(20)?), ("X", _) | ("Z", 1)),
            own_cpu_ns: time(14)?,
            reaped_cpu_ns: time(16)?,
        })
    }

    /// Each that `/proc` shows, zombies included.
    pub fn all() -> impl Iterator<Item = Self> {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::read(entry.file_name().to_str()?.parse().ok()?))
    }

    /// The pid of the process that a pidfd refers to.
    pub fn pid_behind(pidfd: BorrowedFd) -> Option<pid_t> {
        let path = folder_of(getpid().as_raw())?.join(format!("fdinfo/{}", pidfd.as_raw_fd()));
        let details = std::fs::read_to_string(path).ok()?;
        details.lines().find_map(|line| line.strip_prefix("Pid:"))?.trim().parse().ok()
    }

    /// The recorder's child in the process's line of parents, if that leads to the recorder.
    pub fn ancestor_below_recorder(pid: pid_t) -> Option<pid_t> {
        let line = std::iter::successors(Self::find(pid), |it| Self::read(it.parent));
        line.take(MOST_GENERATIONS).find(|it| it.parent == getpid().as_raw()).map(|it| it.pid)
    }
}

/// All the processes that `/proc` shows, zombies included, by their parents.
#[derive(Default)]
pub struct ProcessTable(HashMap<pid_t, Vec<Process>>);

impl ProcessTable {
    pub fn read() -> Self {
        let mut by_parent = HashMap::<_, Vec<_>>::new();
        for process in folder_of(1).into_iter().flat_map(|_| Process::all()) {
            by_parent.entry(process.parent).or_default().push(process);
        }
        Self(by_parent)
    }

    /// Each process is given out only once.
    pub fn take_children(&mut self, parent: pid_t) -> Vec<Process> {
        self.0.remove(&parent).unwrap_or_default()
    }
}
