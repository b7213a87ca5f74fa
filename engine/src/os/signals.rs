//! Takes blocked signals, and children's changes of state, from the kernel's queues.
//!
//! nix and rustix will not do: neither has a safe `sigtimedwait`, nix's `waitid` fails for a child
//! that a real-time signal killed, and rustix's does not say which child it was.

use std::ffi::c_int;

use stackbeat_sampler::{Nanos, SignalSet, sys};

/// `siginfo_t`, with its union read as that of a signal about a process.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct SignalInfo {
    pub signal: c_int,
    errno: c_int,
    pub code: c_int,
    #[cfg(target_pointer_width = "64")]
    padding: c_int,
    /// The sender or the child, if `code` says that there is one.
    pub pid: libc::pid_t,
    uid: libc::uid_t,
    /// A child's exit code, or the signal that stopped or killed it.
    pub status: c_int,
    rest: [c_int; 26],
    alignment: [libc::siginfo_t; 0],
}

const _: () = assert!(size_of::<SignalInfo>() >= size_of::<libc::siginfo_t>());

impl SignalInfo {
    /// The value of a queued signal, which lies where a child's status does.
    pub fn value(&self) -> u64 {
        let high = if cfg!(target_pointer_width = "64") { self.rest[0] as u32 } else { 0 };
        u64::from(high) << 32 | u64::from(self.status as u32)
    }
}

/// The next of these blocked signals; `None` if the time is up or the wait is interrupted, as by a
/// stop. It asks libc, so that under `record` the preload library can keep its own signals.
pub fn take_signal(set: SignalSet, timeout_ns: Nanos) -> Option<SignalInfo> {
    let (mut info, timeout) = (SignalInfo::default(), sys::timespec(timeout_ns));
    // SAFETY: the call reads the set and the timeout. `info` has room for what it writes.
    let signal = unsafe { libc::sigtimedwait(&set.to_libc(), (&raw mut info).cast(), &timeout) };
    (signal > 0).then_some(info)
}

/// A change of state that `waitid` finds at once with these options: of that child, or of any.
pub fn child_change(child: Option<libc::pid_t>, options: c_int) -> Option<SignalInfo> {
    let (among, pid) = child.map_or((libc::P_ALL, 0), |pid| (libc::P_PID, pid));
    let (mut info, options) = (SignalInfo::default(), (options | libc::WNOHANG) as usize);
    let arguments = [among as usize, pid as usize, &raw mut info as usize, options];
    // SAFETY: `info` has room for what the kernel writes.
    unsafe { sys::call(libc::SYS_waitid, arguments) }.ok()?;
    (info.pid != 0).then_some(info)
}
