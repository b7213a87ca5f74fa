//! Gives a channel its memory, moves it to new memory in a forked child, and unmaps it.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};

use super::doorbell::Doorbell;
use super::head::ChannelHead;
use super::settings::Settings;
use super::{Channel, Geometry, Private};
use crate::sys::{self, Errno};
use crate::units::ProcessId;

impl Channel {
    /// Readies the memory of a shared channel, before the recorder is given it.
    ///
    /// # Safety
    /// It must be mapped, and its file have a channel's size.
    pub unsafe fn prepare(address: usize) {
        // SAFETY: the caller vouches for the memory, and any bytes are a head.
        unsafe { &*(address as *const ChannelHead) }.set_guards();
    }

    /// Makes a private channel. A recorder's has the doorbell of its processes.
    pub fn create(
        geometry: Geometry,
        settings: Settings,
        doorbell: Option<&'static Doorbell>,
    ) -> Result<Self, Errno> {
        let channel = Self::without_memory(geometry, settings, doorbell, false)?;
        channel.address.store(sys::map(channel.bytes(), None)?, Relaxed);
        Ok(channel)
    }

    /// Makes the channel of a recorded process.
    ///
    /// # Safety
    /// As for [`Self::move_to`].
    pub unsafe fn shared_at(
        (address, process): (usize, ProcessId),
        (geometry, settings): (Geometry, Settings),
        doorbell: &'static Doorbell,
    ) -> Result<Self, Errno> {
        let channel = Self::without_memory(geometry, settings, Some(doorbell), true)?;
        // SAFETY: the caller vouches for the memory.
        unsafe { channel.move_to(address, process) };
        Ok(channel)
    }

    fn without_memory(
        geometry: Geometry,
        settings: Settings,
        shared_doorbell: Option<&'static Doorbell>,
        is_shared: bool,
    ) -> Result<Self, Errno> {
        if !geometry.is_within_limits() {
            return Err(Errno(libc::EINVAL));
        }
        let private = sys::map(size_of::<Private>(), None)?;
        let (address, process) = (AtomicUsize::new(0), AtomicU32::new(1));
        Ok(Self { address, private, shared_doorbell, is_shared, process, geometry, settings })
    }

    /// Has a shared channel go on in new memory, as the process with that id.
    ///
    /// # Safety
    /// The memory must have the geometry's `shared_bytes`, and be new. No other thread may use the
    /// channel meanwhile.
    pub unsafe fn move_to(&self, address: usize, process: ProcessId) {
        self.address.store(address, Relaxed);
        self.process.store(process.0, Relaxed);
        // SAFETY: the mirror lies in that memory, and the caller keeps other threads away.
        unsafe { self.catalog().set_mirror((address + self.geometry.mirror_offset()) as _) };
    }

    fn bytes(&self) -> usize {
        match self.is_shared {
            true => self.geometry.shared_bytes(),
            false => self.geometry.private_bytes(self.watch_capacity()),
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        let (geometry, bytes) = (self.geometry, self.bytes());
        let rooms = self.private().rooms.iter().take(geometry.slots);
        let rooms = rooms.map(|room| (room.load(Relaxed), geometry.copy_words() * 8));
        // SAFETY: every reference into these mappings borrows from `self`.
        unsafe {
            for (address, bytes) in rooms.chain([(self.address(), bytes)]).filter(|it| it.0 != 0) {
                sys::unmap(address, bytes);
            }
            self.catalog().unmap();
            sys::unmap(self.private, size_of::<Private>());
        }
    }
}
