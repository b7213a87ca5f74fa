//! Copies samples and notices out of the logger's own channel, and frees their slots. Samples that
//! there is no memory to log are dropped and counted.

use stackbeat_format::{Loss, NATIVE_TRACER, Outcome};
use stackbeat_sampler::{Channel, Header, Payload, SlotState};

use crate::entries::{DrainedSample, EntryWriter, SlotCopy};
use crate::os::headroom;

/// Samples that take this much in all share one question about memory.
const BYTES_PER_QUESTION: usize = 128 << 10;
/// A new frame is held in several forms, and in each buffer's tables.
const BYTES_PER_FRAME: usize = 256;

/// A slot that has passed to the logger.
struct FullSlot<'a> {
    channel: &'a Channel,
    index: usize,
    state: SlotState,
}

impl<'a> FullSlot<'a> {
    /// The slots whose state is one that is wanted, which must be one that gives them to the logger.
    fn all(channel: &'a Channel, is_wanted: fn(SlotState) -> bool) -> impl Iterator<Item = Self> {
        let slots =
            channel.slots().survey().map(move |(index, _, state)| Self { channel, index, state });
        slots.filter(move |slot| is_wanted(slot.state))
    }

    fn read<T>(&self, read: impl FnOnce(Payload, &[u64]) -> Option<T>) -> Option<T> {
        let pool = self.channel.pool();
        // SAFETY: the slot's state gives it to the logger, of which there is one, and neither
        // reference outlasts this call.
        let (payload, room) = unsafe { (pool.payload(self.index)?, pool.copy(self.index)) };
        read(payload, room)
    }

    fn header(&self) -> Header {
        self.read(|payload, _| Some(*payload.header)).unwrap_or_default()
    }

    /// This slot, and the held ones that passed to the logger with it. Each may be freed once it
    /// has been yielded.
    fn chain(&self) -> impl Iterator<Item = Self> + use<'a> {
        let channel = self.channel;
        let slots = std::iter::successors(Some(Self { ..*self }), move |slot| {
            let index =
                (slot.header().next as usize).checked_sub(1).filter(|&it| it != slot.index)?;
            let state = channel.slots().state(index)?;
            matches!(state, SlotState::Held(_)).then_some(Self { channel, index, state })
        });
        // A damaged chain can be a circle.
        slots.take(channel.slots().states.len())
    }

    /// `None` if its header claims more than the slot holds.
    fn take(self) -> Option<SlotCopy> {
        let copy = self.read(|Payload { header, words, text }, room| {
            SlotCopy::new(
                *header,
                words.get(..header.word_count as usize)?.into(),
                text.get(..header.text_length as usize)?.into(),
                room.get(..header.copied_words as usize)?.into(),
            )
        });
        self.channel.slots().free(self.index);
        copy
    }

    fn take_sample(self) -> DrainedSample {
        let mut slots: Vec<(SlotCopy, Outcome)> = Vec::new();
        for full in self.chain() {
            let (SlotState::Ready(outcome) | SlotState::Held(outcome)) = full.state else { break };
            let Some(slot) = full.take() else { break };
            match slots.last_mut() {
                // A deep stack's copy goes on in it.
                Some((first, _)) if slot.header.tracer == NATIVE_TRACER => {
                    first.copy.extend(slot.copy)
                }
                _ => slots.push((slot, outcome)),
            }
        }
        DrainedSample(slots)
    }

    fn discard_sample(self) {
        self.chain().for_each(|slot| self.channel.slots().free(slot.index));
        self.channel.losses().count(Loss::OutOfMemory);
    }
}

fn is_sample(state: SlotState) -> bool {
    matches!(state, SlotState::Ready(_))
}

fn bytes_to_log(header: Header) -> usize {
    let frames = (header.word_count as usize).saturating_mul(BYTES_PER_FRAME);
    let copies = (header.copied_words as usize).saturating_mul(8);
    frames.saturating_add(copies.saturating_add(header.text_length as usize).saturating_mul(4))
}

/// Logs all that is ready now, and returns whether there was any.
pub fn drain(out: &mut EntryWriter) -> bool {
    // Samples are surveyed first. A notice that one needs came before it, so is then seen too.
    let ready = Vec::from_iter(FullSlot::all(out.channel, is_sample));
    let notices = take_notices(out.channel);
    let found = !ready.is_empty() || !notices.is_empty();
    for notice in notices {
        out.channel.losses().add(Loss::DroppedEvents, out.log_notice(notice).is_err().into());
    }
    if found {
        out.take_samples(&mut samples(ready));
    }
    found
}

/// The samples leave their slots one by one.
fn samples(ready: Vec<FullSlot>) -> impl Iterator<Item = DrainedSample> {
    let mut left_bytes = 0_usize;
    ready.into_iter().filter_map(move |first| {
        let costs = first.chain().map(|slot| bytes_to_log(slot.header()));
        let bytes = costs.fold(BYTES_PER_FRAME, usize::saturating_add);
        left_bytes = match left_bytes.checked_sub(bytes) {
            Some(left_bytes) => left_bytes,
            None if headroom::has(bytes.saturating_sub(BYTES_PER_QUESTION)) => {
                BYTES_PER_QUESTION.saturating_sub(bytes)
            }
            None => {
                first.discard_sample();
                return None;
            }
        };
        Some(first.take_sample())
    })
}

/// Oldest first. It also frees the slots whose state the host has written over.
fn take_notices(channel: &Channel) -> Vec<SlotCopy> {
    let mut notices = Vec::new();
    for slot in
        FullSlot::all(channel, |state| matches!(state, SlotState::Notice | SlotState::Damaged))
    {
        if slot.state == SlotState::Notice {
            notices.extend(slot.take());
        } else {
            channel.slots().free(slot.index);
            channel.losses().count(Loss::DroppedEvents);
        }
    }
    notices.sort_by_key(|notice| notice.header.time_ns);
    notices
}

/// Drops every sample, and returns whether any slot was full. Notices stay, as later samples need them.
pub fn shed(channel: &Channel) -> bool {
    let mut found = false;
    for slot in FullSlot::all(channel, |state| is_sample(state) || state == SlotState::Notice) {
        found = true;
        if is_sample(slot.state) {
            slot.discard_sample();
        }
    }
    found
}
