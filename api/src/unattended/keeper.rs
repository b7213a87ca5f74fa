//! Ends an unattended profile when its recorder leaves or the process does, and frees it.

use std::ffi::c_int;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use stackbeat_engine::{Config, Connection, Ending, Error, HOTSPOT, Keeper, handlers};
use stackbeat_sampler::{AtomicNanos, Nanos, Sampler, SignalSet, Tid, now_ns, sys};

use super::jvm::JvmFinder;
use super::{errand, file_names, owner};
use crate::own_thread;
use crate::shared_profiler::SharedProfiler;

/// A signal handler may exit while its thread is in our code, and an end waits for every such thread.
const PATIENCE_NS: Nanos = Nanos::from_secs(5);
const PAUSE_NS: Nanos = Nanos::from_millis(10);
/// An `exec` that has not ended our threads after this long has failed.
const EXEC_NS: Nanos = Nanos::from_millis(200);
/// In a forked child, a start can be stuck for good on the host's allocator.
const START_NS: Nanos = Nanos::from_millis(500);
const BRIEF_NOTE: &str = "brief processes that got no sample have left no trace, so the sampled time, \
                          which stands for them too, can exceed the kernel's figure";

/// The process whose unattended profile has open buffers, or 0.
static OPEN_IN: AtomicU32 = AtomicU32::new(0);
/// How many [`PendingStart`]s exist. A profile can end, and announce the next, before its own has gone.
static PENDING_STARTS: AtomicU32 = AtomicU32::new(0);
/// They are waited for until then, however many calls ask.
static START_DEADLINE_NS: AtomicNanos = AtomicNanos::zero();
/// The process that is about to exit or to run another program, or 0.
static FINISHED_IN: AtomicU32 = AtomicU32::new(0);
static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// The tid of the last thread to have followed up an end, [`UNDER_WAY`] until it has, or 0.
static SEQUEL_THREAD: AtomicU32 = AtomicU32::new(0);
const UNDER_WAY: u32 = u32::MAX;

/// What the starter of a profile wants done at its end.
#[derive(Default)]
pub struct Sequel {
    /// It is removed if it is empty.
    pub descendants_file: Option<PathBuf>,
    /// It runs once a profile is freed that has lost its signal, or was ended for an `exec` that failed.
    pub start_again: Option<fn(Ending)>,
}

/// Holds up [`finish`] while a thread of ours starts a profile. A process that ended in the midst of
/// that would leave a file with nothing to read.
pub struct PendingStart(());

impl PendingStart {
    pub fn announce() -> Self {
        START_DEADLINE_NS.store(now_ns() + START_NS, SeqCst);
        PENDING_STARTS.fetch_add(1, SeqCst);
        Self(())
    }

    fn is_awaited() -> bool {
        PENDING_STARTS.load(SeqCst) > 0 && now_ns() < START_DEADLINE_NS.load(SeqCst)
    }
}

impl Drop for PendingStart {
    fn drop(&mut self) {
        PENDING_STARTS.fetch_sub(1, SeqCst);
        sys::futex_wake(&OPEN_IN);
    }
}

struct ProfileKeeper {
    /// The recorder takes its end to mean that all has been freed.
    connection: Option<Arc<Connection>>,
    sequel: Sequel,
    jvm: JvmFinder,
}

impl fmt::Debug for ProfileKeeper {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("ProfileKeeper").finish_non_exhaustive()
    }
}

impl Keeper for ProfileKeeper {
    fn begin(&self) {
        OPEN_IN.store(sys::process_id(), SeqCst);
    }

    fn wants_end(&self) -> bool {
        is_finished() || self.connection.as_ref().is_some_and(|it| it.receive(&mut [0]).is_err())
    }

    fn see_threads(&self, count: usize) {
        self.jvm.see_threads(count);
    }

    fn last_note(&self) -> Option<&'static str> {
        (self.sequel.descendants_file.is_some() && file_names::is_brief_process())
            .then_some(BRIEF_NOTE)
    }

    fn end(&self, ending: Ending) {
        self.sequel.descendants_file.as_deref().map(file_names::remove_if_empty);
        let is_for_exec = is_finished();
        let has_sequel = ending != Ending::Stopped && !IS_EXITING.load(SeqCst);
        if has_sequel {
            SEQUEL_THREAD.store(UNDER_WAY, SeqCst);
        }
        let start_again =
            self.sequel.start_again.filter(|_| is_for_exec || ending == Ending::SignalLost);
        let announce = move || start_again.map(|_| PendingStart::announce());
        // An `exec` must not wait for the start that follows its failure.
        let mut pending = (has_sequel && !is_for_exec).then(announce).flatten();
        OPEN_IN.store(0, SeqCst);
        sys::futex_wake(&OPEN_IN);
        if !has_sequel {
            return;
        }
        let connection = self.connection.clone();
        // The logger cannot free its own stack. With no thread to be had, the next start does.
        let sent = errand::send(move || {
            if is_for_exec {
                sys::sleep(EXEC_NS);
                FINISHED_IN.store(0, SeqCst);
                pending = announce();
            }
            SharedProfiler::free_if_expired();
            drop(connection);
            let is_wanted = !IS_EXITING.load(SeqCst) && !owner::has_left();
            start_again.filter(|_| is_wanted).inspect(|start| start(ending));
            drop(pending);
            SEQUEL_THREAD.store(sys::thread_id().0, SeqCst);
        });
        sent.unwrap_or_else(|_| SEQUEL_THREAD.store(0, SeqCst));
    }
}

/// Waits until no thread is left that follows up a profile's end. That one may have started another.
pub fn wait_for_sequel() {
    let deadline_ns = now_ns() + PATIENCE_NS;
    let is_ending = || is_open() && SharedProfiler::current_run().is_none();
    while (is_ending() || SEQUEL_THREAD.load(SeqCst) == UNDER_WAY) && now_ns() < deadline_ns {
        sys::sleep(PAUSE_NS);
    }
    let tid = SEQUEL_THREAD.swap(0, SeqCst);
    if tid != 0 && tid != UNDER_WAY {
        own_thread::wait_until_gone(Tid(tid));
    }
}

/// Call before the first profile, and not in a fork handler. It takes the loader's lock.
pub fn prepare() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    owner::claim();
    handlers::prepare();
    errand::prepare();
    if !IS_DONE.swap(true, SeqCst) {
        // SAFETY: the handler is a safe function, in a library that stays loaded.
        unsafe { libc::atexit(finish_for_exit) };
    }
}

/// Starts the profile through `start`. `blocked` is the main thread's mask, if the caller knows it.
pub fn keep(
    mut config: Config,
    blocked: Option<SignalSet>,
    sequel: Sequel,
    start: impl FnOnce(Config) -> Result<(), Error>,
) -> Result<(), Error> {
    config.signal = config.signal.or_else(|| Some(choose_signal(blocked)));
    // Until a JVM turns up, that tracer finds no frame of its own.
    config.ready_tracers = config.ready_tracers | HOTSPOT;
    let connection = config.connection.clone();
    config.keeper = Some(Arc::new(ProfileKeeper { connection, sequel, jvm: JvmFinder::default() }));
    start(config)
}

fn choose_signal(blocked: Option<SignalSet>) -> c_int {
    let in_main_thread = || {
        let status = std::fs::read("/proc/self/status").ok()?;
        let status = String::from_utf8_lossy(&status);
        let digits = status.lines().find_map(|line| line.strip_prefix("SigBlk:"))?;
        u64::from_str_radix(digits.trim(), 16).ok().map(SignalSet)
    };
    handlers::least_used_signal(blocked.or_else(in_main_thread).unwrap_or(SignalSet::EMPTY))
}

/// Whether this process has an unattended profile.
pub fn is_open() -> bool {
    OPEN_IN.load(SeqCst) == sys::process_id()
}

fn is_finished() -> bool {
    FINISHED_IN.load(SeqCst) == sys::process_id()
}

/// Not for the child of a `vfork`.
pub extern "C" fn finish_for_exit() {
    IS_EXITING.store(true, SeqCst);
    finish();
}

/// Has the logger complete the profile, and waits for that. A signal handler may call it, and so may
/// the child of a `vfork`, which has none. If the process is still here a moment later, the profile
/// starts again.
pub fn finish() {
    if !owner::is_this_process() {
        return;
    }
    let (pid, deadline_ns) = (sys::process_id(), now_ns() + PATIENCE_NS);
    let is_starting = PendingStart::is_awaited;
    // A start and an open profile overlap at either end, so one of the three looks sees something.
    while (is_starting() || is_open() || is_starting()) && now_ns() < deadline_ns {
        let open_in = OPEN_IN.load(SeqCst);
        if open_in == pid && !is_starting() {
            FINISHED_IN.store(pid, SeqCst);
            Sampler::enter().inspect(|sampler| sampler.channel.wake_logger());
        }
        sys::futex_wait(&OPEN_IN, open_in, PAUSE_NS);
    }
}

/// In a new pid namespace, a child can have its parent's pid.
pub fn forget_parent() {
    OPEN_IN.store(0, SeqCst);
    PENDING_STARTS.store(0, SeqCst);
    FINISHED_IN.store(0, SeqCst);
    SEQUEL_THREAD.store(0, SeqCst);
    IS_EXITING.store(false, SeqCst);
}
