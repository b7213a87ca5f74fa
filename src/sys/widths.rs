//! The system calls and structures that a 32-bit kernel has in other forms, for 64-bit file sizes.

#[cfg(target_pointer_width = "64")]
pub use libc::{SYS_fcntl as FCNTL, SYS_mmap as MMAP, flock as FileLock, stat as FileStatus};
#[cfg(target_pointer_width = "32")]
pub use libc::{
    SYS_fcntl64 as FCNTL, SYS_fstatat64 as FSTATAT, SYS_mmap2 as MMAP, flock64 as FileLock,
    stat64 as FileStatus,
};

/// The libc crate lacks this number for Android on arm64.
#[cfg(target_pointer_width = "64")]
pub(crate) const FSTATAT: core::ffi::c_long = if cfg!(target_arch = "aarch64") { 79 } else { 262 };
