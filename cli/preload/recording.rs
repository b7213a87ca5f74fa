//! Whether this process is being recorded, which each interposed function asks first.

use core::ffi::CStr;
use core::mem::MaybeUninit;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use stackbeat_sampler::{Errno, Sampler, Text, sys};

use crate::channel::{self, Membership};

/// What is learnt as the program starts. It never changes afterwards.
pub struct Recording {
    pub sampler: Sampler,
    pub membership: Membership,
    /// `/proc/RECORDER/fd/N`. The invitation is descriptor N + 1.
    pub library: &'static CStr,
    /// The library's device and inode, and the user and group that could open it.
    pub access: [u64; 4],
}

/// Null unless the recording is on.
static STARTED: AtomicPtr<Recording> = AtomicPtr::new(ptr::null_mut());
/// The process that has the timers.
pub static PID: AtomicU32 = AtomicU32::new(0);
/// Set at the end of the start, under `record --instrument`.
pub static COUNTS_CALLS: AtomicBool = AtomicBool::new(false);

pub fn current() -> Option<&'static Recording> {
    started().filter(|it| it.membership.keep_mapped(&it.sampler.channel))
}

/// Unlike [`current`], this may be a child's, whose channel has no memory yet.
pub fn started() -> Option<&'static Recording> {
    // SAFETY: it is null, or a static that no longer changes.
    unsafe { STARTED.load(Acquire).as_ref() }
}

/// The recording, unless the recorder has given it up.
pub fn attended() -> Option<&'static Recording> {
    current().filter(|it| !it.sampler.is_abandoned())
}

/// False in a child that `fork` did not make, which may share our memory but has no timers.
pub fn is_sampled() -> bool {
    sampled().is_some()
}

/// The recording, if the calling process [is sampled](is_sampled).
pub fn sampled() -> Option<&'static Recording> {
    current().filter(|_| PID.load(Relaxed) == sys::process_id())
}

/// Leaves the recording for good.
pub fn turn_off() {
    STARTED.store(ptr::null_mut(), Release);
}

pub fn access_to(library: &CStr) -> Result<[u64; 4], Errno> {
    let file = sys::status(libc::AT_FDCWD, library)?;
    // SAFETY: they have no preconditions.
    Ok(unsafe { [file.st_dev, file.st_ino, libc::geteuid().into(), libc::getegid().into()] })
}

impl Recording {
    /// # Safety
    /// Call only once.
    pub unsafe fn keep(self) -> &'static Self {
        static mut KEPT: MaybeUninit<Recording> = MaybeUninit::uninit();
        let place = &raw mut KEPT;
        // SAFETY: this is the one write, and nothing reads it yet.
        unsafe { (*place).write(self) }
    }

    pub fn turn_on(&'static self) {
        STARTED.store(ptr::from_ref(self).cast_mut(), Release);
    }

    /// Why no new program could load this library. If one tried, its loader would complain.
    pub fn obstacle(&self) -> Option<&'static str> {
        let can_load = access_to(self.library) == Ok(self.access) && !loses_capabilities_at_exec();
        (!can_load).then_some("runs as another user or in a sandbox")
    }

    #[inline(never)]
    pub fn note_unreached(&self, program: &[u8], obstacle: &str) {
        if !channel::is_shared() {
            return self.sampler.channel.doorbell().count_failure(Errno(0));
        }
        let mut message = [0; 512];
        let mut message = Text::new(&mut message);
        let name = if program.is_empty() { b"a program" } else { program };
        message.push(b"not sampled: ").push(name).push(b" ").push(obstacle.as_bytes());
        self.sampler.note(message.as_bytes(), None);
    }
}

/// Root keeps only its bounding set, and with less than the recorder has cannot open its files.
fn loses_capabilities_at_exec() -> bool {
    const TRACE_ANY_PROCESS: usize = 19;
    const VERSION_3: u32 = 0x2008_0522;
    let mut header = [VERSION_3, 0];
    // Effective, permitted and inheritable, for each half of the set.
    let mut sets = [[0_u32; 3]; 2];
    // SAFETY: `capget` writes two halves, and the other calls take no pointer.
    unsafe {
        let is_dropped = |capability| {
            sys::call(libc::SYS_prctl, [libc::PR_CAPBSET_READ as usize, capability]) == Ok(0)
        };
        if libc::geteuid() != 0 || !is_dropped(TRACE_ANY_PROCESS) {
            return false;
        }
        let _ = sys::call(libc::SYS_capget, [&raw mut header as usize, &raw mut sets as usize]);
        let permitted = u64::from(sets[1][1]) << 32 | u64::from(sets[0][1]);
        (0..64).any(|capability| permitted >> capability & 1 == 1 && is_dropped(capability))
    }
}
