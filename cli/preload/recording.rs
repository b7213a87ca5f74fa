//! Whether this process is being recorded, which each interposed function asks first.

use core::mem::MaybeUninit;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use stackbeat_sampler::{Errno, Sampler, Text, sys};

use crate::channel::{self, Membership};
use crate::origin::Origin;

/// What is learnt as the program starts. It never changes afterwards.
pub struct Recording {
    pub sampler: Sampler,
    pub membership: Membership,
    pub origin: Origin,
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
