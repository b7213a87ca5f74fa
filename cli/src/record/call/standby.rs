//! Calls the library's standby thread, by a signal that would be fatal if any other thread got it.

use std::ffi::c_int;

use anyhow::{Context, Result};
use nix::errno::Errno;
use stackbeat_engine::attach::{CALL_SIGNAL, Call, STANDBY_THREAD};

use super::process::Process;

/// The library's threads block these among others, and an ordinary thread does not.
const ALWAYS_BLOCKED: [c_int; 6] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGWINCH];

/// The start of a `siginfo_t` from `sigqueue`.
#[repr(C)]
struct QueuedSignal {
    signal: c_int,
    errno: c_int,
    code: c_int,
    #[cfg(target_pointer_width = "64")]
    padding: c_int,
    pid: libc::pid_t,
    uid: libc::uid_t,
    value: usize,
    rest: [c_int; 26],
}

const _: () = assert!(size_of::<QueuedSignal>() >= size_of::<libc::siginfo_t>());

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Readiness {
    Waiting,
    /// The signal stays queued until the thread waits again.
    Busy,
}

/// `None` for a thread that only has the name.
fn readiness(process: &Process, tid: u32) -> Option<Readiness> {
    let status = process.thread_status(tid).ok()?;
    let blocks = |signal| status.has_signal("SigBlk", signal);
    if !ALWAYS_BLOCKED.into_iter().all(blocks) {
        return None;
    }
    // For the length of a `sigtimedwait`, the kernel shows the awaited signal as unblocked.
    if blocks(CALL_SIGNAL) {
        Some(Readiness::Busy)
    } else if process.waits_for_signal(tid) != Some(false) {
        Some(Readiness::Waiting)
    } else {
        // Another recorder's call may have woken it between the two looks.
        let status = process.thread_status(tid).ok()?;
        status.has_signal("SigBlk", CALL_SIGNAL).then_some(Readiness::Busy)
    }
}

/// A thread that the standby thread starts has its name for a moment, so the oldest is taken.
fn find_thread(process: &Process) -> Option<u32> {
    let named = process.threads_named(STANDBY_THREAD.to_bytes()).into_iter();
    let ready = named.filter_map(|tid| Some((readiness(process, tid)?, tid)));
    ready.min_by(|one, other| one.0.cmp(&other.0)).map(|(_, tid)| tid)
}

pub fn is_offered(process: &Process) -> bool {
    find_thread(process).is_some()
}

pub fn call(process: &Process, call: Call) -> Result<()> {
    let tid = find_thread(process).with_context(|| format!("{process} is on standby no longer"))?;
    let info = QueuedSignal {
        signal: CALL_SIGNAL,
        errno: 0,
        code: libc::SI_QUEUE,
        #[cfg(target_pointer_width = "64")]
        padding: 0,
        pid: std::process::id() as libc::pid_t,
        uid: rustix::process::getuid().as_raw(),
        value: call.0 as usize,
        rest: [0; 26],
    };
    // SAFETY: the kernel only reads a `siginfo_t`, and `info` is at least as long.
    let result = unsafe {
        libc::syscall(libc::SYS_rt_tgsigqueueinfo, process.pid, tid, CALL_SIGNAL, &raw const info)
    };
    Errno::result(result).map(drop).with_context(|| format!("cannot signal {process}"))
}
