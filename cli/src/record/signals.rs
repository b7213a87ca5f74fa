//! The recorder's own signals. It keeps all of them blocked, and takes them from the queue.

use std::ffi::c_int;
use std::io;

use nix::sys::signal::{SigSet, SigmaskHow};
use stackbeat_engine::signals::SignalInfo;
use stackbeat_sampler::{Errno, Nanos, SignalSet, sys};

use crate::output::tell;

/// All but libc's own two.
pub const ALL: SignalSet = SignalSet(u64::MAX).without(32).without(33);
pub const STOPS: SignalSet = SignalSet::of(libc::SIGTSTP).with(libc::SIGTTIN).with(libc::SIGTTOU);
/// How long a queued signal waits for room, in steps of a millisecond.
const QUEUE_PATIENCE_MS: u32 = 100;

/// Returns the mask that this thread had. It asks libc, so that an outer recording can go on sampling.
pub fn block_all() -> io::Result<SignalSet> {
    Ok(SignalSet::from_libc(SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?.as_ref()))
}

/// The actions that run no code of ours.
#[derive(Clone, Copy, PartialEq)]
#[repr(usize)]
pub enum Disposition {
    Default = libc::SIG_DFL,
    Ignore = libc::SIG_IGN,
}

/// Sets the signal's action if one is given, and returns whether the signal was ignored until then.
/// It is async-signal-safe.
fn exchange_action(signal: c_int, new: Option<Disposition>) -> bool {
    // SAFETY: the structures are all numbers, and the new one installs no handler.
    unsafe {
        let mut old: libc::sigaction = std::mem::zeroed();
        let new = new.map(|new| libc::sigaction { sa_sigaction: new as usize, ..old });
        libc::sigaction(signal, new.as_ref().map_or(std::ptr::null(), |new| new), &mut old);
        old.sa_sigaction == libc::SIG_IGN
    }
}

pub fn is_ignored(signal: c_int) -> bool {
    exchange_action(signal, None)
}

pub fn set_disposition(signal: c_int, disposition: Disposition) {
    exchange_action(signal, Some(disposition));
}

/// Who sent the signal; 0 for the kernel, or for a process outside our pid namespace.
pub fn sender(info: &SignalInfo) -> libc::pid_t {
    if matches!(info.code, libc::SI_USER | libc::SI_QUEUE | libc::SI_TKILL) { info.pid } else { 0 }
}

/// Stops or ends this process, as the signal's default action does.
pub fn raise_with_default_action(signal: c_int) {
    let _ = sys::signal_thread(sys::thread_id(), signal);
    set_disposition(signal, Disposition::Default);
    SignalSet::of(signal).apply(libc::SIG_UNBLOCK).apply(libc::SIG_SETMASK);
}

/// Whether it is a Ctrl-C or a `kill -INT`. A shell has its background jobs ignore the first.
pub fn is_interruption(info: &SignalInfo) -> bool {
    info.signal == libc::SIGINT && !(info.code == libc::SI_KERNEL && is_ignored(libc::SIGINT))
}

/// A queued signal keeps its value and its sender. The kernel lets no other kind name its sender.
pub fn send(target: libc::pid_t, info: &SignalInfo) {
    let signal = info.signal;
    if info.code >= 0 || info.code == libc::SI_TKILL {
        // The kernel reads the number as signed, and so a negative one still names a group.
        let _ = sys::signal_process(target as u32, signal);
        return;
    }
    let arguments = [target as usize, signal as usize, std::ptr::from_ref(info) as usize];
    for _ in 0..QUEUE_PATIENCE_MS {
        // SAFETY: the kernel only reads `info`, which is as large as a `siginfo_t`.
        if unsafe { sys::call(libc::SYS_rt_sigqueueinfo, arguments) } != Err(Errno(libc::EAGAIN)) {
            return;
        }
        sys::sleep(Nanos::from_millis(1));
    }
    tell(&format!("signal {signal} was lost, since as many are pending as `ulimit -i` allows"));
}
