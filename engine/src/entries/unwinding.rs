//! Has stacks unwound from outside their threads, and logs what that brings to light.

use std::iter::zip;

use stackbeat_format::{Loss, NATIVE_TRACER, Outcome};
use stackbeat_sampler::calls::generated_address;
use stackbeat_sampler::labels::linked::{Lost, SampledThread};
use stackbeat_sampler::unwind::CodeKey;
use stackbeat_sampler::unwind::cfi::Registers;
use stackbeat_sampler::unwind::frame_word::{FunctionStart, NativeFrame};
use stackbeat_sampler::unwind::isa::Isa;
use stackbeat_sampler::{Header, Mode, Nanos, PREFIX_WORDS, ProcessId, labels, now_ns};

use super::{DrainedSample, EntryWriter, KnownProcess, SlotCopy};
use crate::remote::{Finding, RemoteUnwinder, SecondLook, ThreadImage};

const REFUSAL_NOTE: &str =
    "the memory of a process could not be read, so its stacks were not copied but walked in place";

impl EntryWriter<'_> {
    /// `None` if the process cannot be read.
    fn walk(&mut self, id: ProcessId, image: &ThreadImage) -> Option<(Vec<u64>, Outcome)> {
        let channel = self.channel;
        let stack = self.with_unwinder(id, |it| it.walk(channel, image, channel.depth()))?;
        Some((stack.words, stack.outcome))
    }

    /// Opens the process if need be. `None` if it cannot be read.
    fn with_unwinder<R>(
        &mut self,
        id: ProcessId,
        work: impl FnOnce(&mut RemoteUnwinder) -> R,
    ) -> Option<R> {
        let KnownProcess { process, unwinder, .. } = self.state.processes.0.get_mut(&id)?;
        let unwinder = unwinder.open(self.channel, process)?;
        let result = work(unwinder);
        let found = std::mem::take(&mut unwinder.found);
        if !found.is_empty() && unwinder.has_met_go() {
            self.hint_useless(id, CodeKey::GO);
        }
        self.log_findings(id, found);
        Some(result)
    }

    /// A guest hears of it as the drain ends.
    fn hint_useless(&mut self, id: ProcessId, key: CodeKey) {
        match (self.channel.settings().mode(), self.state.processes.0.get_mut(&id)) {
            (Mode::Recorded { .. }, Some(known)) => known.unwinder.useless_copies.push(key),
            _ => self.channel.copy_hints().mark_useless(key),
        }
    }

    fn log_findings(&mut self, id: ProcessId, found: Vec<Finding>) {
        for finding in found {
            match finding {
                Finding::FunctionStart(start) => {
                    self.state.definitions.learn_start(self.channel.catalog(), &start)
                }
                Finding::Note(note) => self.note(note),
                Finding::Mapping(module, place) => {
                    let logged = self.log_mapping(id, now_ns(), module, place);
                    self.channel.losses().add(Loss::DroppedEvents, logged.is_err().into());
                }
            }
        }
    }

    /// Their handlers copy stacks from then on.
    pub(super) fn open_new_processes(&mut self) {
        let mut is_refused = false;
        for KnownProcess { process, unwinder, .. } in self.state.processes.0.values_mut() {
            if unwinder.addresses.is_some() {
                unwinder.open(self.channel, process);
                is_refused |= unwinder.is_refused;
            }
        }
        if is_refused {
            self.note(REFUSAL_NOTE);
        }
    }

    /// Makes final frames of what the native tracer left: its words, a copy of the stack, or both.
    pub(super) fn finish_unwinding(&mut self, sample: &mut DrainedSample) {
        let native = sample.0.first_mut().filter(|(slot, _)| slot.header.tracer == NATIVE_TRACER);
        let Some((slot, outcome)) = native else { return };
        for &bytes in std::mem::take(&mut slot.text).as_chunks().0 {
            let start = FunctionStart::from_bytes(bytes);
            self.state.definitions.learn_start(self.channel.catalog(), &start);
        }
        let copy = std::mem::take(&mut slot.copy);
        if let Some(([registers @ .., start], stack)) = copy.split_first_chunk::<PREFIX_WORDS>() {
            let registers = Registers::all(&registers[..Isa::HOST.register_count()]);
            let copy = Some((*start, stack));
            let image = ThreadImage { time_ns: slot.header.time_ns, registers, copy };
            let walked = match slot.header.undescribed.exists() {
                true => self.improve(slot, *outcome, &image),
                false => self.walk(slot.header.process, &image),
            };
            walked.into_iter().for_each(|walked| (slot.words, *outcome) = walked);
        }
        self.place_bare_frames(slot);
        if slot.header.is_after_fork != 0 {
            drop_fork_handlers(&mut slot.words);
        }
    }

    /// The copy's frames, if they are better than those that the handler found.
    fn improve(
        &mut self,
        slot: &SlotCopy,
        outcome: Outcome,
        image: &ThreadImage,
    ) -> Option<(Vec<u64>, Outcome)> {
        let (channel, Header { process: id, undescribed, .. }) = (self.channel, slot.header);
        let depth = undescribed.depth as usize;
        let (module, ..) = NativeFrame(*slot.words.get(depth)?).parts();
        let frame = (undescribed.address, module.is_some());
        let stack = match self.with_unwinder(id, |it| it.look_again(channel, image, frame)) {
            Some(SecondLook::Walked(stack)) => stack,
            Some(SecondLook::Undecided) => return None,
            None if self.state.processes.0.get(&id)?.unwinder.may_open(channel) => return None,
            Some(SecondLook::Useless) | None => {
                self.hint_useless(id, undescribed.key);
                return None;
            }
        };
        // Another library may have taken the place of one that the handler met.
        let (definitions, catalog) = (&mut self.state.definitions, channel.catalog());
        let mut pairs = zip(&slot.words[..=depth], stack.words.get(..=depth)?);
        let agrees = pairs.all(|(&first, &second)| definitions.may_be_same(catalog, first, second));
        let is_better = stack.outcome != Outcome::Truncated
            || (outcome == Outcome::Truncated && stack.words.len() >= slot.words.len());
        // The copy's walk also tells why the handler's stack stays cut.
        if agrees && (is_better || outcome == Outcome::Truncated) {
            stack.count_losses(channel);
        }
        (agrees && is_better).then_some((stack.words, stack.outcome))
    }

    fn place_bare_frames(&mut self, SlotCopy { header, words, .. }: &mut SlotCopy) {
        let (channel, id) = (self.channel, header.process);
        let is_open = self.state.processes.0.get(&id).is_some_and(|known| known.unwinder.is_open());
        if is_open
            && channel.settings().falls_back_on_copies()
            && words.iter().any(|&word| generated_address(word).is_some())
        {
            let (frames, searches) =
                ((&mut words[..], header.time_ns), header.undescribed.exists());
            self.with_unwinder(id, |it| it.place_bare_frames(channel, frames, searches));
        }
    }

    /// Whether the process's memory is closed to us.
    pub(crate) fn is_refused(&mut self, id: ProcessId) -> bool {
        let Some(known) = self.state.processes.0.get_mut(&id) else { return false };
        known.unwinder.open(self.channel, &known.process).is_none() && known.unwinder.is_refused
    }

    /// The text of the labels that a recorded thread has now. `mounted` is its virtual thread.
    fn recorded_labels_of(&mut self, header: &Header, mounted: Option<u64>) -> Vec<u8> {
        let known = self.state.processes.0.get_mut(&header.process);
        let thread = SampledThread { tid: header.tid, mounted };
        let text = known.map(|it| it.unwinder.read_labels(self.channel, &it.process, thread));
        text.unwrap_or(Ok(Vec::new())).unwrap_or_else(|Lost| {
            self.channel.losses().count(Loss::DroppedLabels);
            Vec::new()
        })
    }

    /// The sample of time that has no stack, from outside its thread.
    pub(crate) fn stackless(&mut self, header: Header) -> DrainedSample {
        let labels = self.recorded_labels_of(&header, None);
        DrainedSample(vec![(SlotCopy { header, labels, ..SlotCopy::default() }, Outcome::Empty)])
    }

    /// The sample of a thread that stands still with these registers.
    pub(crate) fn walk_blocked(
        &mut self,
        mut header: Header,
        registers: Registers,
    ) -> Option<DrainedSample> {
        let (channel, image) =
            (self.channel, ThreadImage { time_ns: Nanos::MAX, registers, copy: None });
        let (stack, java) =
            self.with_unwinder(header.process, |it| it.walk_blocked(channel, &image, &header))?;
        let mounted = java.mounted.filter(|_| channel.settings().mode() == Mode::Embedded);
        header.labels = mounted.and_then(labels::for_virtual_thread).unwrap_or(header.labels);
        let labels = self.recorded_labels_of(&header, java.mounted);
        let slot = SlotCopy {
            header,
            words: stack.words,
            java_name: java.name,
            labels,
            ..SlotCopy::default()
        };
        let sample = DrainedSample(vec![(slot, stack.outcome)]);
        self.learn_name(&sample);
        Some(sample)
    }
}

/// Gives `fork` the time of a signal that it held back. Above `fork` lie libc's loop over the fork
/// handlers, and then our handler's frames, which are in another module.
fn drop_fork_handlers(words: &mut Vec<u64>) {
    let module_at = |index: usize| words.get(index).and_then(|&word| NativeFrame(word).parts().0);
    let ours = (0..words.len()).take_while(|&index| module_at(index) == module_at(0)).count();
    if module_at(ours).is_some() && module_at(ours) == module_at(ours + 1) {
        words.drain(..=ours);
    }
}
