//! The entries that are not samples: processes, mappings, notes and losses.

use std::io;

use stackbeat_format::write::Entry;
use stackbeat_format::{Loss, Mapping, Note, Process, Session};
use stackbeat_sampler::unwind::hotspot::layout::Layout;
use stackbeat_sampler::{Header, Nanos, Notice, ProcessId, Settings, arch, now_ns, sys};

use super::{Damaged, EntryWriter, KnownProcess, SlotCopy, TraceState};
use crate::os::headroom;
use crate::remote::process::ProcessAddresses;

/// Further notes are counted as dropped.
pub const MAX_NOTES: usize = 100;
/// Past this a process's oldest is forgotten, and so gets no time of unloading.
const MAX_MAPPINGS: usize = 16_384;

/// The first entry of a trace that begins now.
fn describe_session(settings: &Settings) -> Session {
    let unix_ns = sys::read_clock(libc::CLOCK_REALTIME).unwrap_or_default();
    let in_place = if settings.has(Settings::FRAME_POINTERS) { "fp" } else { "auto" };
    let unwind = if settings.copies() { "copy" } else { in_place };
    Session::new(now_ns().0, unix_ns.0, settings.interval_ns.0, arch::NAME, unwind)
        .with_clocks(settings.has(Settings::CPU), settings.has(Settings::WALL))
}

impl EntryWriter<'_> {
    /// Tells a new buffer what still holds from before its time.
    pub fn introduce(&mut self) {
        let Self { channel, state, sink } = self;
        sink.write(&Entry::Session(&describe_session(channel.settings())));
        for KnownProcess { process, mappings, .. } in state.processes.0.values() {
            sink.write(&Entry::Process(process));
            for mapping in mappings {
                if let Some(module) = state.definitions.known_module(mapping.module) {
                    sink.write(&Entry::Mapping(process, module, mapping));
                }
            }
        }
        state.notes.iter().for_each(|note| sink.write(&Entry::Note(note)));
        let interval_ns = channel.interval_ns();
        if interval_ns != channel.settings().interval_ns {
            sink.write(&Entry::Interval { time_ns: now_ns().0, interval_ns: interval_ns.0 });
        }
    }

    /// `pids` are the process's and its parent's.
    pub fn add_process(
        &mut self,
        id: ProcessId,
        pids: (u32, u32),
        start_ns: Nanos,
        command: Vec<u8>,
    ) {
        let process = Process::new(id.0.into(), pids.0, pids.1, start_ns.0, command);
        self.sink.write(&Entry::Process(&process));
        self.state.processes.0.entry(id).or_default().process = process;
    }

    /// Replaces a process's command by the title that it has given itself.
    pub fn retitle(&mut self, id: ProcessId, title: Vec<u8>) {
        if let Some(known) = self.state.processes.0.get_mut(&id) {
            known.process.command = title;
            self.sink.write(&Entry::Retitled(&known.process));
        }
    }

    pub(crate) fn log_notice(&mut self, notice: SlotCopy) -> Result<(), Damaged> {
        let kind = notice.notice_kind()?;
        let SlotCopy { header: Header { process, time_ns, .. }, words, mut text, .. } = notice;
        let TraceState { processes, definitions, .. } = self.state;
        match (kind, words.as_slice()) {
            (Notice::Mapping, &[module, start, end, bias]) => {
                self.log_mapping(process, time_ns, module as u32, [start, end, bias])?;
            }
            (Notice::Note, &[errno]) => {
                if errno != 0 {
                    let cause = io::Error::from_raw_os_error(errno as i32);
                    text.extend(format!(": {cause}").bytes());
                }
                self.note(text);
            }
            (Notice::Code, numbers) => {
                definitions.code_names.notice(process, time_ns, numbers, &text)
            }
            (Notice::Addresses, &[channel, first_stack_pointer, table, count]) => {
                let program_headers = [table, count];
                let addresses = ProcessAddresses { channel, first_stack_pointer, program_headers };
                processes.known(process)?.unwinder.addresses = Some(addresses);
            }
            (Notice::Jvm, layout) => {
                let unwinder = &mut processes.known(process)?.unwinder;
                unwinder.jvm = Some(Box::new(Layout::from_words(layout).ok_or(Damaged)?));
            }
            _ => return Err(Damaged),
        }
        Ok(())
    }

    /// Whatever lay at the same addresses is now known to be gone.
    pub(super) fn log_mapping(
        &mut self,
        process: ProcessId,
        time_ns: Nanos,
        module: u32,
        [start, end, bias]: [u64; 3],
    ) -> Result<(), Damaged> {
        let TraceState { definitions, processes, .. } = self.state;
        definitions.module(self.channel.catalog(), module).ok_or(Damaged)?;
        let KnownProcess { process, mappings, .. } = processes.known(process)?;
        let module_of = |mapping: &Mapping| definitions.known_module(mapping.module).ok_or(Damaged);
        let new = Mapping::new(process.id, module.into(), start..end, bias, time_ns.0);
        let module = module_of(&new)?;
        // The loader and the kernel can have different paths for one file.
        let is_same = |old: &Mapping| {
            let has_its_build_id = module_of(old).is_ok_and(|old| old.build_id == module.build_id);
            old.module == new.module || (has_its_build_id && !module.build_id.is_empty())
        };
        if mappings.iter().any(|old| old.start == start && is_same(old)) {
            return Ok(());
        }
        for mut old in mappings.extract_if(.., |old| old.start < end && start < old.end) {
            old.unload_ns = time_ns.0;
            self.sink.write(&Entry::Mapping(process, module_of(&old)?, &old));
        }
        self.sink.write(&Entry::Mapping(process, module, &new));
        if mappings.len() == MAX_MAPPINGS {
            mappings.remove(0);
        }
        mappings.push(new);
        Ok(())
    }

    /// Logs a message for the reader, once however often it comes.
    pub fn note(&mut self, text: impl Into<Vec<u8>>) {
        let (text, notes) = (text.into(), &mut self.state.notes);
        if notes.iter().any(|note| note.text == text) {
            return;
        }
        if notes.len() == MAX_NOTES {
            self.channel.losses().count(Loss::DroppedEvents);
            return;
        }
        let note = Note::new(now_ns().0, text);
        self.sink.write(&Entry::Note(&note));
        notes.push(note);
    }

    /// Logs what the counters have gained since the last call.
    pub(crate) fn log_losses(&mut self) {
        for (&kind, logged) in Loss::ALL.iter().zip(&mut self.state.logged_losses) {
            let count = self.channel.losses().get(kind).saturating_sub(*logged);
            if count > 0 && headroom::has_for_bookkeeping() {
                self.sink.write(&Entry::Lost { time_ns: now_ns().0, kind, count });
                *logged += count;
            }
        }
    }
}
