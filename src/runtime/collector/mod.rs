//! Turns full slots into trace entries, and frees them.

mod definitions;

use std::collections::HashMap;
use std::time::{SystemTime, UNIX_EPOCH};

use stackbeat_format::write::{Entry, Frame, SampleDetails, Stack};
use stackbeat_format::{
    Clock, HOTSPOT_TRACER, Loss, Mapping, Note, Outcome, PORTABLE_JAVA_TRACER, Process, Session,
    Thread,
};

use super::always_on::labels_of_sample;
use crate::channel::Channel;
use crate::clock::now_ns;
use crate::payload::{Header, Notice};
use crate::sampler::Sampler;
use crate::settings::Settings;
use crate::slots::SlotState;
use definitions::Definitions;

/// Further notes are counted as dropped.
const MAX_NOTES: usize = 100;

/// Takes entries.
pub trait Sink {
    fn write(&mut self, entry: &Entry);
}

/// The first entry of a trace that begins now.
pub fn describe_session(settings: &Settings) -> Session {
    let mut session = Session::default();
    session.start_ns = now_ns();
    session.start_unix_ns =
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |t| t.as_nanos() as u64);
    session.interval_ns = settings.interval_ns;
    (session.cpu, session.wall) = (settings.has(Settings::CPU), settings.has(Settings::WALL));
    session.arch = crate::arch::NAME.into();
    session.unwind = if settings.has(Settings::FRAME_POINTERS) { "fp" } else { "auto" }.into();
    session
}

/// A copy of a slot, which the host cannot change while it is read.
struct Taken {
    header: Header,
    words: Vec<u64>,
    text: Vec<u8>,
}

#[derive(Default)]
struct KnownProcess {
    process: Process,
    mappings: Vec<Mapping>,
}

/// A channel has one collector.
#[derive(Default)]
pub struct Collector {
    definitions: Definitions,
    processes: HashMap<u32, KnownProcess>,
    notes: Vec<Note>,
    /// How much of each loss counter has been written.
    reported: [u64; Loss::ALL.len()],
    samples: u64,
}

impl Collector {
    /// Returns whether any slot was full.
    pub fn drain(&mut self, channel: &Channel, sink: &mut dyn Sink) -> bool {
        let slots = channel.slots();
        slots.restart_claims();
        if channel.settings().traces(PORTABLE_JAVA_TRACER) && Sampler::enter().is_none() {
            // Sampling has stopped, and no helper will come for these.
            let abandoned = (0..slots.states.len()).filter_map(|index| slots.adopt(index));
            abandoned.for_each(|(claim, outcome)| claim.publish(outcome));
        }
        // Samples are surveyed first. A notice that one needs came before it, so is then seen too.
        let samples: Vec<_> =
            slots.survey().filter(|slot| matches!(slot.2, SlotState::Ready(_))).collect();
        let mut notices = Vec::new();
        for (index, _, state) in slots.survey() {
            match state {
                SlotState::Notice => notices.extend(take(channel, index)),
                SlotState::Damaged => {
                    slots.free(index);
                    channel.count(Loss::DroppedEvents);
                }
                _ => {}
            }
        }
        let found = !notices.is_empty() || !samples.is_empty();
        notices.sort_by_key(|notice| notice.header.time_ns);
        for notice in notices {
            if self.log_notice(channel, sink, notice).is_none() {
                channel.count(Loss::DroppedEvents);
            }
        }
        for (index, _, state) in samples {
            if self.log_sample(channel, sink, take_sample(channel, index, state)).is_none() {
                channel.count(Loss::DroppedEvents);
            }
        }
        self.log_losses(channel, sink);
        found
    }

    fn log_sample(
        &mut self,
        channel: &Channel,
        sink: &mut dyn Sink,
        slots: Vec<(Taken, Outcome)>,
    ) -> Option<()> {
        let header = slots.first()?.0.header;
        let clock = Clock::from_code(header.clock.into())?;
        let is_portable = channel.settings().traces(PORTABLE_JAVA_TRACER);
        let java_tracer = if is_portable { PORTABLE_JAVA_TRACER } else { HOTSPOT_TRACER };
        self.definitions.limit_names();
        for (slot, _) in &slots {
            self.definitions.learn(channel.catalog(), slot.header.tracer, &slot.words, &slot.text);
        }
        let frames: Vec<Vec<Frame>> = (slots.iter())
            .map(|(slot, _)| {
                slot.words
                    .iter()
                    .map(|&word| self.definitions.frame(slot.header.tracer, java_tracer, word))
                    .collect()
            })
            .collect();
        let stacks: Vec<Stack> = (slots.iter().zip(&frames))
            .map(|((slot, outcome), frames)| Stack {
                tracer: slot.header.tracer,
                outcome: *outcome,
                frames,
            })
            .collect();
        let process = &known_process(&mut self.processes, header.process)?.process;
        let mut thread = Thread::default();
        (thread.id, thread.process, thread.tid) = (header.thread, process.id, header.tid);
        thread.name = header.thread_name.into_iter().take_while(|&byte| byte != 0).collect();
        let Header { time_ns, weight_ns, .. } = header;
        let labels = labels_of_sample(channel, header.labels);
        let mut details = SampleDetails::default();
        details.labels = labels.as_deref();
        sink.write(&Entry::Sample {
            process,
            thread: &thread,
            time_ns,
            weight_ns,
            clock,
            stacks: &stacks,
            details,
        });
        self.samples += 1;
        Some(())
    }

    fn log_notice(&mut self, channel: &Channel, sink: &mut dyn Sink, notice: Taken) -> Option<()> {
        const PROCESS: u8 = Notice::Process as u8;
        const MAPPING: u8 = Notice::Mapping as u8;
        const NOTE: u8 = Notice::Note as u8;
        let Taken { header, words, mut text } = notice;
        match (header.notice, words.as_slice()) {
            (PROCESS, &[pid, parent_pid]) => {
                let mut process = Process::default();
                (process.id, process.pid, process.parent_pid) =
                    (header.process.into(), pid as u32, parent_pid as u32);
                (process.start_ns, process.command) = (header.time_ns, text);
                sink.write(&Entry::Process(&process));
                self.add_process(process);
            }
            (MAPPING, &[module, start, end, bias]) => {
                let mut mapping = Mapping::default();
                (mapping.process, mapping.module, mapping.load_ns) =
                    (header.process.into(), module, header.time_ns);
                (mapping.start, mapping.end, mapping.bias) = (start, end, bias);
                self.definitions.module(channel.catalog(), module as u32)?;
                self.log_mapping(sink, mapping)?;
            }
            (NOTE, &[errno]) => {
                if errno != 0 {
                    text.extend(
                        format!(": {}", std::io::Error::from_raw_os_error(errno as i32)).bytes(),
                    );
                }
                self.note(channel, sink, text);
            }
            _ => return None,
        }
        Some(())
    }

    /// Whatever lay at the same addresses is now known to be gone.
    fn log_mapping(&mut self, sink: &mut dyn Sink, new: Mapping) -> Option<()> {
        let KnownProcess { process, mappings } =
            known_process(&mut self.processes, new.process as u32)?;
        if mappings.iter().any(|old| (old.module, old.start) == (new.module, new.start)) {
            return Some(());
        }
        for mut old in mappings.extract_if(.., |old| old.start < new.end && new.start < old.end) {
            old.unload_ns = new.load_ns;
            sink.write(&Entry::Mapping(process, self.definitions.known_module(old.module)?, &old));
        }
        sink.write(&Entry::Mapping(process, self.definitions.known_module(new.module)?, &new));
        mappings.push(new);
        Some(())
    }

    fn log_losses(&mut self, channel: &Channel, sink: &mut dyn Sink) {
        for (&kind, reported) in Loss::ALL.iter().zip(&mut self.reported) {
            let count = channel.lost(kind).saturating_sub(*reported);
            if count > 0 {
                sink.write(&Entry::Lost { time_ns: now_ns(), kind, count });
                *reported += count;
            }
        }
    }

    /// Logs a message for the reader, once however often it comes.
    pub fn note(&mut self, channel: &Channel, sink: &mut dyn Sink, text: Vec<u8>) {
        if self.notes.iter().any(|note| note.text == text) {
            return;
        }
        if self.notes.len() == MAX_NOTES {
            channel.count(Loss::DroppedEvents);
            return;
        }
        let mut note = Note::default();
        (note.time_ns, note.text) = (now_ns(), text);
        sink.write(&Entry::Note(&note));
        self.notes.push(note);
    }

    /// Tells a new buffer what still holds from before its time.
    pub fn introduce(&self, channel: &Channel, sink: &mut dyn Sink) {
        sink.write(&Entry::Session(&describe_session(channel.settings())));
        for KnownProcess { process, mappings } in self.processes.values() {
            sink.write(&Entry::Process(process));
            for mapping in mappings {
                if let Some(module) = self.definitions.known_module(mapping.module) {
                    sink.write(&Entry::Mapping(process, module, mapping));
                }
            }
        }
        self.notes.iter().for_each(|note| sink.write(&Entry::Note(note)));
    }

    pub fn add_process(&mut self, process: Process) {
        let known = self.processes.entry(process.id as u32).or_default();
        known.process = process;
    }

    pub fn process(&self, id: u32) -> Option<&Process> {
        self.processes.get(&id).map(|known| &known.process)
    }

    /// Takes back the slots that processes held when they died or replaced their program. Drain
    /// between learning of that and calling this.
    pub fn forget_processes(&mut self, channel: &Channel, ids: &[u32]) {
        for (index, owner, state) in channel.slots().survey() {
            if state != SlotState::Free && ids.iter().any(|&id| owner.is_in(id)) {
                channel.slots().free(index);
                channel.count(Loss::DroppedEvents);
            }
        }
        ids.iter().for_each(|id| _ = self.processes.remove(id));
    }

    pub fn forget_names(&mut self) {
        self.definitions.forget_names();
    }

    pub fn samples(&self) -> u64 {
        self.samples
    }

    pub fn notes(&self) -> &[Note] {
        &self.notes
    }
}

/// A process whose notice was dropped gets a stand-in.
fn known_process(processes: &mut HashMap<u32, KnownProcess>, id: u32) -> Option<&mut KnownProcess> {
    let known = processes.entry(id).or_default();
    known.process.id = id.into();
    (id != 0).then_some(known)
}

/// Copies a slot that has passed to the logger, and frees it.
fn take(channel: &Channel, index: usize) -> Option<Taken> {
    // SAFETY: each caller has seen the slot's state give it to the logger, and there is one logger.
    let payload = unsafe { channel.payload(index) }?;
    let header = *payload.header;
    let words = payload.words.get(..header.word_count as usize).map(<[u64]>::to_vec);
    let text = payload.text.get(..header.text_length as usize).map(<[u8]>::to_vec);
    channel.slots().free(index);
    Some(Taken { header, words: words?, text: text? })
}

/// The slots of the sample that starts at `index`.
fn take_sample(channel: &Channel, index: usize, state: SlotState) -> Vec<(Taken, Outcome)> {
    let mut slots = Vec::new();
    let mut next = Some((index, state));
    while let Some((index, SlotState::Ready(outcome) | SlotState::Held(outcome))) = next
        && let Some(slot) = take(channel, index)
    {
        let following = (slot.header.next as usize).checked_sub(1);
        next = following.and_then(|index| Some((index, channel.slots().state(index)?)));
        next = next.filter(|(_, state)| matches!(state, SlotState::Held(_)));
        slots.push((slot, outcome));
    }
    slots
}
