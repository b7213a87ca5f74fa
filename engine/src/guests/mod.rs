//! The recorder's side of the channels of its processes, and the one place that reads them.
//!
//! A guest can write anything to its channel at any moment, by mistake or on purpose. So all is
//! copied out through atomics and then checked, and whose it is comes from the channel that it was
//! in. Nothing goes back but that a slot or cell is free, the interval, two flags, and where
//! a copy of a stack is of no use. The rest of the
//! engine sees only what has passed, and the recorder's own channel.

mod guest;
mod markers;
mod memory;
mod names;
mod slots;
#[cfg(test)]
mod tests;
mod watches;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use stackbeat_format::Loss;
use stackbeat_sampler::calls::area::Area;
use stackbeat_sampler::calls::recorder_link::change;
use stackbeat_sampler::{Channel, Greeting, Nanos, Notice, ProcessId, Settings, now_ns};

use crate::entries::{EntryWriter, MAX_NOTES, SlotCopy};
pub(crate) use guest::{Guest, thread_id};
pub(crate) use memory::GuestMemory;
pub use memory::SealedFile;

/// How many of the latest processes a forked child can name as its parent after they have gone.
const REMEMBERED: usize = 4096;
/// The trace's other places for notes are kept for the recorder's own.
const MOST_NOTES_OF_GUESTS: usize = MAX_NOTES * 4 / 5;
/// More processes than this do not fail between two drains.
const MOST_FAILURES: u32 = 1 << 16;

/// A process that asks to be recorded.
pub struct JoinRequest {
    /// The kernel's word, unlike the rest; `None` if `/proc` has another number for it.
    pub pid: Option<u32>,
    pub greeting: Greeting,
    pub channel: SealedFile,
    pub calls: Option<SealedFile>,
}

pub(crate) struct Guests {
    /// By their ids in the trace.
    pub present: BTreeMap<ProcessId, Guest>,
    /// What each called itself, and its id.
    departed: VecDeque<(ProcessId, ProcessId)>,
    last_id: ProcessId,
    /// No process is older.
    began_ns: Nanos,
    failures: u32,
    /// Set as the first guest is admitted. The embedded library admits none, so the linker leaves
    /// all that reads a channel out of it.
    drain_present: Option<fn(&mut Self, &mut EntryWriter) -> bool>,
}

impl Default for Guests {
    fn default() -> Self {
        let (present, departed, last_id, failures) = Default::default();
        Self { present, departed, last_id, began_ns: now_ns(), failures, drain_present: None }
    }
}

impl Guests {
    /// A process knows its parent only by what that called itself.
    fn resolve_parent(&self, notice: &mut SlotCopy) {
        if notice.header.notice == Notice::Code as u8
            && let [change::INHERITED, parent, _] = notice.words.as_mut_slice()
        {
            let present = self.present.values().map(|guest| (guest.own_id(), guest.id));
            let mut known = present.chain(self.departed.iter().rev().copied());
            *parent = known.find(|it| u64::from(it.0.0) == *parent).map_or(0, |it| it.1.0.into());
        }
    }

    /// Returns the process's id in the trace, and the memory in which it counts its calls.
    pub fn admit(
        &mut self,
        out: &mut EntryWriter,
        request: JoinRequest,
    ) -> io::Result<(ProcessId, Option<GuestMemory>)> {
        let (pid, greeting) = (request.pid.unwrap_or(0), request.greeting);
        let id = ProcessId(self.last_id.0.checked_add(1).ok_or(io::ErrorKind::QuotaExceeded)?);
        let guest = Guest::new(out.channel, (id, pid), &request.channel, self.began_ns)?;
        let area = request.calls.map(|file| GuestMemory::map(&file, Area::BYTES)).transpose()?;
        self.last_id = id;
        let command = greeting.command.into_iter().take_while(|&byte| byte != 0).collect();
        let start_ns = guest.plausible_time(greeting.start_ns);
        out.add_process(id, (pid, greeting.parent_pid as u32), start_ns, command);
        if let Ok(known) = out.state.processes.known(id) {
            known.unwinder.channel_inode = guest.memory.inode;
        }
        self.present.insert(id, guest);
        self.drain_present = Some(Self::drain_channels);
        Ok((id, area))
    }

    /// Whether any guest has published something since the last drain.
    pub fn have_news(&self) -> bool {
        self.present.values().any(Guest::has_news)
    }

    /// Has the next drain look at every slot of the guests that `is_chosen` picks, whatever they
    /// say. A process can die after it has published a slot, and before it has counted it.
    pub fn distrust_counts(&mut self, is_chosen: impl Fn(ProcessId) -> bool) {
        self.present.values_mut().for_each(|guest| guest.is_due |= is_chosen(guest.id));
    }

    /// Returns whether any slot, or cell of a marker, was full.
    pub fn drain(&mut self, out: &mut EntryWriter) -> bool {
        let found = self.drain_present.is_some_and(|drain| drain(self, out));
        self.hear_of_failures(out);
        found
    }

    fn drain_channels(&mut self, out: &mut EntryWriter) -> bool {
        let (channel, mut notices, mut has_markers) = (out.channel, Vec::new(), false);
        for guest in self.present.values_mut().filter(|it| it.has_news()) {
            has_markers |= guest.log_markers(out);
            guest.survey(channel, &mut notices);
        }
        let found = !notices.is_empty() || self.present.values().any(|it| !it.ready.is_empty());
        notices.sort_by_key(|notice| notice.header.time_ns);
        for mut notice in notices {
            self.resolve_parent(&mut notice);
            let process = notice.header.process;
            let is_note = notice.header.notice == Notice::Note as u8;
            if is_note && out.state.notes().len() >= MOST_NOTES_OF_GUESTS {
                channel.losses().count(Loss::DroppedEvents);
            } else if out.log_notice(notice).is_err() {
                self.present.entry(process).and_modify(|guest| guest.reject(channel));
            }
        }
        if found {
            out.take_samples(
                &mut self.present.values_mut().flat_map(|guest| guest.samples(channel)),
            );
        }
        for guest in self.present.values_mut() {
            let unwinder = out.state.processes.known(guest.id).map(|known| &mut known.unwinder);
            guest.exchange(channel, unwinder.as_ref().is_ok_and(|it| it.is_open()));
            if let (Ok(unwinder), head) = (unwinder, guest.memory.head()) {
                unwinder.pass_on_hints(&head.copy_hints);
                unwinder.label_tables = head.label_tables.address.load(Relaxed);
                unwinder.has_labels = head.label_tables.in_use.is_set();
            }
            guest.report_damage().into_iter().for_each(|note| out.note(note));
        }
        found || has_markers
    }

    fn hear_of_failures(&mut self, out: &mut EntryWriter) {
        let doorbell = out.channel.doorbell();
        let failures = doorbell.failures.load(Acquire);
        let count = failures.wrapping_sub(std::mem::replace(&mut self.failures, failures));
        if (1..=MOST_FAILURES).contains(&count) && !out.channel.is_closed() {
            let errno = doorbell.last_failure.load(Relaxed) as i32;
            count_unsampled(out, count, &io::Error::from_raw_os_error(errno));
        }
    }

    /// Brings the recorder's own watches up to date. Call before each round of quiet mode.
    pub fn copy_watches(&mut self, channel: &Channel) {
        if channel.settings().has(Settings::QUIET) {
            self.present.values_mut().for_each(|guest| guest.copy_watches(channel));
        }
    }

    /// Lets go of the channels of processes that have died or replaced their program. Drain between
    /// learning of that and calling this.
    pub fn forget(&mut self, out: &mut EntryWriter, ids: &[ProcessId]) {
        for guest in ids.iter().filter_map(|id| self.present.remove(id)) {
            guest.close();
            out.channel.losses().add(Loss::DroppedEvents, guest.unfinished_slots());
            out.channel.losses().add(Loss::DroppedMarkers, guest.unfinished_markers(out.channel));
            self.departed.push_back((guest.own_id(), guest.id));
            out.state.processes.forget(guest.id);
        }
        self.departed.drain(..self.departed.len().saturating_sub(REMEMBERED));
    }
}

/// Counts processes that could not join, and says why in the trace.
pub(crate) fn count_unsampled(out: &mut EntryWriter, processes: u32, cause: &io::Error) {
    out.channel.losses().add(Loss::UntimedThreads, processes.into());
    out.note(match cause.raw_os_error() {
        Some(0) => "not sampled: a program that preloading cannot reach".into(),
        _ => format!("not sampled: a process could not share memory with the recorder: {cause}"),
    });
}
