//! The kernel's figure for the CPU time of the command's processes.

use std::collections::HashMap;

use stackbeat_sampler::{Nanos, ProcessId, sys};

struct Watched {
    /// Its id in the trace.
    process: ProcessId,
    clock_ns: Nanos,
}

#[derive(Default)]
pub struct CpuTimes {
    by_pid: HashMap<u32, Watched>,
    /// Processes that have ended or replaced their program, and are not yet reported.
    gone: Vec<ProcessId>,
    pub total_ns: Nanos,
}

pub fn process_cpu_ns(pid: u32) -> Option<Nanos> {
    const SCHEDULER_TIME: libc::clockid_t = 2;
    sys::read_clock(!(pid as libc::clockid_t) << 3 | SCHEDULER_TIME).ok()
}

impl CpuTimes {
    /// The clock runs on across `exec`.
    pub fn watch(&mut self, process: ProcessId, pid: u32) {
        if let Some(watched) = self.by_pid.get_mut(&pid) {
            self.gone.push(std::mem::replace(&mut watched.process, process));
        } else {
            self.by_pid.insert(pid, Watched { process, clock_ns: Nanos::ZERO });
        }
    }

    /// Calls `grew` with each process and the time that it has used since the last poll. Returns the
    /// processes that are gone.
    pub fn poll(&mut self, mut grew: impl FnMut(ProcessId, Nanos)) -> Vec<ProcessId> {
        self.by_pid.retain(|&pid, watched| {
            let Some(clock_ns) = process_cpu_ns(pid) else {
                self.gone.push(watched.process);
                return false;
            };
            // A clock that went back belongs to a new process with the same pid.
            let used_ns = clock_ns - std::mem::replace(&mut watched.clock_ns, clock_ns);
            if used_ns > Nanos::ZERO {
                self.total_ns += used_ns;
                grew(watched.process, used_ns);
            }
            true
        });
        std::mem::take(&mut self.gone)
    }
}
