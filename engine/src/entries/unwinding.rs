//! Has stacks unwound from outside their threads, and logs what that brings to light.

use stackbeat_format::{Loss, Outcome};
use stackbeat_sampler::unwind::cfi::Registers;
use stackbeat_sampler::unwind::isa::Isa;
use stackbeat_sampler::{Header, Nanos, PREFIX_WORDS, ProcessId, now_ns};

use super::{DrainedSample, EntryWriter, KnownProcess, SlotCopy};
use crate::remote::{Finding, ThreadImage};

const REFUSAL_NOTE: &str =
    "the memory of a process could not be read, so its stacks were not copied but walked in place";

impl EntryWriter<'_> {
    /// `None` if the process cannot be read.
    fn walk(&mut self, id: ProcessId, image: &ThreadImage) -> Option<(Vec<u64>, Outcome)> {
        let KnownProcess { process, unwinder, .. } = self.state.processes.0.get_mut(&id)?;
        let unwinder = unwinder.open(self.channel, process)?;
        let stack = unwinder.walk(self.channel, image, self.channel.depth());
        for finding in stack.found {
            match finding {
                Finding::Note(note) => self.note(note),
                Finding::Mapping(module, place) => {
                    let logged = self.log_mapping(id, now_ns(), module, place);
                    self.channel.losses().add(Loss::DroppedEvents, logged.is_err().into());
                }
            }
        }
        Some((stack.words, stack.outcome))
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

    /// Puts frames in the place of the sample's copy of a stack, if it has one.
    pub(super) fn unwind_copy(&mut self, sample: &mut DrainedSample) {
        let Some((slot, outcome)) = sample.0.first_mut() else { return };
        let copy = std::mem::take(&mut slot.copy);
        if let Some(([registers @ .., start], stack)) = copy.split_first_chunk::<PREFIX_WORDS>() {
            let registers = Registers::all(&registers[..Isa::HOST.register_count()]);
            let copy = Some((*start, stack));
            let image = ThreadImage { time_ns: slot.header.time_ns, registers, copy };
            if let Some(walked) = self.walk(slot.header.process, &image) {
                (slot.words, *outcome) = walked;
            }
        }
    }

    /// Whether the process's memory is closed to us.
    pub(crate) fn is_refused(&mut self, id: ProcessId) -> bool {
        let Some(known) = self.state.processes.0.get_mut(&id) else { return false };
        known.unwinder.open(self.channel, &known.process).is_none() && known.unwinder.is_refused
    }

    /// The sample of a thread that stands still with these registers.
    pub(crate) fn walk_blocked(
        &mut self,
        header: Header,
        registers: Registers,
    ) -> Option<DrainedSample> {
        let image = ThreadImage { time_ns: Nanos::MAX, registers, copy: None };
        let (words, outcome) = self.walk(header.process, &image)?;
        Some(DrainedSample(vec![(SlotCopy { header, words, ..SlotCopy::default() }, outcome)]))
    }
}
