//! Writes a trace into a ring as segments that each stand alone, and drops the oldest.

use std::collections::VecDeque;
use std::io;

use stackbeat_format::write::{Encoder, Entry};
use stackbeat_format::{Loss, Note};
use stackbeat_sampler::{Nanos, now_ns};

use super::preamble::Preamble;
use super::ring_memory::RingMemory;

/// A segment takes this part of the ring's size or time, at most.
const SEGMENTS: u64 = 8;
/// Each segment repeats the definitions that it needs, so a smaller one would hold little else.
const SMALLEST_SEGMENT_BYTES: u64 = 16 << 10;

#[derive(Default)]
pub(crate) struct Segments {
    encoder: Encoder,
    preamble: Preamble,
    /// Oldest first: where each closed segment starts, and when it got its last entry.
    closed: VecDeque<(u64, Nanos)>,
    /// Where the open segment starts. Until the first commit, the ring keeps an earlier trace.
    open_start: Option<u64>,
    /// When the open segment got its first entry and its last.
    open_times: Option<(Nanos, Nanos)>,
    uncommitted_entries: u64,
    /// The recording has ended, and not by a crash.
    is_finished: bool,
}

impl Segments {
    pub fn has_begun(&self) -> bool {
        self.open_start.is_some()
    }

    pub fn write(&mut self, memory: &mut RingMemory, entry: &Entry) -> io::Result<()> {
        let time_ns = now_ns();
        self.close_if_old(memory, time_ns)?;
        self.open_times.get_or_insert((time_ns, Nanos::ZERO)).1 = time_ns;
        self.add(entry);
        let header = memory.header();
        let committed = self.open_start.map_or(0, |start| header.tail - start);
        let limit = (header.capacity / SEGMENTS).max(SMALLEST_SEGMENT_BYTES);
        if committed + self.encoder.pending_bytes() as u64 >= limit {
            self.close_segment(memory)?;
        }
        Ok(())
    }

    fn add(&mut self, entry: &Entry) {
        self.preamble.observe(entry, Some(&mut self.encoder));
        self.encoder.write(entry);
        self.uncommitted_entries += 1;
    }

    fn close_if_old(&mut self, memory: &mut RingMemory, time_ns: Nanos) -> io::Result<()> {
        let is_old = |(first_ns, _)| time_ns - first_ns > memory.keep_ns / SEGMENTS;
        if self.has_begun() && self.open_times.is_some_and(is_old) {
            self.close_segment(memory)?;
        }
        Ok(())
    }

    fn close_segment(&mut self, memory: &mut RingMemory) -> io::Result<()> {
        self.commit(memory)?;
        if let Some((start, (_, last_ns))) = self.open_start.zip(self.open_times.take()) {
            self.closed.push_back((start, last_ns));
        }
        self.open_segment(memory);
        Ok(())
    }

    fn open_segment(&mut self, memory: &RingMemory) {
        self.open_start = Some(memory.header().tail);
        self.encoder.forget();
        self.preamble.repeat(&mut self.encoder);
    }

    /// Brings the ring up to date, and drops the segments that ended longer ago than it keeps.
    pub fn flush(&mut self, memory: &mut RingMemory) -> io::Result<()> {
        let time_ns = now_ns();
        self.close_if_old(memory, time_ns)?;
        self.closed.retain(|(_, last_ns)| time_ns - *last_ns <= memory.keep_ns);
        self.commit(memory)
    }

    /// Moves what has been encoded into the ring.
    fn commit(&mut self, memory: &mut RingMemory) -> io::Result<()> {
        if !self.has_begun() {
            memory.erase()?;
        }
        let (header, is_unfinished) = (memory.header(), !self.is_finished);
        let open_start = *self.open_start.get_or_insert(header.tail);
        let (bytes, entries) =
            (self.encoder.take_chunks(), std::mem::take(&mut self.uncommitted_entries));
        let least_head = (header.tail + bytes.len() as u64).saturating_sub(header.capacity);
        if open_start < least_head {
            return self.drop_uncommitted(memory, entries);
        }
        self.closed.retain(|(start, _)| *start >= least_head);
        let head = self.closed.front().map_or(open_start, |(start, _)| *start);
        if bytes.is_empty() && head == header.head && is_unfinished == header.is_unfinished {
            return Ok(());
        }
        memory.advance(head, &bytes, is_unfinished)
    }

    /// Long names can make one stack larger than the whole ring.
    fn drop_uncommitted(&mut self, memory: &mut RingMemory, count: u64) -> io::Result<()> {
        if count == 0 {
            return Err(io::Error::other("it is too small for the trace's notes"));
        }
        let time_ns = now_ns();
        if let Some(start) = self.open_start.filter(|&start| start < memory.header().tail) {
            self.closed.push_back((start, time_ns));
        }
        self.open_segment(memory);
        let text = "a stack with its names was too large for the ring, and was dropped";
        self.encoder.write(&Entry::Note(&Note::new(0, text)));
        self.encoder.write(&Entry::Lost { time_ns: time_ns.0, kind: Loss::DroppedEvents, count });
        self.commit(memory)
    }

    pub fn finish(
        &mut self,
        memory: &mut RingMemory,
        time_ns: Nanos,
        is_crash: bool,
    ) -> io::Result<()> {
        // On its own, so that it is not dropped together with a stack that is too large.
        self.flush(memory)?;
        self.add(&Entry::End { time_ns: time_ns.0 });
        self.is_finished = !is_crash;
        self.commit(memory)
    }
}
