//! Copies a guest's markers out of their cells, and logs those that a sound process could have written.

use std::sync::atomic::Ordering::Acquire;

use stackbeat_format::write::Entry;
use stackbeat_format::{Loss, Marker, Thread};
use stackbeat_sampler::{Channel, MarkerCell, SlotState, Slots, ThreadId, ensure};

use super::guest::{Guest, thread_id};
use crate::entries::EntryWriter;

impl Guest {
    fn marker_cells<'a>(&'a self, channel: &'a Channel) -> Slots<'a> {
        let states = self.memory.marker_states(&self.geometry);
        Slots { states, claims: &self.memory.head().markers.claims, ..channel.slots() }
    }

    /// Call before the survey of its slots. Returns whether any cell was full.
    pub fn log_markers(&mut self, out: &mut EntryWriter) -> bool {
        let changes = self.memory.head().markers.changes.load(Acquire);
        let is_new = std::mem::replace(&mut self.marker_changes, changes) != changes;
        if !(is_new || self.is_due && changes != 0) {
            return false;
        }
        let (cells, mut found, mut unsound) = (self.marker_cells(out.channel), false, 0);
        cells.restart_claims();
        for (index, _, state) in cells.survey() {
            if !matches!(state, SlotState::Free | SlotState::Busy) {
                let cell = self.read_marker(index).filter(|_| state == SlotState::Notice);
                cells.free(index);
                unsound += u64::from(cell.and_then(|cell| self.log_marker(&cell, out)).is_none());
                found = true;
            }
        }
        out.channel.losses().add(Loss::DroppedMarkers, unsound);
        self.is_damaged |= unsound != 0;
        found
    }

    /// How many it was writing when it ended.
    pub fn unfinished_markers(&self, channel: &Channel) -> u64 {
        if self.marker_changes == 0 {
            return 0;
        }
        self.marker_cells(channel).survey().filter(|cell| cell.2 != SlotState::Free).count() as u64
    }

    fn read_marker(&self, index: usize) -> Option<MarkerCell> {
        let offset = self.geometry.marker_offset(index);
        let words = self.memory.words(offset, size_of::<MarkerCell>() / 8)?;
        // SAFETY: it is our own copy, of that size. A cell is numbers, so any bytes are one.
        Some(unsafe { words.as_ptr().cast::<MarkerCell>().read() })
    }

    /// `None` if no sound process writes such a cell.
    fn log_marker(&self, cell: &MarkerCell, out: &mut EntryWriter) -> Option<()> {
        let name = cell.name.get(..cell.name_length.into())?;
        ensure!(!name.is_empty() && cell.thread != ThreadId(0));
        let end_ns = self.plausible_time(cell.end_ns).0;
        let marker = &match cell.is_span {
            0 => Marker::instant(name, end_ns),
            _ => Marker::span(name, self.plausible_time(cell.start_ns).0, end_ns),
        };
        let process = out.state.process(self.id)?;
        let id = thread_id(self.id, cell.thread).0;
        let thread = Thread::new(id, process.id, cell.tid.0, &cell.thread_name);
        let thread = &out.state.thread_names.complete(thread);
        out.sink.write(&Entry::Marker { process, thread, marker });
        Some(())
    }
}
