//! All that depends on the processor, below the system calls of `sys`. Each architecture offers the
//! same names.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "aarch64")]
pub use aarch64::*;

#[cfg(target_arch = "arm")]
mod arm;
#[cfg(target_arch = "arm")]
pub use arm::*;

#[cfg(any(target_arch = "aarch64", target_arch = "arm"))]
mod arm_system_calls;

#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

#[cfg(not(all(
    any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "arm"),
    any(target_os = "linux", target_os = "android"),
)))]
compile_error!("Stackbeat supports Linux and Android, on x86_64, arm64 and 32-bit Arm");

const IS_X86_64: bool = cfg!(target_arch = "x86_64");
const IS_ARM64: bool = cfg!(target_arch = "aarch64");

/// The smallest unit in which memory is mapped and protected.
pub const PAGE: u64 = 4096;
/// On x86_64, Android's emulator pretends to have pages of 16 KB. An arm64 kernel, which may also run
/// a 32-bit program, is built for pages of 4, 16 or 64 KB.
pub const LARGEST_PAGE: u64 = if IS_X86_64 { 16 << 10 } else { 64 << 10 };
/// How far below the stack pointer a function may keep data.
pub const RED_ZONE: u64 = if IS_X86_64 { 128 } else { 0 };
/// What the vDSO calls `clock_gettime`.
pub const VDSO_CLOCK: &[u8] =
    if IS_ARM64 { b"__kernel_clock_gettime\0" } else { b"__vdso_clock_gettime\0" };

/// Only arm64's pointers have tags.
#[cfg(not(target_arch = "aarch64"))]
mod tags {
    #[inline]
    pub fn untagged(address: u64) -> u64 {
        address
    }

    pub fn learn_processor() {}

    #[inline]
    pub fn suspend_tag_checks() {}
}
#[cfg(not(target_arch = "aarch64"))]
pub use tags::*;

impl Context {
    /// # Safety
    /// `raw` must be a running handler's third argument, with no other reference to it in use.
    #[inline]
    pub unsafe fn from_raw<'a>(raw: *mut core::ffi::c_void) -> &'a mut Self {
        // SAFETY: the kernel's structure starts with the fields of ours, and is aligned for them.
        unsafe { &mut *raw.cast() }
    }

    /// How much of the alternate stack lies below `address`, if that is on it.
    #[inline]
    pub(crate) fn alternate_stack_below(&self, address: usize) -> Option<usize> {
        let room = untagged(address as u64).wrapping_sub(untagged(self.stack.ss_sp.addr() as u64));
        (room < self.stack.ss_size as u64).then_some(room as usize)
    }
}

/// One bit for each of the signals 1 to 64, as in the kernel's `ucontext`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct SignalSet(pub u64);

/// Asks the kernel whether a word can be read, at no risk of a fault.
pub fn is_readable(address: u64) -> bool {
    // The kernel copies the set in before it rejects the operation. Every sandbox allows this call.
    const NO_OPERATION: usize = i32::MAX as usize;
    let can_copy = |address: u64| {
        let Ok(address) = usize::try_from(address) else { return false };
        let arguments = [NO_OPERATION, address, 0, size_of::<SignalSet>(), 0, 0];
        // SAFETY: the call fails either way, and changes nothing.
        unsafe { syscall(libc::SYS_rt_sigprocmask, arguments) == -libc::EINVAL as isize }
    };
    // The kernel may refuse a tag or insist on it, as the process has chosen.
    can_copy(address) || (untagged(address) != address && can_copy(untagged(address)))
}

/// Writes a pointer in one step. A fault gives false, provided that it reaches our fault handler.
///
/// # Safety
/// The address must be aligned, and its word ours to change.
pub unsafe fn guarded_store(address: *mut usize, value: usize) -> bool {
    // SAFETY: the caller vouches for the word, and `store` writes no other.
    unsafe { store(address, value, 1) != 0 }
}
