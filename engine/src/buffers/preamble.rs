//! What a part of a trace must repeat to stand alone, beyond the definitions that an encoder repeats.

use rustc_hash::FxHashMap;
use stackbeat_format::write::Entry;
use stackbeat_format::{Note, Session, SourceFrame};

use super::Sink;

#[derive(Default)]
pub(crate) struct Preamble {
    session: Session,
    notes: Vec<Note>,
    /// The latest change: its time, and the interval.
    interval: Option<(u64, u64)>,
    /// By module and address, each with the last part that has it. Only `record` writes any.
    symbols: FxHashMap<(u64, u64), (Vec<SourceFrame>, u64)>,
    part: u64,
}

impl Preamble {
    /// Call before writing the entry to `sink`, which gets the symbols that its part lacks for it.
    pub(crate) fn observe(&mut self, entry: &Entry, sink: Option<&mut dyn Sink>) {
        match *entry {
            Entry::Session(session) => self.session = session.clone(),
            Entry::Note(note) => self.notes.push(note.clone()),
            Entry::Interval { time_ns, interval_ns } => {
                self.interval = Some((time_ns, interval_ns))
            }
            Entry::Symbol { module, address, frames } => {
                self.symbols.insert((module, address), (frames.into(), self.part));
            }
            _ => {}
        }
        let Some(sink) = sink.filter(|_| !self.symbols.is_empty()) else { return };
        entry.for_each_address(|module, address| {
            if let Some((frames, part)) = self.symbols.get_mut(&(module.id, address))
                && std::mem::replace(part, self.part) != self.part
            {
                sink.write(&Entry::Symbol { module: module.id, address, frames });
            }
        });
    }

    /// Begins a part.
    pub(crate) fn repeat(&mut self, sink: &mut dyn Sink) {
        self.part += 1;
        sink.write(&Entry::Session(&self.session));
        self.notes.iter().for_each(|note| sink.write(&Entry::Note(note)));
        if let Some((time_ns, interval_ns)) = self.interval {
            sink.write(&Entry::Interval { time_ns, interval_ns });
        }
    }
}
