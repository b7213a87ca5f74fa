//! The contents of a channel's slots. [`Slots`](crate::Slots) says who may touch which.

use core::slice::from_raw_parts_mut;
use core::sync::atomic::Ordering::Relaxed;

use stackbeat_format::Outcome;

use super::Channel;
use super::payload::{Header, JumpBuffer, Payload};
use crate::slots::{Claim, SlotOwner};
use crate::sys;

#[derive(Clone, Copy)]
pub struct Pool<'a>(pub(super) &'a Channel);

impl<'a> Pool<'a> {
    /// `None` if no slot is free.
    #[inline]
    pub fn claim(self, owner: SlotOwner) -> Option<(Claim<'a>, Payload<'a>)> {
        self.with_payload(self.0.slots().claim(owner)?)
    }

    /// Takes over a deferred sample, unless another thread has.
    pub fn adopt(self, index: usize) -> Option<(Claim<'a>, Payload<'a>, Outcome)> {
        let (claim, outcome) = self.0.slots().adopt(index)?;
        self.with_payload(claim).map(|(claim, payload)| (claim, payload, outcome))
    }

    #[inline]
    fn with_payload(self, claim: Claim<'a>) -> Option<(Claim<'a>, Payload<'a>)> {
        // SAFETY: the slot is newly ours.
        let payload = unsafe { self.payload(claim.index()) }?;
        Some((claim, payload))
    }

    /// # Safety
    /// The slot's state must give it to the caller, who must hold no other payload of it.
    #[inline]
    pub unsafe fn payload(self, index: usize) -> Option<Payload<'a>> {
        let (address, geometry) = (self.0.address(), &self.0.geometry);
        let parts = geometry.slot(index)?;
        // SAFETY: the parts are aligned, apart and inside the slot, and any bytes are valid there.
        // A recorder never writes them.
        Some(unsafe {
            Payload {
                header: &mut *((address + parts.header) as *mut Header),
                words: from_raw_parts_mut((address + parts.words) as _, geometry.words()),
                text: from_raw_parts_mut((address + parts.text) as _, geometry.text_bytes),
            }
        })
    }

    #[inline]
    pub(crate) fn jump_buffer(self, index: usize) -> Option<&'a JumpBuffer> {
        let address = self.0.address() + self.0.geometry.slot(index)?.jump_buffer;
        // SAFETY: it is aligned, inside the slot, atomic, and no part of the payload.
        Some(unsafe { &*(address as *const JumpBuffer) })
    }

    /// The slot's room for a copy of a stack; empty if it has none.
    ///
    /// # Safety
    /// The slot's state must give it to the caller, who must hold no other reference to that room.
    pub unsafe fn copy(self, index: usize) -> &'a mut [u64] {
        let Self(channel @ Channel { geometry, .. }) = self;
        let start = match channel.is_shared {
            true if index < geometry.slots => channel.address() + geometry.copy_offset(index),
            true => 0,
            false => channel.private().rooms.get(index).map_or(0, |room| room.load(Relaxed)),
        };
        if start == 0 {
            return &mut [];
        }
        // SAFETY: it is aligned, mapped, and apart from all else.
        unsafe { from_raw_parts_mut(start as *mut u64, geometry.copy_words()) }
    }

    /// Like [`copy`](Self::copy), but it gives the slot a room if there is memory for one.
    ///
    /// # Safety
    /// As for [`copy`](Self::copy).
    pub(crate) unsafe fn room_for_copy(self, index: usize) -> &'a mut [u64] {
        let room = self.0.private().rooms.get(index).filter(|_| !self.0.is_shared);
        if let Some(room) = room.filter(|room| room.load(Relaxed) == 0) {
            room.store(sys::map(self.0.geometry.copy_words() * 8, None).unwrap_or(0), Relaxed);
        }
        // SAFETY: the caller has the slot.
        unsafe { self.copy(index) }
    }
}
