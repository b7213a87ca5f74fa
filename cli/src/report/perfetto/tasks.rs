//! Perfetto knows a thread by its tid alone, so a pid or tid that comes again needs a stand-in.

use rustc_hash::{FxHashMap, FxHashSet};

use super::messages::{ProcessDescriptor, TaskContext, ThreadDescriptor, TrackDescriptor};
use crate::profile::Profile;
use crate::profile::tracks::Track;

/// Linux gives out no id as high as this.
const FIRST_STAND_IN: u32 = 1 << 22;

#[derive(Default)]
pub struct Tasks {
    /// By the profile's process, the pid that it has here.
    pids: FxHashMap<Option<u32>, u32>,
    taken: FxHashSet<u32>,
    /// The pids whose main thread, which shares the id, has been introduced.
    main_threads: FxHashSet<u32>,
}

impl Tasks {
    /// The ids for a track's samples, and the descriptors that name them.
    pub fn introduce(
        &mut self,
        profile: &Profile,
        track: &Track,
    ) -> (TaskContext, Vec<TrackDescriptor>) {
        let key = track.thread.map(|thread| thread.process);
        let process = key.map(|index| &profile.processes[index as usize]);
        let (real_pid, command) = process.map_or((0, &track.title), |p| (p.pid, &p.command));
        let (real_tid, name) = track.thread.map_or((0, &track.title), |t| (t.tid, &t.name));
        let mut descriptors = Vec::new();
        let pid = self.pids.get(&key).copied().unwrap_or_else(|| {
            let pid = self.claim(real_pid);
            self.pids.insert(key, pid);
            let process = Some(ProcessDescriptor { pid, name: command.clone() });
            let uuid = 1 << 32 | u64::from(pid);
            descriptors.push(TrackDescriptor { uuid, process, ..Default::default() });
            pid
        });
        let is_main = real_tid == real_pid && self.main_threads.insert(pid);
        let tid = if is_main { pid } else { self.claim(real_tid) };
        let name = if tid == real_tid { name } else { &track.title };
        let thread = Some(ThreadDescriptor { pid, tid, name: name.clone() });
        descriptors.push(TrackDescriptor { uuid: tid.into(), thread, ..Default::default() });
        (TaskContext { pid, tid }, descriptors)
    }

    fn claim(&mut self, wanted: u32) -> u32 {
        let is_free = (1..FIRST_STAND_IN).contains(&wanted) && !self.taken.contains(&wanted);
        let id = if is_free { wanted } else { FIRST_STAND_IN + self.taken.len() as u32 };
        self.taken.insert(id);
        id
    }
}
