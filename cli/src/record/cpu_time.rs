//! The kernel's figure for the CPU time of the command's processes.

use std::collections::HashMap;

use stackbeat_sampler::{Nanos, ProcessId, now_ns, sys};

struct Watched {
    /// Its id in the trace.
    process: ProcessId,
    start_ns: Nanos,
    clock_ns: Nanos,
}

pub struct CpuTimes {
    began_ns: Nanos,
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
    pub fn since(began_ns: Nanos) -> Self {
        Self { began_ns, by_pid: HashMap::new(), gone: Vec::new(), total_ns: Nanos::ZERO }
    }

    /// The clock runs on across `exec`. Of a pid's programs, the last to start is the one that lives.
    pub fn watch(&mut self, process: ProcessId, pid: u32, start_ns: Nanos) {
        // A time namespace has another clock.
        let now_ns = now_ns();
        let start_ns = if (self.began_ns..now_ns).contains(&start_ns) { start_ns } else { now_ns };
        match self.by_pid.get_mut(&pid) {
            Some(watched) if start_ns < watched.start_ns => self.gone.push(process),
            Some(watched) => {
                watched.start_ns = start_ns;
                self.gone.push(std::mem::replace(&mut watched.process, process));
            }
            None => {
                _ = self.by_pid.insert(pid, Watched { process, start_ns, clock_ns: Nanos::ZERO })
            }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_is_admitted_late_does_not_displace_the_one_that_replaced_it() {
        let (began_ns, pid) = (now_ns() - Nanos::from_secs(1), std::process::id());
        let mut times = CpuTimes::since(began_ns);
        times.watch(ProcessId(2), pid, began_ns + Nanos(20));
        times.watch(ProcessId(1), pid, began_ns + Nanos(10));
        assert_eq!(times.poll(|_, _| ()), [ProcessId(1)]);
        // This one's clock is that of another time namespace.
        times.watch(ProcessId(3), pid, Nanos(1));
        assert_eq!(times.poll(|_, _| ()), [ProcessId(2)]);
    }
}
