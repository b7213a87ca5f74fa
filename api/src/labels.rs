//! Key-value labels, which a thread sets and its samples carry. They are made from the data of the
//! host's requests, so no call fails: what passes a limit is cut or dropped, and counted.

use std::sync::MutexGuard;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use stackbeat_engine::label_table::{LabelTable, Pairs, table};
use stackbeat_engine::{Error, headroom};
use stackbeat_format::Loss;
use stackbeat_sampler::labels::{MAX_KEY_BYTES, MAX_LABELS, MAX_VALUE_BYTES};
use stackbeat_sampler::{Channel, Sampler};

use crate::{recorder, this_thread};

/// Labels that were cut or dropped while no profiler ran. The next one's samples may lack them.
static EARLIER_LOSSES: AtomicU64 = AtomicU64::new(0);

/// A set of labels that is ready to [apply](Self::apply). The default is the empty set.
///
/// A key is cut at 64 bytes and a value at 256, between characters. A label is dropped if its key
/// is empty, its set has 16 already, 8,192 distinct sets are held or applied, or memory has run out.
/// Both count as [`Loss::DroppedLabels`], and neither is an error. None of this needs a running
/// profiler.
#[derive(Debug, Default)]
pub struct Labels(u64);

/// The first `most` bytes, less any UTF-8 character that they would split.
pub(crate) fn cut(text: &[u8], most: usize) -> &[u8] {
    let starts_character = |&end: &usize| text.get(end).is_none_or(|byte| byte & 0xc0 != 0x80);
    let end = (most.saturating_sub(3)..=most).rev().find(starts_character).unwrap_or(most);
    text.get(..end).unwrap_or(text)
}

/// Returns whether the label went in whole. Pairs stay sorted, so that equal sets are stored once.
fn put(pairs: &mut Pairs, key: &[u8], value: &[u8]) -> bool {
    let is_whole = key.len() <= MAX_KEY_BYTES && value.len() <= MAX_VALUE_BYTES;
    let (key, value) = (cut(key, MAX_KEY_BYTES), cut(value, MAX_VALUE_BYTES));
    match pairs.binary_search_by(|(other, _)| other.as_slice().cmp(key)) {
        Ok(position) => pairs[position].1 = value.into(),
        Err(_) if key.is_empty() || pairs.len() == MAX_LABELS => return false,
        Err(position) => pairs.insert(position, (key.into(), value.into())),
    }
    is_whole
}

/// Locks the table, once it is known whether a recorder must hear of new sets.
fn table_for_new_sets() -> MutexGuard<'static, LabelTable> {
    recorder::find();
    table()
}

/// As [`LabelTable::intern`], and a recorder hears of a new set before any thread can have it.
fn intern(table: &mut LabelTable, pairs: Pairs) -> Option<u64> {
    // SAFETY: the only table is behind its lock, which the borrow shows to be held.
    table.intern(pairs, |set| unsafe { recorder::define_set(set) })
}

impl Labels {
    /// Makes a set, and never fails. Of two values for one key, the later holds.
    pub fn new<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        labels: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self, Error> {
        if !headroom::has_a_little() {
            count_dropped_labels(labels.into_iter().count() as u64);
            return Ok(Self::default());
        }
        let (mut pairs, mut given, mut lost) = (Pairs::new(), 0, 0);
        for (key, value) in labels {
            given += 1;
            lost += u64::from(!put(&mut pairs, key.as_ref(), value.as_ref()));
        }
        let labels = Self::holding(pairs);
        count_dropped_labels(if labels.is_some() { lost } else { given });
        Ok(labels.unwrap_or_default())
    }

    fn holding(pairs: Pairs) -> Option<Self> {
        let mut table = table_for_new_sets();
        let id = intern(&mut table, pairs)?;
        table.hold(id);
        Some(Self(id))
    }

    /// These labels with one set, or with no value removed.
    pub(crate) fn changed(&self, key: &[u8], value: Option<&[u8]>) -> Self {
        let mut table = table_for_new_sets();
        let (id, lost) = changed(&mut table, self.0, key, value);
        table.hold(id);
        drop(table);
        count_dropped_labels(lost);
        Self(id)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0 == 0
    }

    pub(crate) fn holding_again(id: u64) -> Self {
        if id != 0 {
            table().hold(id);
        }
        Self(id)
    }

    /// The calling thread's labels, to put back later or to hand to another thread.
    pub fn current() -> Self {
        Self::holding_again(this_thread::existing().map_or(0, |thread| thread.labels.load(Relaxed)))
    }

    /// Replaces all of the calling thread's labels with these. They outlast this value. After a
    /// thread's first call it is one store, with no lock or system call.
    #[inline]
    pub fn apply(&self) {
        match this_thread::entry() {
            Some(thread) => thread.labels.store(self.0, Release),
            None => count_dropped_labels((self.0 != 0).into()),
        }
    }

    /// For a front that cannot hold the value itself. It must call `from_number` to free it.
    #[doc(hidden)]
    pub fn into_number(self) -> u64 {
        std::mem::ManuallyDrop::new(self).0
    }

    #[doc(hidden)]
    pub const fn from_number(number: u64) -> Self {
        Self(number)
    }

    #[doc(hidden)]
    pub fn count(&self) -> u64 {
        if self.0 == 0 { 0 } else { table().count_other_keys(self.0, b"") }
    }
}

/// Counts labels that were cut or dropped.
pub fn count_dropped_labels(count: u64) {
    if count != 0 {
        recorder::count_dropped_labels(count);
        count_for_own_profiler(count);
    }
}

/// The same for labels that a recorder may still see.
pub(crate) fn count_for_own_profiler(count: u64) {
    if count != 0 {
        match Sampler::enter() {
            Some(sampler) => sampler.channel.losses().add(Loss::DroppedLabels, count),
            None => EARLIER_LOSSES.fetch_add(count, Relaxed),
        };
    }
}

/// Charges a profiler with the labels that were lost while none ran. Call it once it has a buffer.
pub(crate) fn count_earlier_losses(channel: &Channel) {
    channel.losses().add(Loss::DroppedLabels, EARLIER_LOSSES.swap(0, Relaxed));
}

impl Clone for Labels {
    fn clone(&self) -> Self {
        Self::holding_again(self.0)
    }
}

impl Drop for Labels {
    fn drop(&mut self) {
        if self.0 != 0 {
            table().release(self.0);
        }
    }
}

/// Sets one label of the calling thread, and keeps its others. It never fails. The limits are those
/// of [`Labels`], which is the quicker way to switch between known values.
pub fn set_label(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<(), Error> {
    count_dropped_labels(change(key.as_ref(), Some(value.as_ref())));
    Ok(())
}

/// Removes one label of the calling thread, if it has it. It never fails.
pub fn remove_label(key: impl AsRef<[u8]>) -> Result<(), Error> {
    count_dropped_labels(change(key.as_ref(), None));
    Ok(())
}

/// Returns how many labels were cut or dropped.
fn change(key: &[u8], value: Option<&[u8]>) -> u64 {
    let Some(thread) = this_thread::entry() else { return value.is_some().into() };
    let old_id = thread.labels.load(Relaxed);
    // Making the table needs memory too.
    if old_id == 0 && !headroom::has_a_little() {
        return value.is_some().into();
    }
    let table = &mut table_for_new_sets();
    let (id, lost) = changed(table, old_id, key, value);
    thread.labels.store(id, Release);
    lost
}

/// The id of the set with that label set or removed, and how many labels were cut or dropped.
fn changed(table: &mut LabelTable, old_id: u64, key: &[u8], value: Option<&[u8]>) -> (u64, u64) {
    if !headroom::has_a_little() {
        // No other set can be made, and the old one would mislead.
        let others = table.count_other_keys(old_id, cut(key, MAX_KEY_BYTES));
        return (0, others + u64::from(value.is_some()));
    }
    let mut lost = 0;
    if let Some(value) = value {
        let mut pairs = table.pairs(old_id);
        let is_whole = put(&mut pairs, key, value);
        if let Some(id) = intern(table, pairs) {
            return (id, (!is_whole).into());
        }
        // The key's old value must still go, or this request's time would be charged to the last.
        lost += 1;
    }
    let mut others = table.pairs(old_id);
    others.retain(|(other, _)| other != cut(key, MAX_KEY_BYTES));
    let count = others.len() as u64;
    intern(table, others).map_or((0, lost + count), |id| (id, lost))
}
