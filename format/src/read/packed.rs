//! A list that takes about as much memory as its items take in a file.
//!
//! An item is a few numbers. One byte tells which of them differ from the item before, and only
//! those differences follow it.

use std::fmt;

use crate::wire::{FieldReader, FieldWriter};

/// What a [`Packed`] list can hold.
pub trait Pack {
    /// An array of at most eight numbers.
    type Fields: AsRef<[u64]> + AsMut<[u64]> + Copy + Default;

    /// The item as numbers.
    fn pack(&self) -> Self::Fields;
    /// The reverse of [`pack`](Self::pack).
    fn unpack(fields: Self::Fields) -> Self;
}

/// A list that is only added to, and read in order.
#[derive(Clone)]
pub struct Packed<T: Pack> {
    bytes: Vec<u8>,
    last: T::Fields,
    len: usize,
}

/// A place in a [`Packed`] list from which it can be read.
#[derive(Clone, Copy)]
pub struct Bookmark<T: Pack> {
    bytes: usize,
    last: T::Fields,
    len: usize,
}

impl<T: Pack> Packed<T> {
    /// Adds an item at the end.
    pub fn push(&mut self, item: T) {
        let (fields, changes) = (item.pack(), self.bytes.len());
        self.bytes.push(0);
        for (bit, (&new, &old)) in fields.as_ref().iter().zip(self.last.as_ref()).enumerate() {
            if new != old {
                self.bytes[changes] |= 1 << bit;
                FieldWriter(&mut self.bytes).signed(new.wrapping_sub(old) as i64);
            }
        }
        (self.last, self.len) = (fields, self.len + 1);
    }

    /// The items, in the order in which they were added.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = T> + Clone + use<'_, T> {
        self.iter_from(Self::default().end())
    }

    /// Where the next item will be.
    pub fn end(&self) -> Bookmark<T> {
        Bookmark { bytes: self.bytes.len(), last: self.last, len: self.len }
    }

    /// The items that were added since `start` was the [`end`](Self::end).
    pub fn iter_from(
        &self,
        start: Bookmark<T>,
    ) -> impl ExactSizeIterator<Item = T> + Clone + use<'_, T> {
        let (mut rest, mut fields) = (&self.bytes[start.bytes..], start.last);
        (start.len..self.len).map(move |_| {
            let (changes, mut reader) = (rest[0], FieldReader(&rest[1..]));
            for (bit, field) in fields.as_mut().iter_mut().enumerate() {
                if changes >> bit & 1 == 1 {
                    *field = field.wrapping_add_signed(reader.signed().expect("push wrote it"));
                }
            }
            rest = reader.0;
            T::unpack(fields)
        })
    }

    /// Changes each item.
    pub fn update(&mut self, mut change: impl FnMut(&mut T)) {
        self.retain_mut(|item| {
            change(item);
            true
        });
    }

    /// Changes the items, and drops those for which `keep` returns false.
    pub fn retain_mut(&mut self, mut keep: impl FnMut(&mut T) -> bool) {
        *self = self.iter().filter_map(|mut item| keep(&mut item).then_some(item)).collect();
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there is no item.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

impl<T: Pack> Default for Packed<T> {
    fn default() -> Self {
        Self { bytes: Vec::new(), last: T::Fields::default(), len: 0 }
    }
}

impl<T: Pack> Extend<T> for Packed<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        items.into_iter().for_each(|item| self.push(item));
    }
}

impl<T: Pack> FromIterator<T> for Packed<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut list = Self::default();
        list.extend(items);
        list
    }
}

impl<T: Pack + fmt::Debug> fmt::Debug for Packed<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
