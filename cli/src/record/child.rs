//! The command, started and signalled as if the recorder were not in between.

use std::ffi::{OsString, c_int};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use stackbeat::internal::SignalSet;

use super::witness::Witness;

const RELAYED: [c_int; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
/// Rust's runtime ignores the first, and we cannot wait while the second is ignored.
const RESET: [c_int; 2] = [SIGPIPE, SIGCHLD];

/// What we inherited, from before Rust's runtime changed it.
static IGNORED_SIGNALS: AtomicU64 = AtomicU64::new(0);
static CLOSED_STREAMS: AtomicU8 = AtomicU8::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = remember_inheritance;

extern "C" fn remember_inheritance() {
    // SAFETY: both calls only read state, into memory that is ours.
    unsafe {
        for signal in RESET {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            if action.sa_sigaction == libc::SIG_IGN {
                IGNORED_SIGNALS.fetch_or(SignalSet::of(signal).0, Relaxed);
            }
        }
        for stream in (0..3).filter(|&stream| libc::fcntl(stream, libc::F_GETFD) < 0) {
            CLOSED_STREAMS.fetch_or(1 << stream, Relaxed);
        }
    }
}

/// Runs between fork and exec.
fn restore_inheritance(mask: SignalSet) {
    // SAFETY: these calls are async-signal-safe, and nothing of ours runs after them.
    unsafe {
        for signal in RESET.into_iter().filter(|&s| SignalSet(IGNORED_SIGNALS.load(Relaxed)).has(s))
        {
            libc::signal(signal, libc::SIG_IGN);
        }
        for stream in (0..3).filter(|stream| CLOSED_STREAMS.load(Relaxed) >> stream & 1 == 1) {
            libc::close(stream);
        }
    }
    mask.apply(libc::SIG_SETMASK);
}

pub struct Child {
    /// `None` once it is reaped, when the number may become another process's.
    pid: Arc<Mutex<Option<libc::pid_t>>>,
}

pub struct Ending {
    /// As a shell gives it.
    pub exit_code: u8,
    /// The command's own, and that of all descendants that were waited for.
    pub cpu_ns: u64,
}

impl Child {
    /// Calls `wake` when the command ends.
    pub fn spawn(command: &[OsString], wake: impl Fn() + Send + 'static) -> io::Result<Self> {
        let watched = RELAYED.into_iter().fold(SignalSet::of(SIGCHLD), SignalSet::with);
        let mask = watched.apply(libc::SIG_BLOCK);
        let mut process = Command::new(&command[0]);
        // SAFETY: the default action runs no code, and the closure is async-signal-safe.
        unsafe {
            libc::signal(SIGCHLD, libc::SIG_DFL);
            process.args(&command[1..]).pre_exec(move || {
                restore_inheritance(mask);
                Ok(())
            });
        }
        let witness = Witness::start();
        let pid = Arc::new(Mutex::new(Some(process.spawn()?.id() as libc::pid_t)));
        let shared = Arc::clone(&pid);
        std::thread::Builder::new().spawn(move || relay(watched, &shared, wake, witness))?;
        Ok(Self { pid })
    }

    /// `None` while it runs.
    pub fn try_wait(&mut self) -> io::Result<Option<Ending>> {
        let mut pid = self.pid.lock().unwrap_or_else(PoisonError::into_inner);
        let mut status = 0;
        // SAFETY: the structure is all numbers, and the call writes just these two.
        let (reaped, usage) = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            (
                libc::wait4(
                    pid.ok_or(io::ErrorKind::NotFound)?,
                    &mut status,
                    libc::WNOHANG,
                    &mut usage,
                ),
                usage,
            )
        };
        if reaped <= 0 {
            return if reaped == 0 { Ok(None) } else { Err(io::Error::last_os_error()) };
        }
        *pid = None;
        let nanos = |time: libc::timeval| (time.tv_sec * 1_000_000 + time.tv_usec) as u64 * 1000;
        let code = if libc::WIFSIGNALED(status) {
            128 + libc::WTERMSIG(status)
        } else {
            libc::WEXITSTATUS(status)
        };
        Ok(Some(Ending {
            exit_code: code as u8,
            cpu_ns: nanos(usage.ru_utime) + nanos(usage.ru_stime),
        }))
    }
}

/// The recorder outlives these signals, to finish the trace when the command has ended.
fn relay(
    watched: SignalSet,
    child: &Mutex<Option<libc::pid_t>>,
    wake: impl Fn(),
    mut witness: Witness,
) {
    loop {
        // SAFETY: the structure is all numbers, and the call fills it.
        let (signal, info) = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            (libc::sigwaitinfo(&watched.to_libc(), &mut info), info)
        };
        let child = child.lock().unwrap_or_else(PoisonError::into_inner);
        match *child {
            _ if signal == SIGCHLD => wake(),
            Some(pid) if signal > 0 && !has_reached(pid, &info, &mut witness) => {
                // SAFETY: it takes no pointer, and the lock keeps the child from being reaped.
                unsafe { libc::kill(pid, signal) };
            }
            _ => {}
        }
    }
}

/// Whether the child has the signal already, or itself sent it.
fn has_reached(child: libc::pid_t, info: &libc::siginfo_t, witness: &mut Witness) -> bool {
    // SAFETY: the calls take no pointer, and these signals carry a sender's pid or 0.
    let (is_in_our_group, sender) =
        unsafe { (libc::getpgid(child) == libc::getpgrp(), info.si_pid()) };
    // A terminal signals the whole group.
    let is_for_group = witness.also_got(info.si_signo).unwrap_or(info.si_code == libc::SI_KERNEL);
    (is_for_group && is_in_our_group) || sender == child
}
