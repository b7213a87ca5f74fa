//! The command, started and ended as if the recorder were not in between.

use std::ffi::{OsString, c_int};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use libc::{SIGCHLD, SIGINT, SIGPIPE};
use rustix::io::fcntl_getfd;
use rustix::stdio::{stderr, stdin, stdout};
use stackbeat_engine::signals::take_signal;
use stackbeat_sampler::{Descriptor, Nanos, SignalSet, sys};

use super::audience::SignalSorter;
use super::descendants::{SharedDescendants, ended_child};
use super::follow::Follower;
use super::group_probe::GroupSignalProbe;
use super::notify::NotifyRelay;
use super::pid_variables::PidVariables;
use super::relay::Relay;
use super::signals::{self, Disposition};
use super::stand_in::StandIn;
use super::supervisor;
use crate::output::tell;

/// Rust's runtime ignores the first, and we cannot wait while the second is ignored.
const RESET: [c_int; 2] = [SIGPIPE, SIGCHLD];

/// What we inherited, from before Rust's runtime changed it.
static IGNORED_SIGNALS: AtomicU64 = AtomicU64::new(0);
static CLOSED_STREAMS: AtomicU8 = AtomicU8::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = remember_inheritance;

extern "C" fn remember_inheritance() {
    for signal in RESET.into_iter().filter(|&signal| signals::is_ignored(signal)) {
        IGNORED_SIGNALS.fetch_or(SignalSet::of(signal).0, Relaxed);
    }
    for stream in [stdin(), stdout(), stderr()].into_iter().filter(|it| fcntl_getfd(it).is_err()) {
        CLOSED_STREAMS.fetch_or(1 << stream.as_raw_fd(), Relaxed);
    }
}

/// Runs between fork and exec.
fn restore_inheritance(mask: SignalSet) {
    for signal in RESET.into_iter().filter(|&it| SignalSet(IGNORED_SIGNALS.load(Relaxed)).has(it)) {
        signals::set_disposition(signal, Disposition::Ignore);
    }
    for stream in (0..3).filter(|stream| CLOSED_STREAMS.load(Relaxed) >> stream & 1 == 1) {
        drop(Descriptor(stream));
    }
    mask.apply(libc::SIG_SETMASK);
}

pub struct Child {
    pub descendants: SharedDescendants,
    /// The thread that stands in for the command, and then for what is followed.
    stand_in: JoinHandle<()>,
    has_ended: Arc<AtomicBool>,
    follows_all: Arc<AtomicBool>,
    /// Whether the service would be stopped if the recorder left it.
    pub is_supervised: bool,
}

pub struct Ending {
    status: ExitStatus,
}

impl Child {
    /// Calls `wake` when the command ends, or with `follow` when all its descendants have. After an
    /// error the command has not run. No other thread may exist yet, since it would take the
    /// command's signals.
    pub fn spawn(
        command: &[OsString],
        follow: bool,
        wake: impl Fn() + Send + 'static,
    ) -> io::Result<Self> {
        let mask = signals::block_all()?;
        signals::set_disposition(SIGCHLD, Disposition::Default);
        let descendants = SharedDescendants::begin_adopting();
        let is_main_process = supervisor::waits_for_recorder();
        // SAFETY: there is no other thread yet.
        let (notify, pid_variables) = unsafe { (NotifyRelay::open(), PidVariables::prepare()) };
        let notify = notify
            .inspect_err(|cause| tell(&format!("warning: cannot relay NOTIFY_SOCKET: {cause}")))
            .unwrap_or_default()
            .map(Arc::new);
        let is_supervised = is_main_process || notify.is_some();

        let mut process = Command::new(&command[0]);
        let restore = move || {
            // SAFETY: this runs between fork and exec.
            unsafe { pid_variables.claim() };
            restore_inheritance(mask);
            Ok(())
        };
        // SAFETY: the closure is async-signal-safe.
        unsafe { process.args(&command[1..]).pre_exec(restore) };

        // The threads come first, so that a failure to start one leaves no command behind.
        let (has_ended, follows_all) = (Arc::new(false.into()), Arc::new(follow.into()));
        let (hand_over, handed_over) = mpsc::channel();
        let flags: [Arc<AtomicBool>; 2] = [Arc::clone(&has_ended), Arc::clone(&follows_all)];
        let stand_in = thread::Builder::new().spawn(move || {
            let [has_ended, follows_all] = flags;
            if let Ok((stand_in, pid, early)) = handed_over.recv() {
                stand_in_until_end(stand_in, pid, early, &follows_all, is_supervised);
                has_ended.store(true, Release);
                wake();
            }
        })?;
        // The command's first message must wait until its pid is known.
        let mut locked = descendants.lock();
        if let Some(notify) = notify.clone() {
            let descendants = descendants.clone();
            thread::Builder::new().spawn(move || notify.run(&descendants))?;
        }

        let mut probe = GroupSignalProbe::start(false);
        let early = SignalSet::pending();
        let started = match process.spawn() {
            // At the limit on processes, the command has the better claim to the last one.
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                probe = GroupSignalProbe::default();
                process.spawn()
            }
            started => started,
        };
        let pid = started?.id() as libc::pid_t;
        locked.set_command(pid);
        drop(locked);
        let sorter = SignalSorter::new(probe);
        let _ = hand_over.send((StandIn::new(descendants.clone(), sorter, notify), pid, early));
        Ok(Self { descendants, stand_in, has_ended, follows_all, is_supervised })
    }

    /// Whether there is nothing more to wait for.
    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Acquire)
    }

    /// Call once the recording is over. It waits for daemons only if they would be stopped without us.
    pub fn wait(self) -> Option<Ending> {
        if !self.is_supervised && self.follows_all.swap(false, Release) && !self.has_ended() {
            // This wakes the stand-in, which passes on no signal of our own.
            let _ = sys::signal_process(std::process::id(), SIGCHLD);
        }
        self.stand_in.join().ok()?;
        self.descendants.lock().status().map(|status| Ending { status })
    }
}

fn stand_in_until_end(
    mut stand_in: StandIn,
    command: libc::pid_t,
    early: SignalSet,
    follows_all: &AtomicBool,
    is_supervised: bool,
) {
    if follows_all.load(Acquire) {
        // A daemon leaves our group before the command ends.
        stand_in.probe_outside_too();
    }
    let requests_to_end = Relay::new(&mut stand_in, command, early).run_until_end();
    let _ = Follower::new(&mut stand_in, follows_all, is_supervised).run_until_end(requests_to_end);
    stand_in.end_probes();
    // An orphan that has ended is not left running.
    while let Some(child) = ended_child() {
        stand_in.reap(child);
    }
}

impl Ending {
    /// Ends this process as the command ended. A shell leaves a loop on Ctrl-C only if its child dies
    /// of the signal, so an exit status will not do.
    pub fn pass_on(self) -> ExitCode {
        let Some(signal) = self.status.signal().or_else(late_ctrl_c) else {
            return ExitCode::from(self.status.code().unwrap_or(1) as u8);
        };
        // Our core dump would replace the command's.
        let _ = nix::sys::prctl::set_dumpable(false);
        signals::raise_with_default_action(signal);
        // A container's first process cannot kill itself.
        ExitCode::from(128 + signal as u8)
    }
}

/// A Ctrl-C that came after the command's end, while the trace was being finished.
fn late_ctrl_c() -> Option<c_int> {
    let is_from_terminal = take_signal(SignalSet::of(SIGINT), Nanos::ZERO)?.code == libc::SI_KERNEL;
    (is_from_terminal && !signals::is_ignored(SIGINT)).then_some(SIGINT)
}
