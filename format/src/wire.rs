//! Byte-level layout, shared by the writer and the reader.

use crate::ThreadState;

pub(crate) const FILE_MAGIC: &[u8; 12] = b"\x89STACKBEAT\r\n";
pub(crate) const FILE_HEADER_BYTES: usize = FILE_MAGIC.len() + 4;
pub(crate) const CHUNK_MAGIC: &[u8; 4] = b"\xffSBc";
/// Magic, payload length, payload checksum, and a checksum of those twelve bytes.
pub(crate) const CHUNK_HEADER_BYTES: usize = 16;
pub(crate) const MAX_CHUNK_BYTES: usize = 16 << 20;
/// The writer cuts longer text, so that a record always fits in a chunk.
pub(crate) const MAX_TEXT_BYTES: usize = 64 << 10;
/// The writer drops inlined calls past this depth, for the same reason.
pub(crate) const MAX_SOURCE_FRAMES: usize = 120;
/// And a set's labels past this number.
pub(crate) const MAX_LABELS: usize = 120;

pub(crate) mod tag {
    pub(crate) const SESSION: u64 = 1;
    pub(crate) const PROCESS: u64 = 2;
    pub(crate) const THREAD: u64 = 3;
    pub(crate) const MODULE: u64 = 4;
    pub(crate) const MAPPING: u64 = 5;
    pub(crate) const NAME: u64 = 6;
    pub(crate) const NATIVE_FRAME: u64 = 7;
    pub(crate) const FOREIGN_FRAME: u64 = 8;
    pub(crate) const NODES: u64 = 9;
    pub(crate) const SAMPLE: u64 = 10;
    pub(crate) const LOST: u64 = 11;
    pub(crate) const CPU_TIME: u64 = 12;
    pub(crate) const NOTE: u64 = 13;
    pub(crate) const END: u64 = 14;
    pub(crate) const SYMBOL: u64 = 15;
    pub(crate) const LABELS: u64 = 16;
    pub(crate) const MARKER: u64 = 17;
    pub(crate) const INTERVAL: u64 = 18;
    pub(crate) const CALLS: u64 = 19;
    pub(crate) const CYCLE_COUNTER: u64 = 20;
    pub(crate) const LIKE_SAMPLE: u64 = 21;
}

impl ThreadState {
    pub(crate) fn code(self) -> u64 {
        match self {
            Self::Unknown => 0,
            Self::Running => 1,
            Self::Blocked { system_call } => system_call.map_or(0, |n| u64::from(n) + 1) << 4 | 2,
            Self::Runnable => 3,
            Self::Stopped => 4,
        }
    }

    pub(crate) fn from_code(code: u64) -> Self {
        let system_call = (code >> 4).checked_sub(1).and_then(|number| number.try_into().ok());
        match code & 15 {
            1 => Self::Running,
            2 => Self::Blocked { system_call },
            3 => Self::Runnable,
            4 => Self::Stopped,
            _ => Self::Unknown,
        }
    }
}

/// Appends fields to a record.
pub(crate) struct FieldWriter<'a>(pub &'a mut Vec<u8>);

impl FieldWriter<'_> {
    #[inline]
    pub(crate) fn number(&mut self, value: impl Into<u64>) -> &mut Self {
        let mut rest: u64 = value.into();
        while rest >= 0x80 {
            self.0.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.0.push(rest as u8);
        self
    }

    #[inline]
    pub(crate) fn signed(&mut self, value: i64) -> &mut Self {
        self.number(((value << 1) ^ (value >> 63)) as u64)
    }

    pub(crate) fn text(&mut self, text: &[u8]) -> &mut Self {
        let kept = &text[..text.len().min(MAX_TEXT_BYTES)];
        self.number(kept.len() as u64).0.extend_from_slice(kept);
        self
    }
}

/// Why a record makes no sense, although its chunk is whole.
#[derive(Clone, Copy, Debug)]
pub(crate) enum BadRecord {
    /// It ends before its last field does.
    Cut,
    /// A number is too large for its field, or for the reader's tables.
    OutOfRange,
    NotUtf8,
    /// It repeats a sample, and its chunk has none that can be repeated.
    NothingToRepeat,
}

pub(crate) type Parsed<T> = Result<T, BadRecord>;

pub(crate) fn narrow<T>(number: impl TryInto<T>) -> Parsed<T> {
    number.try_into().map_err(|_| BadRecord::OutOfRange)
}

/// Takes fields from a record.
pub(crate) struct FieldReader<'a>(pub &'a [u8]);

impl<'a> FieldReader<'a> {
    #[inline]
    pub(crate) fn number(&mut self) -> Parsed<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let &byte = self.0.split_off_first().ok_or(BadRecord::Cut)?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(BadRecord::OutOfRange)
    }

    /// A number that the writer leaves out when it and all that follow are 0.
    pub(crate) fn trailing(&mut self) -> Parsed<u64> {
        if self.0.is_empty() { Ok(0) } else { self.number() }
    }

    pub(crate) fn narrow<T: TryFrom<u64>>(&mut self) -> Parsed<T> {
        narrow(self.number()?)
    }

    #[inline]
    pub(crate) fn signed(&mut self) -> Parsed<i64> {
        self.number().map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
    }

    pub(crate) fn bytes(&mut self) -> Parsed<&'a [u8]> {
        let length = self.narrow()?;
        self.0.split_off(..length).ok_or(BadRecord::Cut)
    }

    pub(crate) fn text(&mut self) -> Parsed<Vec<u8>> {
        self.bytes().map(<[u8]>::to_vec)
    }

    pub(crate) fn string(&mut self) -> Parsed<String> {
        String::from_utf8(self.text()?).map_err(|_| BadRecord::NotUtf8)
    }
}
