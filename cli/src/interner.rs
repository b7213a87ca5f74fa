//! Numbers and counts values that repeat.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// Gives equal values one number, counting from 0.
pub struct Interner<T> {
    pub values: Vec<T>,
    numbers: HashTable<u32>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { values: Vec::new(), numbers: HashTable::new() }
    }
}

impl<T: Eq + Hash> Interner<T> {
    pub fn intern(&mut self, value: T) -> u32 {
        self.intern_by(value, |value| value)
    }
}

impl<T> Interner<T> {
    /// Values count as equal if their keys are, so the rest of a known value may be changed.
    pub fn intern_by<K: Eq + Hash>(&mut self, value: T, key: impl Fn(&T) -> &K) -> u32 {
        let Self { values, numbers } = self;
        let hash = |value: &T| FxBuildHasher.hash_one(key(value));
        let next = u32::try_from(values.len()).expect("memory ends before the numbers do");
        let entry = numbers.entry(
            hash(&value),
            |&number| key(&values[number as usize]) == key(&value),
            |&number| hash(&values[number as usize]),
        );
        let number = *entry.or_insert(next).get();
        values.extend((number == next).then_some(value));
        number
    }
}

impl Interner<String> {
    pub fn add(&mut self, text: &str) -> u32 {
        self.intern(text.into())
    }
}

/// Returns how often `key` was counted before.
pub fn count_in<K: Eq + Hash>(counts: &mut FxHashMap<K, u32>, key: K) -> u32 {
    *counts.entry(key).and_modify(|count| *count += 1).or_default()
}
