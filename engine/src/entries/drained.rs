//! A sample that has been copied out of its slots.

use stackbeat_format::{Clock, NATIVE_TRACER, Outcome, PORTABLE_JAVA_TRACER, ThreadState};
use stackbeat_sampler::catalog::hash_bytes;
use stackbeat_sampler::sample::{DEFERRALS, announce};
use stackbeat_sampler::{
    Channel, Header, Nanos, Notice, Purpose, SlotOwner, StateCode, ThreadProgress,
};

use super::Damaged;

/// A copy of a slot, which the host cannot change while it is read.
#[derive(Clone, Default)]
pub(crate) struct SlotCopy {
    pub header: Header,
    pub words: Vec<u64>,
    pub text: Vec<u8>,
    /// The thread's name in a JVM; empty if it is not known.
    pub java_name: Vec<u8>,
    /// Under `record`, the text of the thread's labels.
    pub labels: Vec<u8>,
    /// The copy of a stack, until it is unwound into `words`.
    pub copy: Vec<u64>,
}

impl SlotCopy {
    /// `None` if the header claims more than the text holds.
    pub fn new(header: Header, words: Vec<u64>, mut text: Vec<u8>, copy: Vec<u64>) -> Option<Self> {
        let labels = text.split_off(text.len().checked_sub(header.label_length.into())?);
        let java_name = text.split_off(text.len().checked_sub(header.java_name_length.into())?);
        let header = Header {
            text_length: text.len() as u32,
            java_name_length: 0,
            label_length: 0,
            ..header
        };
        Some(Self { header, words, text, java_name, labels, copy })
    }

    pub fn notice_kind(&self) -> Result<Notice, Damaged> {
        let kinds = [Notice::Mapping, Notice::Note, Notice::Code, Notice::Addresses, Notice::Jvm];
        kinds.into_iter().find(|&kind| kind as u8 == self.header.notice).ok_or(Damaged)
    }
}

/// What each tracer found, the built-in ones first.
#[derive(Clone)]
pub struct DrainedSample(pub(crate) Vec<(SlotCopy, Outcome)>);

impl DrainedSample {
    /// Time that has no stack.
    pub fn empty(header: Header) -> Self {
        Self(vec![(SlotCopy { header, ..SlotCopy::default() }, Outcome::Empty)])
    }

    /// The same time and labels, with no stack.
    pub(super) fn without_stack(self) -> Self {
        let header = Header { tracer: NATIVE_TRACER, ..self.header() };
        let labels = self.0.into_iter().next().map(|(slot, _)| slot.labels).unwrap_or_default();
        Self(vec![(SlotCopy { header, labels, ..SlotCopy::default() }, Outcome::Empty)])
    }

    pub fn header(&self) -> Header {
        self.0.first().map(|(slot, _)| slot.header).unwrap_or_default()
    }

    pub(crate) fn has_labels(&self) -> bool {
        self.0.iter().any(|(slot, _)| slot.header.labels != 0 || !slot.labels.is_empty())
    }

    pub(crate) fn drop_labels(&mut self) {
        for (slot, _) in &mut self.0 {
            (slot.header.labels, slot.labels) = (0, Vec::new());
        }
    }

    pub fn fingerprint(&self) -> u64 {
        let words = self.0.iter().flat_map(|(slot, _)| &slot.words);
        words.fold(1, |hash, word| hash_bytes(hash, &word.to_le_bytes()))
    }

    /// Makes it stand for more time in the same place.
    pub fn repeat(&mut self, time_ns: Nanos, weight_ns: Nanos, thread_name: [u8; 16]) {
        if let Some((SlotCopy { header, .. }, _)) = self.0.first_mut() {
            *header = Header { time_ns, weight_ns, thread_name, ..*header };
        }
    }

    /// Makes it stand for elapsed time in that state.
    pub fn recast(&mut self, state: ThreadState, weight_ns: Nanos) {
        if let Some((SlotCopy { header, .. }, _)) = self.0.first_mut() {
            (header.clock, header.state) = (Clock::Wall as u8, StateCode::of(state));
            header.weight_ns = weight_ns;
        }
    }

    /// For a sample that no handler took. If the portable tracer has frames to add, its native stack
    /// goes into a slot and comes with a later drain. Otherwise, or if none is free, it is given back.
    pub(super) fn unless_deferred(mut self, channel: &Channel, purpose: Purpose) -> Option<Self> {
        self.0.iter_mut().for_each(|(slot, _)| slot.header.purpose = purpose as u8);
        let has_helper = channel.settings().traces(PORTABLE_JAVA_TRACER);
        let Some((SlotCopy { header, words, .. }, outcome)) = self.0.first().filter(|_| has_helper)
        else {
            return Some(self);
        };
        let owner = SlotOwner::new(header.process, header.tid);
        let Some((claim, payload)) = channel.pool().claim(owner) else { return Some(self) };
        let count = payload.words.iter_mut().zip(words).map(|(to, from)| *to = *from).count();
        *payload.header = Header { word_count: count as u32, ..*header };
        if header.purpose != Purpose::Answer as u8 {
            payload.header.progress = ThreadProgress::of_blocked_thread(header.tid);
        }
        claim.defer(*outcome);
        announce(&DEFERRALS);
        None
    }
}
