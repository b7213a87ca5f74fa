//! Under `record`, a sample brings its labels as text. This checks the text, and gives it an id that
//! no process has chosen, so the sets of different processes cannot be mixed up.

use stackbeat_format::{LabelSet, Loss};
use stackbeat_sampler::Channel;
use stackbeat_sampler::catalog::hash_bytes;
use stackbeat_sampler::labels::MAX_LABELS;
use stackbeat_sampler::labels::linked::{MAX_LIBRARIES, text};

use crate::label_table::Pairs;

/// A set that has lost its place to another is written again, under a new id.
const REMEMBERED: usize = 4096;

#[derive(Default)]
pub(crate) struct RecordedLabels {
    /// By the hash of their text.
    recent: Vec<LabelSet>,
    last_id: u64,
}

impl RecordedLabels {
    /// `None` if the text is empty, or is none that a sound process writes.
    pub fn set_of(&mut self, channel: &Channel, text: &[u8]) -> Option<&LabelSet> {
        if text.is_empty() {
            return None;
        }
        let parsed = parse(text);
        channel.losses().add(Loss::DroppedLabels, parsed.as_ref().map_or(1, |&(_, lost)| lost));
        let (pairs, _) = parsed?;
        self.recent.resize_with(REMEMBERED, LabelSet::default);
        let set = &mut self.recent[(hash_bytes(1, text) >> 32) as usize % REMEMBERED];
        if set.pairs != pairs {
            self.last_id += 1;
            *set = LabelSet::new(self.last_id, pairs);
        }
        Some(set)
    }
}

/// Also returns how many labels were dropped, since an earlier library gave their key another value.
fn parse(mut text: &[u8]) -> Option<(Pairs, u64)> {
    let (mut pairs, mut lost) = (Pairs::new(), 0);
    for _ in 0..MAX_LIBRARIES * MAX_LABELS {
        let ([key, value], rest) = text::split_first(text)?;
        match pairs.binary_search_by(|(other, _)| other.as_slice().cmp(key)) {
            Ok(position) => lost += u64::from(pairs[position].1 != value),
            Err(position) => pairs.insert(position, (key.into(), value.into())),
        }
        if rest.is_empty() {
            return Some((pairs, lost));
        }
        text = rest;
    }
    None
}
