//! A set of labels as bytes. Each label is the length of its key in one byte, that of its value in two,
//! and then both. Zeros may follow a label, so that the texts of sets can be padded and joined.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::labels::{MAX_KEY_BYTES, MAX_LABELS, MAX_VALUE_BYTES};

const PREFIX_BYTES: usize = 3;
/// The longest text of one set, in whole words.
pub const MAX_BYTES: usize =
    (MAX_LABELS * (PREFIX_BYTES + MAX_KEY_BYTES + MAX_VALUE_BYTES)).next_multiple_of(8);

/// Whether a key and a value are within the limits.
#[inline]
pub fn fits([key, value]: [&[u8]; 2]) -> bool {
    (1..=MAX_KEY_BYTES).contains(&key.len()) && value.len() <= MAX_VALUE_BYTES
}

pub(super) fn length(labels: &[[&[u8]; 2]]) -> usize {
    labels.iter().map(|[key, value]| PREFIX_BYTES + key.len() + value.len()).sum()
}

/// `room` must have the [`length`], rounded up to whole words.
pub(super) fn write(labels: &[[&[u8]; 2]], room: &[AtomicU64]) {
    let (mut room, mut word, mut filled) = (room.iter(), 0, 0);
    let mut put = |word| room.next().map(|to| to.store(word, Relaxed));
    for &[key, value] in labels {
        let [low, high] = (value.len() as u16).to_le_bytes();
        for part in [&[key.len() as u8, low, high], key, value] {
            for &byte in part {
                word |= u64::from(byte) << filled;
                filled = (filled + 8) % 64;
                if filled == 0 {
                    put(core::mem::take(&mut word));
                }
            }
        }
    }
    put(word);
}

/// The first label of a text, and the rest of that; `None` if it is cut, or past the limits.
pub fn split_first(text: &[u8]) -> Option<([&[u8]; 2], &[u8])> {
    let (&[key_length, low, high], rest) = text.split_first_chunk::<PREFIX_BYTES>()?;
    let (key, rest) = rest.split_at_checked(key_length.into())?;
    let (value, rest) = rest.split_at_checked(u16::from_le_bytes([low, high]).into())?;
    let padding = rest.iter().take_while(|&&byte| byte == 0).count();
    fits([key, value]).then_some(([key, value], rest.get(padding..)?))
}
