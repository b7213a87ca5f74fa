//! The command's processes, whether or not they are sampled.
//!
//! The recorder adopts their orphans. So for as long as any of them lives, one is the recorder's child,
//! and no fork can slip between two looks.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use libc::pid_t;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::unistd::getpid;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use stackbeat_engine::signals::child_change;
use stackbeat_sampler::Nanos;

use super::cpu_time::process_cpu_ns;
use super::process_table::{Process, ProcessTable};
use crate::output::tell;

pub struct Descendants {
    /// Until it is reaped.
    command: Option<pid_t>,
    /// The one that stands for the service: the command, or a successor that it has named.
    main: Option<pid_t>,
    /// How that one ended, or else the command.
    status: Option<ExitStatus>,
    /// The children that the recorder had from before its `exec`, such as a `tee` for its output.
    inherited: Vec<pid_t>,
    /// The recorder's own probes.
    pub helpers: Vec<pid_t>,
    reaped_cpu_ns: Nanos,
}

/// Whoever holds the lock knows that no child is reaped meanwhile.
#[derive(Clone)]
pub struct SharedDescendants(Arc<Mutex<Descendants>>);

impl SharedDescendants {
    /// Call before the recorder starts any process.
    pub fn begin_adopting() -> Self {
        if let Err(cause) = nix::sys::prctl::set_child_subreaper(true) {
            tell(&format!(
                "warning: daemons will go unnoticed, since orphans cannot be adopted: {cause}"
            ));
        }
        let inherited = if has_child(WaitId::All) { own_children().0 } else { Vec::new() };
        let inherited = inherited.iter().map(|child| child.pid).collect();
        let (command, main, status, helpers, reaped_cpu_ns) = Default::default();
        let descendants = Descendants { command, main, status, inherited, helpers, reaped_cpu_ns };
        Self(Arc::new(Mutex::new(descendants)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Descendants> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn has_child(among: WaitId) -> bool {
    waitid(among, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).is_ok()
}

fn own_children() -> (Vec<Process>, ProcessTable) {
    let mut table = ProcessTable::read();
    (table.take_children(getpid().as_raw()), table)
}

/// The CPU time of all the children that the recorder has reaped, with their descendants'.
fn all_reaped_cpu_ns() -> Nanos {
    getrusage(UsageWho::RUSAGE_CHILDREN).map_or(Nanos::ZERO, |usage| {
        Nanos::from_micros((usage.user_time() + usage.system_time()).num_microseconds() as u64)
    })
}

/// A child of the recorder that has ended. It stays a zombie until it is [reaped](Descendants::reap).
pub fn ended_child() -> Option<pid_t> {
    child_change(None, libc::WEXITED | libc::WNOWAIT).map(|change| change.pid)
}

impl Descendants {
    pub fn set_command(&mut self, command: pid_t) {
        (self.command, self.main) = (Some(command), Some(command));
    }

    pub fn status(&self) -> Option<ExitStatus> {
        self.status
    }

    /// `None` once it has ended. A successor may be reaped by its own parent, unseen.
    pub fn main(&mut self) -> Option<pid_t> {
        self.main = self.main.filter(|&main| self.includes(main));
        self.main
    }

    /// It is refused unless it is one of the command's processes.
    pub fn name_successor(&mut self, pid: pid_t) {
        if self.includes(pid) {
            self.main = Some(pid);
        }
    }

    pub fn includes(&self, pid: pid_t) -> bool {
        let is_further_down = || Process::ancestor_below_recorder(pid);
        self.is_child(pid) || is_further_down().is_some_and(|child| self.is_commands(child))
    }

    /// Whether the process has lost its parent, and has the recorder in that one's place.
    pub fn is_adopted(&self, pid: pid_t) -> bool {
        Some(pid) != self.command && self.is_child(pid)
    }

    fn is_child(&self, pid: pid_t) -> bool {
        let child = Pid::from_raw(pid.max(0)).filter(|_| self.is_commands(pid));
        child.is_some_and(|child| has_child(WaitId::Pid(child)))
    }

    fn is_commands(&self, child: pid_t) -> bool {
        !self.inherited.contains(&child) && !self.helpers.contains(&child)
    }

    /// The daemon's failure becomes the service's, unless the command has failed first.
    pub fn fail_with(&mut self, status: ExitStatus) {
        self.status = self.status.filter(|earlier| !earlier.success()).or(Some(status));
    }

    pub fn reap(&mut self, child: pid_t) -> Option<ExitStatus> {
        let before_ns = all_reaped_cpu_ns();
        let change = child_change(Some(child), libc::WEXITED)?;
        let has_exited = change.code == libc::CLD_EXITED;
        let status = ExitStatus::from_raw(change.status << if has_exited { 8 } else { 0 });
        if self.is_commands(child) {
            self.reaped_cpu_ns += all_reaped_cpu_ns() - before_ns;
        }
        self.inherited.retain(|&pid| pid != child);
        let was_command = self.command.take_if(|&mut pid| pid == child).is_some();
        let was_main = self.main.take_if(|&mut pid| pid == child).is_some();
        if was_main || (was_command && self.status.is_none()) {
            self.status = Some(status);
        }
        Some(status)
    }

    /// The recorder's children among them, from which all the others descend.
    pub fn eldest(&self) -> Vec<Process> {
        self.eldest_and_table().0
    }

    fn eldest_and_table(&self) -> (Vec<Process>, ProcessTable) {
        let (mut children, table) =
            if has_child(WaitId::All) { own_children() } else { Default::default() };
        children.retain(|child| self.is_commands(child.pid));
        (children, table)
    }

    /// Whether any is left, even one that `/proc` hides. It cannot tell while there are other children.
    pub fn surely_remain(&self) -> bool {
        self.inherited.is_empty() && self.helpers.is_empty() && has_child(WaitId::All)
    }

    /// The kernel's figure for all of them so far, alive or not.
    pub fn cpu_ns(&self) -> Nanos {
        let (mut pending, mut table) = self.eldest_and_table();
        let mut total_ns = self.reaped_cpu_ns;
        // A child that its parent reaps after the table was read has no clock, so none counts twice.
        while let Some(process) = pending.pop() {
            total_ns +=
                process.reaped_cpu_ns + process_cpu_ns(process.pid as u32).unwrap_or_default();
            pending.extend(table.take_children(process.pid));
        }
        total_ns
    }
}
