//! Finds the processes that descend from one that we did not start, and the CPU time that they use.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use crate::record::process_table::{Process, USER_TICK_MS};

/// Each look reads a file for every process of the machine.
const LOOK_INTERVAL: Duration = Duration::from_millis(200);
const TICK: Duration = Duration::from_millis(USER_TICK_MS);

pub struct Descendants {
    ancestor: u32,
    /// With the ancestor. One that has lost its parent stays.
    known: HashSet<u32>,
    /// Found at the last look. They may have been just about to run another program.
    young: Vec<u32>,
    looked: Option<Instant>,
    /// The CPU time of all descendants, living and reaped: at the first look, and at its most.
    first_cpu: Option<Duration>,
    most_cpu: Duration,
}

pub fn is_alive(pid: u32) -> bool {
    Process::read(pid as libc::pid_t).is_some_and(|process| process.is_alive)
}

impl Descendants {
    pub fn of(ancestor: u32) -> Self {
        let (young, looked, first_cpu, most_cpu) = Default::default();
        Self { ancestor, known: [ancestor].into(), young, looked, first_cpu, most_cpu }
    }

    /// Gives each descendant once: at the first call those that exist, and later those that have
    /// lived from one look to the next.
    pub fn take_new(&mut self) -> Vec<u32> {
        if self.looked.is_some_and(|looked| looked.elapsed() < LOOK_INTERVAL) {
            return Vec::new();
        }
        let is_first = self.looked.replace(Instant::now()).is_none();
        let mut grown = std::mem::take(&mut self.young);
        self.look();
        if is_first {
            grown = std::mem::take(&mut self.young);
        }
        grown.into_iter().filter(|&pid| is_alive(pid)).collect()
    }

    /// The least CPU time that they have used since the first look, given how it is rounded.
    pub fn cpu_time(&mut self) -> Duration {
        self.look();
        let rounding = TICK * 2 * self.known.len() as u32;
        self.most_cpu.saturating_sub(self.first_cpu.unwrap_or_default() + rounding)
    }

    fn look(&mut self) {
        let mut all =
            HashMap::<u32, Process>::from_iter(Process::all().map(|it| (it.pid as u32, it)));
        all.remove(&std::process::id());
        self.known.retain(|pid| all.contains_key(pid));
        loop {
            let is_new = |(pid, process): &(&u32, &Process)| {
                self.known.contains(&(process.parent as u32)) && !self.known.contains(pid)
            };
            let generation = Vec::from_iter(all.iter().filter(is_new).map(|(&pid, _)| pid));
            if generation.is_empty() {
                break;
            }
            self.known.extend(&generation);
            self.young.extend(generation);
        }
        let own_cpu = |pid: &u32| {
            if *pid == self.ancestor { Duration::ZERO } else { all[pid].own_cpu_ns.into() }
        };
        let cpu = self
            .known
            .iter()
            .map(|pid| own_cpu(pid) + Duration::from(all[pid].reaped_cpu_ns))
            .sum();
        self.first_cpu.get_or_insert(cpu);
        self.most_cpu = self.most_cpu.max(cpu);
    }
}
