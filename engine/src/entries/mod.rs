//! Turns what has been copied out of slots into the entries of a trace.
//!
//! A [`TraceState`] remembers what entries refer to. An [`EntryWriter`] joins it to a sink for a while.

mod definitions;
mod drained;
mod notices;
mod recorded_labels;
mod thread_names;
mod unwinding;

use std::collections::HashMap;

use stackbeat_format::write::{Entry, Frame, SampleDetails, Stack};
use stackbeat_format::{Clock, Loss, Mapping, Note, Process, Thread, ThreadState};
use stackbeat_sampler::{Channel, Header, ProcessId, Purpose, Settings, ensure};

use crate::buffers::Sink;
use crate::generated_code::CodeNames;
use crate::label_table::labels_of_sample;
use crate::remote::process::ProcessUnwinder;
use crate::thread_stack::ThreadStack;
pub(crate) use definitions::Definitions;
pub use drained::DrainedSample;
pub(crate) use drained::SlotCopy;
pub(crate) use notices::MAX_NOTES;
use recorded_labels::RecordedLabels;
pub use thread_names::ThreadNames;

/// No sound process writes such a thing into its channel.
#[derive(Debug)]
pub(crate) struct Damaged;

#[derive(Default)]
pub(crate) struct KnownProcess {
    pub process: Process,
    mappings: Vec<Mapping>,
    pub unwinder: ProcessUnwinder,
}

#[derive(Default)]
pub(crate) struct Processes(HashMap<ProcessId, KnownProcess>);

impl Processes {
    /// A process whose notice was dropped gets a stand-in.
    pub fn known(&mut self, id: ProcessId) -> Result<&mut KnownProcess, Damaged> {
        ensure!(id != ProcessId(0), Damaged);
        let known = self.0.entry(id).or_default();
        known.process.id = id.0.into();
        Ok(known)
    }

    pub fn forget(&mut self, id: ProcessId) {
        self.0.remove(&id);
    }
}

/// Samples that somebody waits for, and will take from here.
#[derive(Default)]
pub struct AwaitedSamples {
    /// Stacks that a thread of the host has asked for.
    pub answers: Vec<ThreadStack>,
    /// Samples for the watchdog, which have not been logged.
    pub for_watchdog: Vec<DrainedSample>,
    /// For quiet mode: the stacks of waits, and CPU samples that are yet to be logged as elapsed time.
    pub(crate) waits: Vec<DrainedSample>,
    pub(crate) cpu_samples: Vec<DrainedSample>,
}

/// What the logger of one channel knows, whichever buffers come and go.
pub struct TraceState {
    pub(crate) definitions: Definitions,
    pub(crate) processes: Processes,
    pub thread_names: ThreadNames,
    recorded_labels: RecordedLabels,
    notes: Vec<Note>,
    /// How much of each loss counter has been written.
    logged_losses: [u64; Loss::ALL.len()],
    samples: u64,
    pub awaited: AwaitedSamples,
}

impl TraceState {
    pub(crate) fn new(code_names: Box<dyn CodeNames>) -> Self {
        let (processes, thread_names, notes, awaited) = Default::default();
        let definitions = Definitions::new(code_names);
        Self {
            definitions,
            processes,
            thread_names,
            recorded_labels: RecordedLabels::default(),
            notes,
            logged_losses: [0; _],
            samples: 0,
            awaited,
        }
    }

    pub fn process(&self, id: ProcessId) -> Option<&Process> {
        self.processes.0.get(&id).map(|known| &known.process)
    }

    /// The inode of the memory that a recorded process shares with the recorder.
    pub fn channel_inode(&self, id: ProcessId) -> Option<u64> {
        self.processes.0.get(&id).map(|known| known.unwinder.channel_inode)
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

pub struct EntryWriter<'a> {
    /// The logger's own, where losses are counted and names are kept.
    pub channel: &'a Channel,
    pub state: &'a mut TraceState,
    pub sink: &'a mut dyn Sink,
}

/// The thread of a sample, with the kernel's name for it.
pub fn thread_of(header: &Header) -> Thread {
    Thread::new(header.thread.0, header.process.0.into(), header.tid.0, &header.thread_name)
}

impl EntryWriter<'_> {
    /// Takes samples from slots. The notices that came before them must have been logged.
    pub(crate) fn take_samples(&mut self, samples: &mut dyn Iterator<Item = DrainedSample>) {
        let settings = self.channel.settings();
        if settings.copies() {
            self.open_new_processes();
        }
        for mut sample in samples {
            self.finish_unwinding(&mut sample);
            let header = sample.header();
            self.learn_name(&sample);
            let is_for = |purpose| header.purpose == purpose as u8;
            if is_for(Purpose::Hang) {
                self.state.awaited.for_watchdog.push(sample);
                continue;
            }
            if is_for(Purpose::Plain) && is_unseen(&header) {
                self.log(&sample.without_stack());
                continue;
            }
            if !is_for(Purpose::Watched) || settings.has(Settings::CPU) {
                self.log(&sample);
            }
            if is_for(Purpose::Wait) {
                self.state.awaited.waits.push(sample);
            } else if is_for(Purpose::Watched) && settings.has(Settings::QUIET) {
                self.state.awaited.cpu_samples.push(sample);
            }
        }
    }

    /// For entries that come without the sample, or before it.
    fn learn_name(&mut self, DrainedSample(slots): &DrainedSample) {
        if let Some((slot, _)) = slots.first().filter(|(slot, _)| !slot.java_name.is_empty()) {
            self.state.thread_names.learn(&thread_of(&slot.header), &slot.java_name);
        }
    }

    /// Keeps the stack of a blocked thread for the watchdog.
    pub fn hold_for_watchdog(&mut self, sample: DrainedSample) {
        self.state.awaited.for_watchdog.extend(sample.unless_deferred(self.channel, Purpose::Hang));
    }

    /// Logs the stack of a blocked thread and gives it back, unless it must wait for Java frames.
    pub fn submit(&mut self, sample: DrainedSample, purpose: Purpose) -> Option<DrainedSample> {
        sample.unless_deferred(self.channel, purpose).inspect(|sample| self.log(sample))
    }

    pub fn log(&mut self, sample: &DrainedSample) {
        if let Err(Damaged) = self.write_sample(sample) {
            self.channel.losses().count(Loss::DroppedEvents);
        }
    }

    fn write_sample(&mut self, DrainedSample(slots): &DrainedSample) -> Result<(), Damaged> {
        let TraceState {
            definitions,
            processes,
            thread_names,
            recorded_labels,
            awaited,
            samples,
            ..
        } = self.state;
        let SlotCopy { header, java_name, labels, .. } = &slots.first().ok_or(Damaged)?.0;
        let clock = Clock::from_code(header.clock.into()).ok_or(Damaged)?;
        let process = &processes.known(header.process)?.process;
        definitions.limit_names();
        for (slot, _) in slots {
            definitions.learn(self.channel.catalog(), slot.header.tracer, &slot.words, &slot.text);
            definitions.learn_places(process, &slot.header, &slot.words);
        }
        let java_tracer = definitions::java_tracer(self.channel.settings());
        let frames_of = |(slot, _): &(SlotCopy, _)| -> Vec<Frame> {
            let frame = |&word| definitions.frame(slot.header.tracer, java_tracer, word);
            slot.words.iter().map(frame).collect()
        };
        let frames = Vec::from_iter(slots.iter().map(frames_of));
        let stacks = slots.iter().zip(&frames).map(|(&(ref slot, outcome), frames)| Stack {
            tracer: slot.header.tracer,
            outcome,
            frames,
        });
        let mut thread = thread_names.complete(thread_of(header));
        if !java_name.is_empty() {
            thread.name.clone_from(java_name);
        }
        let (thread, stacks) = (&thread, &Vec::from_iter(stacks));
        let (time_ns, weight_ns) = (header.time_ns.0, header.weight_ns.0);
        let own_labels = labels_of_sample(self.channel, header.labels);
        let labels = own_labels.as_deref().or_else(|| recorded_labels.set_of(self.channel, labels));
        let details = SampleDetails::new(labels, header.state.get());
        if header.purpose == Purpose::Answer as u8 {
            awaited.answers.push(ThreadStack::of(thread, time_ns, details.state, stacks));
        }
        let entry = Entry::Sample { process, thread, time_ns, weight_ns, clock, stacks, details };
        self.sink.write(&entry);
        *samples += 1;
        Ok(())
    }
}

/// Whether a wall timer's signal came after a time that does not belong to the code that it found.
fn is_unseen(header: &Header) -> bool {
    header.clock == Clock::Wall as u8 && header.state.get() == ThreadState::Unknown
}
