//! Copies a guest's full slots, frees them, and lets through what a sound process could have written.

use std::sync::atomic::Ordering::Acquire;

use stackbeat_format::{Clock, NATIVE_TRACER};
use stackbeat_sampler::labels::linked::{MAX_LIBRARIES, text};
use stackbeat_sampler::unwind::frame_word::FunctionStart;
use stackbeat_sampler::{
    Channel, Header, LONGEST_INTERVAL_NS, Notice, PREFIX_WORDS, Purpose, SlotState, Slots,
    ThreadId, ensure,
};

use super::guest::{Guest, thread_id};
use super::names::NameKind;
use crate::entries::{Damaged, DrainedSample, SlotCopy};

impl Guest {
    fn slots<'a>(&'a self, channel: &'a Channel) -> Slots<'a> {
        let head = self.memory.head();
        let states = &head.states[..self.geometry.slots];
        Slots { states, claims: &head.claims, ..channel.slots() }
    }

    /// Finds the samples, and takes the notices.
    pub fn survey(&mut self, channel: &Channel, notices: &mut Vec<SlotCopy>) {
        let published = self.memory.head().published.load(Acquire);
        let slots = self.slots(channel);
        slots.restart_claims();
        // Samples are surveyed first. A notice that one needs came before it, so is then seen too.
        let with_state = |is_wanted: fn(&SlotState) -> bool| -> Vec<_> {
            slots.survey().map(|slot| (slot.0, slot.2)).filter(|slot| is_wanted(&slot.1)).collect()
        };
        let ready = with_state(|state| matches!(state, SlotState::Ready(_)));
        let others = with_state(|state| {
            matches!(state, SlotState::Notice | SlotState::Damaged | SlotState::Deferred(_))
        });
        self.received += (ready.len() + others.len()) as u64;
        for (index, state) in others {
            let slot = self.take(channel, index);
            let slot = if state == SlotState::Notice { slot } else { Err(Damaged) };
            match slot.and_then(|slot| self.checked_notice(channel, slot)) {
                Ok(notice) => notices.extend(notice),
                Err(Damaged) => self.reject(channel),
            }
        }
        // It counts a slot after publishing it. So if we have found fewer, some were erased.
        if published < self.published || published > self.received {
            self.received = published;
            self.reject(channel);
        }
        (self.published, self.ready, self.is_due) = (published, ready, false);
    }

    /// Those of the last survey.
    pub fn samples(&mut self, channel: &Channel) -> impl Iterator<Item = DrainedSample> {
        std::mem::take(&mut self.ready).into_iter().filter_map(move |(index, state)| {
            let SlotState::Ready(outcome) = state else { return None };
            let sample = self.take_sample(channel, index);
            let sample = sample.and_then(|sample| self.checked_sample(channel, sample));
            let sample = sample.inspect_err(|_| self.reject(channel)).ok()?;
            Some(DrainedSample(vec![(sample, outcome)]))
        })
    }

    /// How many it was filling when it ended.
    pub fn unfinished_slots(&self) -> u64 {
        let states = self.memory.head().states.iter().take(self.geometry.slots);
        states.filter(|state| state.load(Acquire) != 0).count() as u64
    }

    fn take(&self, channel: &Channel, index: usize) -> Result<SlotCopy, Damaged> {
        let slot = self.read(index).ok_or(Damaged);
        self.slots(channel).free(index);
        slot
    }

    fn read(&self, index: usize) -> Option<SlotCopy> {
        let (Self { memory, geometry, .. }, parts) = (self, self.geometry.slot(index)?);
        let header = memory.words(parts.header, size_of::<Header>() / 8)?;
        // SAFETY: it is our own copy, of that size. A header is numbers, so any bytes are one.
        let header = unsafe { header.as_ptr().cast::<Header>().read() };
        let at_most = |count: u32, limit| Some(count as usize).filter(|&count| count <= limit);
        let copied_words = at_most(header.copied_words, geometry.copy_words())?;
        SlotCopy::new(
            header,
            memory.words(parts.words, at_most(header.word_count, geometry.words())?)?,
            memory.bytes(parts.text, at_most(header.text_length, geometry.text_bytes)?)?,
            memory.words(geometry.copy_offset(index), copied_words)?,
        )
    }

    /// A deep stack's copy, and a long text of labels, go on in further slots.
    fn take_sample(&self, channel: &Channel, index: usize) -> Result<SlotCopy, Damaged> {
        let mut first = self.take(channel, index)?;
        let mut next = first.header.next;
        for _ in 0..self.geometry.slots {
            let Some(index) = (next as usize).checked_sub(1) else { return Ok(first) };
            let Some(SlotState::Held(_)) = self.slots(channel).state(index) else { break };
            let more = self.take(channel, index)?;
            first.copy.extend(more.copy);
            first.labels.extend(more.labels);
            if first.copy.len() > PREFIX_WORDS + self.geometry.copy_bytes / 8
                || first.labels.len() > MAX_LIBRARIES * text::MAX_BYTES
            {
                break;
            }
            next = more.header.next;
        }
        Err(Damaged)
    }

    fn checked_sample(
        &mut self,
        channel: &Channel,
        mut sample: SlotCopy,
    ) -> Result<SlotCopy, Damaged> {
        let Header { weight_ns, thread_name, tid, state, clock, purpose, .. } = sample.header;
        let is_sound = sample.header.tracer == NATIVE_TRACER
            && Clock::from_code(clock.into()).is_some()
            && [Purpose::Plain as u8, Purpose::Watched as u8].contains(&purpose)
            && sample.header.process == self.own_id()
            && sample.header.thread != ThreadId(0)
            // A sample can stand for the rest of its interval too.
            && weight_ns <= self.age_ns() + 2 * LONGEST_INTERVAL_NS;
        ensure!(is_sound, Damaged);
        for word in &mut sample.words {
            *word = self.our_frame(channel, *word)?;
        }
        for bytes in sample.text.as_chunks_mut().0 {
            let mut start = FunctionStart::from_bytes(*bytes);
            start.word = self.our_frame(channel, start.word)?;
            *bytes = start.to_bytes();
        }
        if sample.header.has_whole_labels == 0 {
            sample.labels.clear();
        }
        let header = Header {
            time_ns: self.plausible_time(sample.header.time_ns),
            thread: thread_id(self.id, sample.header.thread),
            process: self.id,
            tracer: NATIVE_TRACER,
            weight_ns,
            thread_name,
            tid,
            state,
            clock,
            purpose,
            undescribed: sample.header.undescribed,
            is_after_fork: sample.header.is_after_fork,
            ..Header::default()
        };
        Ok(SlotCopy { header, ..sample })
    }

    /// `None` is for a sound notice of a module that we have no room for.
    fn checked_notice(
        &mut self,
        channel: &Channel,
        mut slot: SlotCopy,
    ) -> Result<Option<SlotCopy>, Damaged> {
        let Header { notice, time_ns, process, .. } = slot.header;
        ensure!(process == self.own_id(), Damaged);
        if let Notice::Mapping = slot.notice_kind()? {
            let module = slot.words.first_mut().ok_or(Damaged)?;
            let ours =
                self.our_id(channel, (*module).try_into().or(Err(Damaged))?, NameKind::Module)?;
            let Some(ours) = ours else { return Ok(None) };
            *module = ours.into();
        }
        let (time_ns, process) = (self.plausible_time(time_ns), self.id);
        let header = Header { time_ns, process, notice, ..Header::default() };
        Ok(Some(SlotCopy { header, copy: Vec::new(), ..slot }))
    }
}
