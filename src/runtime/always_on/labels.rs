//! Key-value labels, which a thread sets and its samples carry.

use std::sync::atomic::Ordering::{Relaxed, Release};

use stackbeat_format::Loss;

use super::label_table::{Pairs, table};
use super::this_thread;
use crate::runtime::Error;
use crate::sampler::Sampler;

const MAX_LABELS: u64 = 16;
const MAX_KEY_BYTES: u64 = 64;
const MAX_VALUE_BYTES: u64 = 256;

/// A set of labels that is ready to [apply](Self::apply). The default is the empty set.
///
/// A set has up to 16 labels, with keys of 1 to 64 bytes and values of up to 256. Up to 8,192
/// distinct sets can be held or applied at once. None of this needs a running profiler.
#[derive(Debug, Default)]
pub struct Labels(u64);

/// Keeps the pairs sorted by key, so that equal sets are stored once.
fn put(pairs: &mut Pairs, key: &[u8], value: &[u8]) -> Result<(), Error> {
    Error::check("the bytes in a label's key", key.len() as u64, 1, MAX_KEY_BYTES)?;
    Error::check("the bytes in a label's value", value.len() as u64, 0, MAX_VALUE_BYTES)?;
    match pairs.binary_search_by(|(other, _)| other.as_slice().cmp(key)) {
        Ok(position) => pairs[position].1 = value.into(),
        Err(position) => pairs.insert(position, (key.into(), value.into())),
    }
    Error::check("the number of labels", pairs.len() as u64, 0, MAX_LABELS)
}

fn current_id() -> u64 {
    this_thread::existing().map_or(0, |thread| thread.labels.load(Relaxed))
}

impl Labels {
    /// Makes a set. Of two values for one key, the later holds.
    pub fn new<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        labels: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self, Error> {
        let mut pairs = Pairs::new();
        for (key, value) in labels {
            put(&mut pairs, key.as_ref(), value.as_ref())?;
        }
        Self::holding(pairs)
    }

    fn holding(pairs: Pairs) -> Result<Self, Error> {
        let mut table = table();
        let id = table.intern(pairs)?;
        table.hold(id);
        Ok(Self(id))
    }

    /// The calling thread's labels, to put back later or to hand to another thread.
    pub fn current() -> Self {
        let id = current_id();
        table().hold(id);
        Self(id)
    }

    /// Replaces all of the calling thread's labels with these. They outlast this value. After a
    /// thread's first call it is one store, with no lock or system call.
    #[inline]
    pub fn apply(&self) {
        Self::apply_number(self.0);
    }

    /// For a front that cannot hold the value itself. It must call `from_number` to free it.
    #[doc(hidden)]
    pub fn into_number(self) -> u64 {
        std::mem::ManuallyDrop::new(self).0
    }

    #[doc(hidden)]
    pub fn from_number(number: u64) -> Self {
        Self(number)
    }

    #[doc(hidden)]
    #[inline]
    pub fn apply_number(number: u64) {
        match this_thread::entry() {
            Some(thread) => thread.labels.store(number, Release),
            None => count_dropped(),
        }
    }
}

#[cold]
fn count_dropped() {
    Sampler::enter().map(|sampler| sampler.channel.count(Loss::DroppedLabels));
}

impl Clone for Labels {
    fn clone(&self) -> Self {
        table().hold(self.0);
        Self(self.0)
    }
}

impl Drop for Labels {
    fn drop(&mut self) {
        if self.0 != 0 {
            table().let_go(self.0);
        }
    }
}

/// Sets one label of the calling thread, and keeps its others. The limits are those of [`Labels`],
/// which is the quicker way to switch between known values.
pub fn set_label(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<(), Error> {
    change(key.as_ref(), Some(value.as_ref()))
}

/// Removes one label of the calling thread, if it has it.
pub fn remove_label(key: impl AsRef<[u8]>) -> Result<(), Error> {
    change(key.as_ref(), None)
}

fn change(key: &[u8], value: Option<&[u8]>) -> Result<(), Error> {
    let Some(thread) = this_thread::entry() else {
        count_dropped();
        return Ok(());
    };
    let mut table = table();
    let mut pairs = table.pairs(thread.labels.load(Relaxed));
    match value {
        Some(value) => put(&mut pairs, key, value)?,
        None => pairs.retain(|(other, _)| other != key),
    }
    thread.labels.store(table.intern(pairs)?, Release);
    Ok(())
}
