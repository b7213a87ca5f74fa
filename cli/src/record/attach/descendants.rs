//! Finds the processes that descend from one that we did not start, and the CPU time that they use.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

/// Each look reads a file for every process of the machine.
const LOOK_INTERVAL: Duration = Duration::from_millis(200);
/// The unit of the times in `/proc`.
const TICK: Duration = Duration::from_millis(10);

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

struct Status {
    parent: u32,
    is_alive: bool,
    own_cpu: Duration,
    reaped_cpu: Duration,
}

impl Status {
    fn read(pid: u32) -> Option<Self> {
        let text = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let after_name = text.rsplit(|&byte| byte == b')').next()?;
        let fields = Vec::from_iter(str::from_utf8(after_name).ok()?.split_ascii_whitespace());
        let number = |index: usize| fields.get(index)?.parse::<u32>().ok();
        let time = |index| Some(TICK * number(index)? + TICK * number(index + 1)?);
        // A main thread that has ended before the others shows as a zombie too.
        let is_alive = !matches!((*fields.first()?, number(17)?), ("X", _) | ("Z", 1));
        Some(Self { parent: number(1)?, is_alive, own_cpu: time(11)?, reaped_cpu: time(13)? })
    }
}

pub fn is_alive(pid: u32) -> bool {
    Status::read(pid).is_some_and(|status| status.is_alive)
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
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let others = pids.filter(|&pid| pid != std::process::id());
        let all = HashMap::<u32, Status>::from_iter(
            others.filter_map(|it| Some((it, Status::read(it)?))),
        );
        self.known.retain(|pid| all.contains_key(pid));
        loop {
            let is_new = |(pid, status): &(&u32, &Status)| {
                self.known.contains(&status.parent) && !self.known.contains(pid)
            };
            let generation = Vec::from_iter(all.iter().filter(is_new).map(|(&pid, _)| pid));
            if generation.is_empty() {
                break;
            }
            self.known.extend(&generation);
            self.young.extend(generation);
        }
        let own_cpu =
            |pid: &u32| if *pid == self.ancestor { Duration::ZERO } else { all[pid].own_cpu };
        let cpu = self.known.iter().map(|pid| own_cpu(pid) + all[pid].reaped_cpu).sum();
        self.first_cpu.get_or_insert(cpu);
        self.most_cpu = self.most_cpu.max(cpu);
    }
}
