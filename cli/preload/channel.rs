//! Gives each process a channel of its own, which only it and the recorder map.
//!
//! The kernel keeps that memory from a child, however it is made. One that `fork` made gets its own.
//! In any other, private memory stands in for it.

use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU8};

use stackbeat_sampler::calls::area::Area;
use stackbeat_sampler::sys::{self, Succession};
use stackbeat_sampler::{
    Channel, Descriptor, Doorbell, Errno, Greeting, Invitation, Nanos, ProcessId, Settings, Text,
    calls,
};

use crate::handover::{Connection, MemoryFile};

/// Well within the recorder's queue of callers.
const ARRIVALS_FOR_EACH_RING: u32 = 16;
/// How long a process waits for the recorder, in steps of a millisecond.
const PATIENCE_MS: u32 = 500;
/// Without the files a whole service may go unsampled, so this wait is longer.
const BORROWING_PATIENCE_NS: Nanos = Nanos::from_secs(3);

/// What lies at the channel's address.
mod backing {
    pub const NOTHING: u8 = 0;
    pub const STAND_IN: u8 = 1;
    pub const SHARED: u8 = 2;
}

static UNSTARTED: AtomicU8 = AtomicU8::new(backing::NOTHING);
/// On a page that the kernel clears in each child.
static BACKING: AtomicPtr<AtomicU8> = AtomicPtr::new((&raw const UNSTARTED).cast_mut());

#[inline]
fn backing() -> &'static AtomicU8 {
    // SAFETY: it points to a static, or to a page that is never unmapped.
    unsafe { &*BACKING.load(Acquire) }
}

/// Whether the recorder reads what this process writes to its channel.
#[inline]
pub fn is_shared() -> bool {
    backing().load(Relaxed) == backing::SHARED
}

fn advise(address: usize, bytes: usize, advice: i32) -> bool {
    // SAFETY: no advice that is given here changes this process's memory.
    unsafe { sys::call(libc::SYS_madvise, [address, bytes, advice as usize]) }.is_ok()
}

/// Maps the file, or else private memory. `old` is the address that the channel has had, or 0.
fn map_near(old: usize, bytes: usize, file: Option<&Descriptor>) -> Result<usize, Errno> {
    match old {
        0 => sys::map(bytes, file),
        // SAFETY: it goes over nothing.
        _ => unsafe { sys::map_successor(Succession::Near(old), bytes, file) },
    }
}

pub struct Membership {
    invitation: Invitation,
    doorbell: &'static Doorbell,
    /// A copy, since servers write over their arguments.
    command: [u8; 512],
    /// False before Linux 4.14. There a child has its parent's channel until `fork` replaces it.
    clears_backing: bool,
}

impl Membership {
    /// `command` describes the program, in as much detail as the settings ask for.
    pub fn open(
        (invitation, doorbell): (Invitation, &'static Doorbell),
        command: impl Fn(&Settings) -> [u8; 512],
    ) -> Result<Self, Errno> {
        let page = sys::map(1, None)?;
        BACKING.store(page as *mut AtomicU8, Release);
        let clears_backing = advise(page, 1, libc::MADV_WIPEONFORK);
        Ok(Self { invitation, doorbell, command: command(&invitation.settings), clears_backing })
    }

    pub fn command(&self) -> &[u8] {
        self.command.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    pub fn doorbell(&self) -> &'static Doorbell {
        self.doorbell
    }

    fn bytes(&self) -> usize {
        self.invitation.geometry.shared_bytes()
    }

    /// The channel of a program that has just started.
    pub fn join(&self) -> Result<Channel, Errno> {
        let Invitation { geometry, settings, .. } = self.invitation;
        let memory = self.share_memory(0)?;
        // SAFETY: the memory is new, and no other thread runs yet.
        let channel = unsafe { Channel::shared_at(memory, (geometry, settings), self.doorbell) }?;
        self.announce(&channel);
        Ok(channel)
    }

    /// In the child of `fork`. If it fails, the channel needs a [stand-in](Self::keep_mapped).
    pub fn rejoin(&self, channel: &Channel) -> Result<(), Errno> {
        let (address, process) = self.share_memory(channel.address())?;
        // SAFETY: the memory is new, and the child has one thread.
        unsafe { channel.move_to(address, process) };
        self.announce(channel);
        Ok(())
    }

    /// In the child of `fork`: lets go of what it has from its parent.
    pub fn leave(&self, channel: &Channel) {
        if backing().swap(backing::NOTHING, Relaxed) != backing::NOTHING {
            // SAFETY: the channel is not used again before it has moved.
            unsafe { sys::unmap(channel.address(), self.bytes()) };
        }
        Area::leave();
    }

    /// Returns false if the channel has no memory, and none can be had.
    #[inline]
    pub fn keep_mapped(&self, channel: &Channel) -> bool {
        backing().load(Relaxed) != backing::NOTHING || self.map_stand_in(channel)
    }

    #[cold]
    fn map_stand_in(&self, channel: &Channel) -> bool {
        let Ok(address) = map_near(channel.address(), self.bytes(), None) else { return false };
        // SAFETY: the memory is new. A child comes here before it can start a thread.
        unsafe { channel.move_to(address, channel.process()) };
        backing().store(backing::STAND_IN, Relaxed);
        Area::leave();
        true
    }

    /// Returns the memory's address, and the process's id. The recorder hears of a failure.
    fn share_memory(&self, old: usize) -> Result<(usize, ProcessId), Errno> {
        self.try_to_share_memory(old).inspect_err(|&cause| self.doorbell.count_failure(cause))
    }

    /// Gives the recorder time for as long as `attempt` fails with `EAGAIN`.
    fn patiently<T>(&self, attempt: impl Fn() -> Result<T, Errno>) -> Result<T, Errno> {
        for _ in 0..PATIENCE_MS {
            match attempt() {
                Err(Errno(libc::EAGAIN)) if self.doorbell.is_unanswered.load(Relaxed) == 0 => {
                    self.doorbell.ring();
                    sys::sleep(Nanos::from_millis(1));
                }
                result => return result,
            }
        }
        self.doorbell.is_unanswered.store(1, Relaxed);
        attempt()
    }

    fn try_to_share_memory(&self, old: usize) -> Result<(usize, ProcessId), Errno> {
        let connection = self.patiently(|| Connection::open(&self.invitation))?;
        let slots = MemoryFile::new(c"stackbeat-slots", self.bytes())?;
        let counts_calls = self.invitation.settings.has(Settings::CALLS);
        let area =
            counts_calls.then(|| MemoryFile::new(c"stackbeat-calls", Area::BYTES)).transpose()?;
        let process = sys::status(slots.file.0, c"")?.st_ino as u32;
        let address = map_near(old, self.bytes(), Some(&slots.file))?;
        if slots.is_whole() {
            // SAFETY: it is mapped, and has its size.
            unsafe { Channel::prepare(address) };
        }
        if let Err(cause) = self.hand_over(&connection, &slots, area.as_ref()) {
            // SAFETY: nothing refers to it.
            unsafe { sys::unmap(address, self.bytes()) };
            return Err(cause);
        }
        if self.clears_backing {
            advise(address, self.bytes(), libc::MADV_DONTFORK);
        }
        Ok((address, ProcessId(process.max(1))))
    }

    fn hand_over(
        &self,
        connection: &Connection,
        slots: &MemoryFile,
        area: Option<&MemoryFile>,
    ) -> Result<(), Errno> {
        // SAFETY: it has no preconditions.
        let parent_pid = unsafe { libc::getppid() } as u64;
        let (token, command) = (self.invitation.token, self.command);
        let start_ns = sys::clock::now_ns();
        let greeting = Greeting { token, start_ns, parent_pid, purpose: Greeting::JOIN, command };
        connection.send(&greeting, Some(&slots.file), area.map(|area| &area.file))?;
        self.count_arrival();
        // The recorder gives an empty file its size.
        let are_whole = || slots.is_whole() && area.is_none_or(MemoryFile::is_whole);
        self.patiently(|| if are_whole() { Ok(()) } else { Err(Errno(libc::EAGAIN)) })?;
        let uses_processors_counter = self.invitation.settings.has(Settings::PROCESSORS_COUNTER);
        area.map_or(Ok(()), |area| calls::join_recorder(&area.file, uses_processors_counter))
    }

    /// Waits until the recorder has taken the file, which meanwhile keeps its mount busy.
    pub fn offer_library(&self, path: &CStr, file: &Descriptor) -> Result<(), Errno> {
        let (token, mut command) = (self.invitation.token, [0; 512]);
        Text::new(&mut command).push(path.to_bytes());
        let greeting = Greeting {
            token,
            start_ns: Nanos::ZERO,
            parent_pid: 0,
            purpose: Greeting::OFFER_LIBRARY,
            command,
        };
        if self.doorbell.is_unanswered.load(Relaxed) != 0 {
            return Err(Errno(libc::EAGAIN));
        }
        let connection = Connection::open(&self.invitation)?;
        connection.send(&greeting, Some(file), None)?;
        self.count_arrival();
        self.doorbell.ring();
        if !connection.is_answered_within(Nanos::from_millis(PATIENCE_MS.into())) {
            self.doorbell.is_unanswered.store(1, Relaxed);
        }
        Ok(())
    }

    /// Asks the recorder for the library, the invitation and the doorbell.
    pub fn borrow_files(&self) -> Result<[Descriptor; 3], Errno> {
        let (token, purpose, command) = (self.invitation.token, Greeting::BORROW, [0; 512]);
        let greeting = Greeting { token, start_ns: Nanos::ZERO, parent_pid: 0, purpose, command };
        let connection = self.patiently(|| Connection::open_by_name(&self.invitation))?;
        connection.send(&greeting, None, None)?;
        self.count_arrival();
        self.doorbell.ring();
        if self.doorbell.is_unanswered.load(Relaxed) == 0
            && !connection.is_answered_within(BORROWING_PATIENCE_NS)
        {
            self.doorbell.is_unanswered.store(1, Relaxed);
        }
        connection.receive()
    }

    fn count_arrival(&self) {
        let arrivals = self.doorbell.arrivals.fetch_add(1, Release).wrapping_add(1);
        if arrivals.is_multiple_of(ARRIVALS_FOR_EACH_RING) {
            self.doorbell.ring();
        }
    }

    fn announce(&self, channel: &Channel) {
        backing().store(backing::SHARED, Relaxed);
        channel.wake_logger_if_idle();
    }
}
