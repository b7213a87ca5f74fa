//! The markers of a recorded process, which wait for the recorder in cells of their own. So a burst of
//! them takes no slot from a sample. A cell's life is that of a notice's slot.

use core::sync::atomic::Ordering::Release;
use core::sync::atomic::{AtomicU32, AtomicU64};

use stackbeat_format::Loss;

use super::Channel;
use crate::slots::{SlotOwner, Slots};
use crate::sys;
use crate::units::{Nanos, ThreadId, Tid};

/// So many markers can wait for a logger. Further ones are counted as dropped.
pub const MAX_WAITING_MARKERS: usize = 4096;
pub const MAX_MARKER_NAME_BYTES: usize = 256;

/// It lies in the head, so that the recorder touches no cell of a process that has no markers.
#[repr(C)]
pub struct MarkerCounts {
    pub claims: AtomicU32,
    /// Grows before a cell is claimed, and again once it is published.
    pub changes: AtomicU64,
}

/// Plain numbers, so any bytes are one.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct MarkerCell {
    pub start_ns: Nanos,
    pub end_ns: Nanos,
    pub thread: ThreadId,
    pub tid: Tid,
    pub name_length: u16,
    pub is_span: u16,
    pub name: [u8; MAX_MARKER_NAME_BYTES],
    /// It ends at its first zero.
    pub thread_name: [u8; 256],
}

impl Channel {
    /// Does nothing in a private channel, which has no cells.
    pub fn post_marker(&self, marker: &MarkerCell) {
        if !self.is_shared {
            return;
        }
        let (counts, start) =
            (&self.head().markers, self.address() + self.geometry.marker_states_offset());
        // SAFETY: a shared channel has that many atomic words there.
        let states = unsafe { core::slice::from_raw_parts(start as _, MAX_WAITING_MARKERS) };
        let cells = Slots { states, claims: &counts.claims, ..self.slots() };
        counts.changes.fetch_add(1, Release);
        match cells.claim(SlotOwner::new(self.process(), marker.tid)) {
            Some(claim) => {
                let cell = self.address() + self.geometry.marker_offset(claim.index());
                // SAFETY: the cell is aligned, inside the channel, and ours until it is published.
                unsafe { (cell as *mut MarkerCell).write(*marker) };
                claim.publish_notice();
                counts.changes.fetch_add(1, Release);
            }
            None => _ = self.losses().count(Loss::DroppedMarkers),
        }
        if cells.post_if_needed() {
            sys::futex_wake(&self.doorbell().semaphore);
        }
    }
}
