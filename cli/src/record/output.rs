//! Passes a recording's entries to its file, and keeps track of what they say.

use std::collections::HashSet;

use stackbeat_engine::{Buffer, Sink};
use stackbeat_format::write::Entry;
use stackbeat_format::{Clock, Module, SourceFrame};
use stackbeat_sampler::{Invitation, Nanos};

use super::stored_names::StoredNames;

pub struct RecordingOutput<'a> {
    pub file: Buffer,
    pub names: StoredNames,
    library_path: &'a str,
    named_addresses: HashSet<(u64, u64)>,
    /// Until then the file keeps what it held.
    pub has_begun: bool,
    pub misses_calls: bool,
    pub sampled_cpu_ns: Nanos,
}

impl Sink for RecordingOutput<'_> {
    fn write(&mut self, entry: &Entry) {
        match entry {
            Entry::Process(_) => self.has_begun = true,
            Entry::Sample { weight_ns, clock, .. } => {
                self.has_begun = true;
                if *clock == Clock::Cpu {
                    self.sampled_cpu_ns += Nanos(*weight_ns);
                }
            }
            Entry::Calls { .. } => self.misses_calls = false,
            _ => {}
        }
        if let Entry::Sample { process, .. } | Entry::Calls { process, .. } = entry {
            entry.for_each_address(|module, address| {
                self.name_if_need_be(process.pid, module, address)
            });
        }
        self.file.write(entry);
    }
}

impl<'a> RecordingOutput<'a> {
    /// `misses_calls` says that timed calls are expected.
    pub fn new(file: Buffer, library_path: &'a str, misses_calls: bool) -> Self {
        let (names, named_addresses, has_begun, sampled_cpu_ns) = Default::default();
        Self { file, names, library_path, named_addresses, has_begun, misses_calls, sampled_cpu_ns }
    }

    /// The preload library is in no file that a reader could find, and any other may vanish.
    fn name_if_need_be(&mut self, pid: u32, module: &Module, address: u64) {
        let is_ours = [self.library_path.as_bytes(), b"/memfd:stackbeat"].contains(&&*module.path)
            || module.path.starts_with(Invitation::BORROWED_FOLDER);
        if !is_ours {
            self.names.want(pid, module, address);
        } else if self.named_addresses.insert((module.id, address)) {
            let name = SourceFrame::new(b"[stackbeat]", b"", 0);
            self.file.write(&Entry::Symbol { module: module.id, address, frames: &[name] });
        }
    }
}
