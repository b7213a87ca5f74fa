//! Finds the processes that descend from one that we did not start.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

/// Each look reads a file for every process of the machine.
const LOOK_INTERVAL: Duration = Duration::from_millis(200);

pub struct Descendants {
    /// With the ancestor. One that has lost its parent stays.
    known: HashSet<u32>,
    /// Found at the last look. They may have been just about to run another program.
    young: Vec<u32>,
    looked: Option<Instant>,
}

/// `None` if the process has ended.
fn parent_of(pid: u32) -> Option<u32> {
    let status = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = status.rsplit(|&byte| byte == b')').next()?;
    let fields = Vec::from_iter(str::from_utf8(after_name).ok()?.split_ascii_whitespace());
    // A main thread that has ended before the others shows as a zombie too.
    let (state, threads) = (*fields.first()?, *fields.get(17)?);
    fields[1].parse().ok().filter(|_| state != "X" && (state, threads) != ("Z", "1"))
}

pub fn is_alive(pid: u32) -> bool {
    parent_of(pid).is_some()
}

impl Descendants {
    pub fn of(pid: u32) -> Self {
        Self { known: [pid].into(), young: Vec::new(), looked: None }
    }

    /// Gives each descendant once: at the first call those that exist, and later those that have
    /// lived from one look to the next.
    pub fn take_new(&mut self) -> Vec<u32> {
        if self.looked.is_some_and(|looked| looked.elapsed() < LOOK_INTERVAL) {
            return Vec::new();
        }
        let is_first = self.looked.replace(Instant::now()).is_none();
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let others = pids.filter(|&pid| pid != std::process::id());
        let parents =
            HashMap::<u32, u32>::from_iter(others.filter_map(|it| Some((it, parent_of(it)?))));
        self.known.retain(|pid| parents.contains_key(pid));
        let mut grown = std::mem::take(&mut self.young);
        grown.retain(|pid| parents.contains_key(pid));
        loop {
            let is_new = |(pid, parent): &(&u32, &u32)| {
                self.known.contains(parent) && !self.known.contains(pid)
            };
            let generation = Vec::from_iter(parents.iter().filter(is_new).map(|(&pid, _)| pid));
            if generation.is_empty() {
                return if is_first { std::mem::take(&mut self.young) } else { grown };
            }
            self.known.extend(&generation);
            self.young.extend(generation);
        }
    }
}
