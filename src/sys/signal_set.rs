//! Sets of signals, as the kernel has them.

use core::ffi::c_int;

pub use crate::arch::SignalSet;
use crate::sys;

/// The signals that a bad read raises.
pub const FAULT_SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];

/// Whether one of [`FAULT_SIGNALS`] came from elsewhere, and not from the interrupted instruction.
pub(crate) fn is_sent(info: &libc::siginfo_t) -> bool {
    info.si_code <= 0 || (info.si_signo, info.si_code) == (libc::SIGBUS, libc::BUS_MCEERR_AO)
}

/// For each [`BriefBlock`] and signal, the set that ends it. A handler knows it by its address.
static UNBLOCKING_SETS: [[SignalSet; 64]; 2] = {
    let mut sets = [SignalSet::EMPTY; 64];
    let mut index = 0;
    while index < sets.len() {
        sets[index] = SignalSet::of(index as c_int + 1);
        index += 1;
    }
    [sets; 2]
};

/// A set of libc's. On 32-bit Android, `sigset_t` holds only the first 32 signals.
///
/// # Safety
/// It must be plain numbers that start as the kernel's set does.
pub unsafe trait LibcSet: Sized {
    const SHARED_BYTES: usize = if size_of::<Self>() < 8 { size_of::<Self>() } else { 8 };
}

// SAFETY: every libc lays it out so.
unsafe impl LibcSet for libc::sigset_t {}
// SAFETY: this is bionic's `sigset64_t`.
unsafe impl LibcSet for [u32; 2] {}

impl SignalSet {
    pub const EMPTY: Self = Self(0);
    pub(crate) const FAULTS: Self = Self::of(FAULT_SIGNALS[0]).with(FAULT_SIGNALS[1]);
    /// All but those that an instruction raises, which kill a thread that has them blocked.
    pub const ASYNCHRONOUS: Self = Self(
        !Self::FAULTS
            .with(libc::SIGILL)
            .with(libc::SIGFPE)
            .with(libc::SIGTRAP)
            .with(libc::SIGSYS)
            .0,
    );

    pub const fn of(signal: c_int) -> Self {
        Self(1 << (signal.wrapping_sub(1) & 63))
    }

    pub const fn with(self, signal: c_int) -> Self {
        Self(self.0 | Self::of(signal).0)
    }

    pub const fn without(self, signal: c_int) -> Self {
        Self(self.0 & !Self::of(signal).0)
    }

    pub const fn has(self, signal: c_int) -> bool {
        self.0 & Self::of(signal).0 != 0
    }

    pub fn from_libc<Set: LibcSet>(set: &Set) -> Self {
        let mut bytes = [0; 8];
        // SAFETY: both have that many bytes, and a set has no padding.
        unsafe { bytes.as_mut_ptr().copy_from(core::ptr::from_ref(set).cast(), Set::SHARED_BYTES) };
        Self(u64::from_le_bytes(bytes))
    }

    pub fn to_libc<Set: LibcSet>(self) -> Set {
        // SAFETY: both have that many bytes, and any bits are a valid set.
        unsafe {
            let mut set: Set = core::mem::zeroed();
            (&raw mut set).cast::<u8>().copy_from(self.0.to_le_bytes().as_ptr(), Set::SHARED_BYTES);
            set
        }
    }

    /// The signals that wait for this thread to unblock them.
    pub fn pending() -> Self {
        let mut set = Self::EMPTY;
        // SAFETY: the kernel writes one set of the stated size.
        let _ = unsafe {
            sys::call(libc::SYS_rt_sigpending, [&raw mut set as usize, size_of::<Self>()])
        };
        set
    }

    /// Changes this thread's mask as `sigprocmask` does, and returns the mask it had.
    pub fn apply(&self, how: c_int) -> Self {
        let mut old = Self::EMPTY;
        let arguments = [
            how as usize,
            core::ptr::from_ref(self) as usize,
            &raw mut old as usize,
            size_of::<Self>(),
        ];
        // SAFETY: both pointers are to sets of the stated size.
        let _ = unsafe { sys::call(libc::SYS_rt_sigprocmask, arguments) };
        old
    }
}

/// A single call across which we have blocked the sampling signal. One that was held back meanwhile
/// still makes a good sample, unlike one that the host held back.
#[derive(Clone, Copy)]
pub enum BriefBlock {
    OwnWork,
    Fork,
}

impl BriefBlock {
    /// Unblocks the signal; 0 is no signal.
    pub fn end(self, signal: c_int) {
        if let Some(set) = UNBLOCKING_SETS[self as usize].get((signal as usize).wrapping_sub(1)) {
            set.apply(libc::SIG_UNBLOCK);
        }
    }
}

/// Whether a set that was given to the kernel came from [`BriefBlock::end`].
#[inline]
pub(crate) fn ends_brief_block(set: *const SignalSet) -> bool {
    UNBLOCKING_SETS.as_flattened().as_ptr_range().contains(&set)
}

/// The same for a block across `fork`.
#[inline]
pub(crate) fn ends_fork(set: *const SignalSet) -> bool {
    UNBLOCKING_SETS[BriefBlock::Fork as usize].as_ptr_range().contains(&set)
}
