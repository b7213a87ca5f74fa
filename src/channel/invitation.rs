//! What `record` tells each of its processes, in a file that none of them can change.

use super::Geometry;
use super::settings::Settings;
use crate::sys::{Descriptor, Errno};
use crate::units::Nanos;

const MAGIC: u64 = u64::from_le_bytes(*b"SBinvite");

/// A path or a socket's address, padded with zeros.
pub type Address = [u8; 48];
/// Shows the recorder that a process is one of the command's.
pub type Token = [u8; 16];

/// Numbers with no padding, so that any bytes are one.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Invitation {
    magic: u64,
    pub geometry: Geometry,
    pub settings: Settings,
    pub token: Token,
    pub recorder_uid: u64,
    pub doorbell: Address,
    /// Where to send a channel. The first is a path, which only the recorder's user can follow. The
    /// second is abstract, and so is known only in the recorder's network namespace.
    pub sockets: [Address; 2],
}

impl Invitation {
    /// Where a program finds the files that were borrowed for it. The loader knows a library by its
    /// path, so this is spelt as no host spells that of a descriptor of its own.
    pub const BORROWED_FOLDER: &[u8] = b"/proc/self/./fd/";

    pub fn new(geometry: Geometry, settings: Settings) -> Self {
        let (token, recorder_uid, nowhere) = ([0; 16], 0, [0; size_of::<Address>()]);
        let (doorbell, sockets) = (nowhere, [nowhere; 2]);
        Self { magic: MAGIC, geometry, settings, token, recorder_uid, doorbell, sockets }
    }

    pub fn as_bytes(&self) -> &[u8; size_of::<Self>()] {
        // SAFETY: it has no padding.
        unsafe { &*core::ptr::from_ref(self).cast() }
    }

    pub fn read(file: &Descriptor) -> Result<Self, Errno> {
        let mut bytes = [0; size_of::<Self>()];
        file.read_at(0, &mut bytes)?;
        // SAFETY: any bytes are one.
        let read = unsafe { bytes.as_ptr().cast::<Self>().read_unaligned() };
        let is_valid = read.magic == MAGIC && read.geometry.is_within_limits();
        is_valid.then_some(read).ok_or(Errno(libc::EINVAL))
    }
}

/// What a process sends the recorder, together with its channel and then any area for its calls.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Greeting {
    pub token: Token,
    pub start_ns: Nanos,
    pub parent_pid: u64,
    /// One of the constants below.
    pub purpose: u64,
    /// Padded with zeros.
    pub command: [u8; 512],
}

impl Greeting {
    pub const JOIN: u64 = 0;
    /// It comes with a library in place of a channel, and `command` is the library's path.
    pub const OFFER_LIBRARY: u64 = 1;
    /// It comes with no file, and asks for the preload library, the invitation and the doorbell.
    pub const BORROW: u64 = 2;

    pub fn from_bytes(bytes: &[u8; size_of::<Self>()]) -> Self {
        // SAFETY: it is numbers, so any bytes are one.
        unsafe { bytes.as_ptr().cast::<Self>().read_unaligned() }
    }
}
