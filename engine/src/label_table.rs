//! The label sets that ids stand for. A set that nothing uses makes room for a new one, so values
//! that never repeat take bounded memory.

use std::collections::HashMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};

use stackbeat_format::{LabelSet, Loss};
use stackbeat_sampler::catalog::hash_bytes;
use stackbeat_sampler::labels::{self, DRAINS, MAX_LABEL_SETS, SAMPLED_AT};
use stackbeat_sampler::{Channel, sys};

use crate::os::atomic_ref::AtomicRef;
use crate::os::hooks::at_fork;
use crate::os::lock;

/// A sample has reached the logger after this many of its passes.
const DRAINS_IN_FLIGHT: u32 = 4;

pub type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

struct StoredSet {
    set: Arc<LabelSet>,
    hash: u64,
    /// How many handles the host has.
    holds: u64,
}

#[derive(Default)]
pub struct LabelTable {
    places: Vec<Option<StoredSet>>,
    free: Vec<usize>,
    ids_by_hash: HashMap<u64, u64>,
}

/// Unlike a `PerProcess`, a forked child inherits it, so that handles made earlier still work.
static TABLE: AtomicRef<Mutex<LabelTable>> = AtomicRef::new(None);
/// The last process that was checked for a lock on the table that a fork left with no holder.
static CHECKED_IN: AtomicU32 = AtomicU32::new(0);
static LAST_SERIAL: AtomicU64 = AtomicU64::new(0);

pub fn table() -> MutexGuard<'static, LabelTable> {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    loop {
        if let Some(table) = TABLE.get() {
            match table.try_lock() {
                Ok(table) => return table,
                Err(TryLockError::Poisoned(table)) => return table.into_inner(),
                // In a child, the host's fork handlers can come before ours.
                Err(_) if CHECKED_IN.load(Acquire) != sys::process_id() => drop_if_locked(),
                Err(_) => return lock(table),
            }
            continue;
        }
        at_fork(&IS_WATCHING, [None, None, Some(drop_if_locked)]);
        CHECKED_IN.store(sys::process_id(), Release);
        TABLE.replace_if_still(None, Mutex::default());
    }
}

/// Abandons a table that the fork caught locked. Samples with its sets count as having lost labels.
extern "C" fn drop_if_locked() {
    if let Some(Err(TryLockError::WouldBlock)) = TABLE.get().map(Mutex::try_lock) {
        TABLE.set(None);
    }
    CHECKED_IN.store(sys::process_id(), Release);
}

/// The set that a sample's id stands for.
pub(crate) fn labels_of_sample(channel: &Channel, id: u64) -> Option<Arc<LabelSet>> {
    if id == 0 {
        return None;
    }
    let set = table().stored(id).map(|stored| Arc::clone(&stored.set));
    if set.is_none() {
        channel.losses().count(Loss::DroppedLabels);
    }
    set
}

impl LabelTable {
    fn stored(&mut self, id: u64) -> Option<&mut StoredSet> {
        let stored = self.places.get_mut(id as usize % MAX_LABEL_SETS)?.as_mut();
        stored.filter(|stored| stored.set.id == id)
    }

    pub fn pairs(&mut self, id: u64) -> Pairs {
        self.stored(id).map(|stored| stored.set.pairs.clone()).unwrap_or_default()
    }

    /// How many of the set's labels have another key.
    pub fn count_other_keys(&mut self, id: u64, key: &[u8]) -> u64 {
        let pairs = self.stored(id).into_iter().flat_map(|stored| &stored.set.pairs);
        pairs.filter(|(other, _)| other != key).count() as u64
    }

    pub fn hold(&mut self, id: u64) {
        if let Some(stored) = self.stored(id) {
            stored.holds += 1;
        }
    }

    pub fn release(&mut self, id: u64) {
        if let Some(stored) = self.stored(id) {
            stored.holds = stored.holds.saturating_sub(1);
        }
    }

    /// The set's id, which is 0 for the empty one. Hold or apply it before unlocking the table.
    /// `None` if every place is in use, or the table cannot grow. `on_new` is shown a set that is added.
    pub fn intern(&mut self, pairs: Pairs, on_new: fn(&LabelSet)) -> Option<u64> {
        if pairs.is_empty() {
            return Some(0);
        }
        let texts = pairs.iter().flat_map(|(key, value)| [key, value]);
        let hash = texts.fold(1, |hash, text| hash_bytes(hash, text).rotate_left(7) ^ 1);
        if let Some(&id) = self.ids_by_hash.get(&hash)
            && self.stored(id).is_some_and(|stored| stored.set.pairs == pairs)
        {
            return Some(id);
        }
        self.ids_by_hash.try_reserve(1).ok()?;
        let place = self.free_place()?;
        let id = (LAST_SERIAL.fetch_add(1, Relaxed) + 1) * MAX_LABEL_SETS as u64 + place as u64;
        let set = LabelSet::new(id, pairs);
        on_new(&set);
        SAMPLED_AT[place].store(DRAINS.load(Relaxed).wrapping_sub(DRAINS_IN_FLIGHT), Relaxed);
        self.places[place] = Some(StoredSet { set: Arc::new(set), hash, holds: 0 });
        self.ids_by_hash.insert(hash, id);
        Some(id)
    }

    fn free_place(&mut self) -> Option<usize> {
        if self.places.len() < MAX_LABEL_SETS {
            self.places.try_reserve(1).ok()?;
            self.places.push(None);
            return Some(self.places.len() - 1);
        }
        self.free.try_reserve_exact(MAX_LABEL_SETS - self.free.len()).ok()?;
        // If need be, samples in flight lose their labels rather than all later ones.
        for spared_drains in [DRAINS_IN_FLIGHT, 0] {
            if self.free.is_empty() {
                self.sweep(spared_drains);
            }
        }
        self.free.pop()
    }

    /// Frees the sets that no handle, thread or recent sample has.
    fn sweep(&mut self, spared_drains: u32) {
        let mut is_current = vec![false; MAX_LABEL_SETS];
        for id in labels::entries().map(|(_, thread)| thread.labels.load(Acquire)) {
            is_current[id as usize % MAX_LABEL_SETS] |= id != 0;
        }
        for (place, slot) in self.places.iter_mut().enumerate() {
            let sampled_at = SAMPLED_AT[place].load(Acquire);
            let is_in_flight = DRAINS.load(Relaxed).wrapping_sub(sampled_at) < spared_drains;
            let is_unused = !is_current[place] && !is_in_flight;
            if let Some(stored) = slot.take_if(|stored| is_unused && stored.holds == 0) {
                self.ids_by_hash.remove(&stored.hash);
                self.free.push(place);
            }
        }
    }
}
