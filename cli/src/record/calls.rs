//! The recorder's side of timed calls and of names for generated code.

use std::collections::{HashMap, VecDeque};
use std::os::fd::IntoRawFd;
use std::sync::Arc;

use anyhow::{Context, Result};
use stackbeat::internal::calls::area::Area;
use stackbeat::internal::calls::recorder_link::change;
use stackbeat::internal::sys::{Descriptor, now_ns};
use stackbeat::internal::{Channel, CodeMap, CodeNames, Place, Settings, Symbol};
use stackbeat_format::Process;

use super::delivery::{sealed_file, without_file_size_limit};
use super::perf_map::PerfMap;

pub const NO_CALLS: &str = "--instrument saw no calls: build the program with \
    -finstrument-functions, and without __cyg_profile_func_enter hooks of its own";

/// How long the map of a process that is gone waits for its children's notices.
const AFTERLIFE_NS: u64 = 2_000_000_000;

/// Makes the memory that processes count their calls into, and tells them of it in `settings`.
pub fn share_area(settings: &mut Settings) -> Result<&'static Area> {
    let mut make = || {
        let resize = |file: &mut std::fs::File| file.set_len(Area::BYTES as u64);
        let file = sealed_file(c"stackbeat-calls", libc::F_SEAL_SHRINK, resize)?;
        // It stays open, as the area stays mapped, until this process ends.
        let descriptor = std::mem::ManuallyDrop::new(Descriptor(file.into_raw_fd()));
        settings.call_area = descriptor.0 as u64;
        std::io::Result::Ok(Area::create(Some(&descriptor))?)
    };
    without_file_size_limit(&mut make).with_context(|| {
        let mebibytes = Area::BYTES.div_ceil(1 << 20);
        format!("cannot set up {mebibytes} MiB of shared memory, which `ulimit -H -f` must allow")
    })
}

struct Change {
    process: u32,
    time_ns: u64,
    numbers: [u64; 3],
    name: Vec<u8>,
}

/// The generated code of every process: what it named through the API, or else in a perf map.
pub struct GeneratedCode {
    channel: Arc<Channel>,
    maps: HashMap<u32, CodeMap>,
    perf_maps: HashMap<u32, PerfMap>,
    /// A drain can find a notice and miss an earlier one, so they wait here, ordered by time.
    changes: VecDeque<Change>,
    tidied_ns: u64,
    /// Processes that are gone, with the time that was noticed.
    gone: VecDeque<(u64, u32)>,
}

impl GeneratedCode {
    pub fn new(channel: Arc<Channel>) -> Self {
        let (maps, perf_maps, changes, gone) = Default::default();
        Self { channel, maps, perf_maps, changes, tidied_ns: 0, gone }
    }

    fn apply_changes(&mut self, until_ns: u64) {
        while self.changes.front().is_some_and(|change| change.time_ns <= until_ns)
            && let Some(Change { process, time_ns, numbers, name }) = self.changes.pop_front()
        {
            let map = self.maps.entry(process).or_default();
            match numbers {
                [change::ADDED, start, end] if start < end => {
                    map.add(Symbol::new(start, end, &name, time_ns));
                }
                [change::REMOVED, start, end] => _ = map.remove(start, end, time_ns),
                [change::INHERITED, parent, changed_ns] => {
                    let inherited = self.maps.get(&(parent as u32)).map(|it| it.as_at(changed_ns));
                    self.maps.insert(process, inherited.unwrap_or_default());
                }
                _ => {}
            }
        }
    }
}

impl CodeNames for GeneratedCode {
    fn notice(&mut self, process: u32, time_ns: u64, numbers: &[u64], text: &[u8]) {
        if let Ok(numbers) = numbers.try_into() {
            let index = self.changes.partition_point(|change| change.time_ns <= time_ns);
            self.changes.insert(index, Change { process, time_ns, numbers, name: text.into() });
        }
    }

    fn place(&mut self, process: &Process, address: u64, time_ns: u64) -> Option<Place> {
        self.apply_changes(time_ns);
        let id = process.id as u32;
        self.maps.get(&id).and_then(|map| map.place(address, time_ns)).or_else(|| {
            self.perf_maps.entry(id).or_default().place(&self.channel, process, address, time_ns)
        })
    }

    fn tidy(&mut self, gone: &[u32]) {
        let now_ns = now_ns();
        let known_ns = std::mem::replace(&mut self.tidied_ns, now_ns);
        self.apply_changes(known_ns);
        while let Some(&(gone_ns, process)) = self.gone.front()
            && gone_ns + AFTERLIFE_NS < known_ns
        {
            self.gone.pop_front();
            self.maps.remove(&process);
            self.perf_maps.remove(&process);
        }
        self.gone.extend(gone.iter().map(|&process| (now_ns, process)));
    }
}
