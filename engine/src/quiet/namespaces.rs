//! Finds the threads of a process that has a pid namespace of its own, and so names them by tids
//! that the recorder's `/proc` does not use.

use std::collections::HashMap;
use std::sync::LazyLock;

use stackbeat_sampler::{ProcessId, Tid};

use crate::task::{Task, TaskOwner};

#[derive(Default)]
struct NestedProcess {
    /// Each thread's own tid, by the one in `/proc`.
    inner_tids: HashMap<Tid, Tid>,
    /// The threads have been listed in this round.
    is_current: bool,
}

/// By the process's id in the trace; `None` for one that shares our namespace.
#[derive(Default)]
pub struct Namespaces(HashMap<ProcessId, Option<NestedProcess>>);

/// Whether `/proc` shows other processes under the pids that we know. It does not if the recorder has a
/// pid namespace of its own, and has kept the `/proc` of the one outside.
pub fn is_proc_ours() -> bool {
    static IS_OURS: LazyLock<bool> = LazyLock::new(|| {
        let own = std::process::id().to_string();
        std::fs::read_link("/proc/self").is_ok_and(|target| target.as_os_str() == own.as_str())
    });
    *IS_OURS
}

fn inner_tid(pid: u32, tid: Tid) -> Option<Tid> {
    Task::new(TaskOwner::Other(pid), tid, usize::MAX).inner_tid()
}

impl NestedProcess {
    fn list_threads(&mut self, pid: u32) {
        let entries = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten();
        let tids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let pairs = tids.filter_map(|tid| {
            Some((tid, self.inner_tids.get(&tid).copied().or_else(|| inner_tid(pid, tid))?))
        });
        self.inner_tids = pairs.collect();
    }
}

impl Namespaces {
    /// The tid in `/proc` of the thread that calls itself `tid`. `None` if it has ended.
    pub fn outer_tid(&mut self, process: ProcessId, owner: TaskOwner, tid: Tid) -> Option<Tid> {
        let TaskOwner::Other(pid) = owner else { return Some(tid) };
        let examine = || inner_tid(pid, Tid(pid)).map(|_| NestedProcess::default());
        let Some(nested) = self.0.entry(process).or_insert_with(examine) else { return Some(tid) };
        if !std::mem::replace(&mut nested.is_current, true) {
            nested.list_threads(pid);
        }
        nested.inner_tids.iter().find_map(|(&outer, &inner)| (inner == tid).then_some(outer))
    }

    pub fn end_round(&mut self, is_alive: impl Fn(ProcessId) -> bool) {
        self.0.retain(|&process, _| is_alive(process));
        self.0.values_mut().flatten().for_each(|nested| nested.is_current = false);
    }
}
