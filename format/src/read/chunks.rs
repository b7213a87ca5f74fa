//! Finds the whole chunks in a stream, stepping over damage.

use std::io::{self, Read};

use crate::wire::{CHUNK_HEADER_BYTES, CHUNK_MAGIC, MAX_CHUNK_BYTES};

const READ_AHEAD_BYTES: usize = 256 << 10;

/// Visits the payload of each whole chunk. Returns how many bytes were in none.
pub(crate) fn scan(input: impl Read, mut visit: impl FnMut(&[u8])) -> io::Result<u64> {
    let mut window = Window { input, bytes: Vec::new(), start: 0, exhausted: false };
    let mut skipped_bytes = 0;
    loop {
        let header = window.peek(CHUNK_HEADER_BYTES)?;
        if header.is_empty() {
            return Ok(skipped_bytes);
        }
        let Some((length, checksum)) = parse_header(header) else {
            skipped_bytes += 1;
            window.start += 1;
            continue;
        };
        let chunk = window.peek(CHUNK_HEADER_BYTES + length)?;
        let payload = &chunk[CHUNK_HEADER_BYTES..];
        if payload.len() == length && crc32fast::hash(payload) == checksum {
            visit(payload);
        } else {
            skipped_bytes += chunk.len() as u64;
        }
        window.start += chunk.len();
    }
}

/// The payload's length and checksum.
fn parse_header(header: &[u8]) -> Option<(usize, u32)> {
    let word = |at: usize| Some(u32::from_le_bytes(*header.get(at..)?.first_chunk()?));
    let intact = header.starts_with(CHUNK_MAGIC) && word(12)? == crc32fast::hash(&header[..12]);
    let length = word(4)? as usize;
    (intact && length <= MAX_CHUNK_BYTES).then_some((length, word(8)?))
}

struct Window<R> {
    input: R,
    bytes: Vec<u8>,
    start: usize,
    exhausted: bool,
}

impl<R: Read> Window<R> {
    /// The next `count` bytes, or fewer at the end of the input.
    fn peek(&mut self, count: usize) -> io::Result<&[u8]> {
        if self.bytes.len() - self.start < count && !self.exhausted {
            self.bytes.drain(..self.start);
            self.start = 0;
            let wanted = count + READ_AHEAD_BYTES;
            let got = self.input.by_ref().take(wanted as u64).read_to_end(&mut self.bytes)?;
            self.exhausted = got < wanted;
        }
        Ok(&self.bytes[self.start..self.bytes.len().min(self.start + count)])
    }
}
