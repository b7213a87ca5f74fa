//! Ends an unattended profile when its recorder leaves or the process does, and frees it.

use std::ffi::c_int;
use std::fmt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};

use stackbeat_engine::{Config, Connection, Ending, Error, HOTSPOT, Keeper, handlers, lock};
use stackbeat_sampler::{Nanos, Sampler, SignalSet, now_ns, sys};

use super::errand;
use super::jvm::JvmFinder;
use crate::shared_profiler::SharedProfiler;

/// A signal handler may exit while its thread is in our code, and an end waits for every such thread.
const PATIENCE_NS: Nanos = Nanos::from_secs(5);
const PAUSE_NS: Nanos = Nanos::from_millis(10);

/// The process whose unattended profile has open buffers, or 0.
static OPEN_IN: AtomicU32 = AtomicU32::new(0);
/// The process that will have no further profile, or 0.
static FINISHED_IN: AtomicU32 = AtomicU32::new(0);

pub type Tidy = Box<dyn FnOnce() + Send>;

/// What the starter of a profile wants done at its end.
#[derive(Default)]
pub struct Sequel {
    /// It runs once the buffers are complete, and before an exit goes on.
    pub tidy: Option<Tidy>,
    /// It runs once a profile that has lost its signal is freed.
    pub start_again: Option<fn()>,
}

struct ProfileKeeper {
    /// The recorder takes its end to mean that all has been freed.
    connection: Option<Arc<Connection>>,
    sequel: Mutex<Sequel>,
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

    fn end(&self, ending: Ending) {
        let Sequel { tidy, start_again } = std::mem::take(&mut *lock(&self.sequel));
        tidy.into_iter().for_each(|tidy| tidy());
        OPEN_IN.store(0, SeqCst);
        sys::futex_wake(&OPEN_IN);
        if ending != Ending::Stopped && !is_finished() {
            let connection = self.connection.clone();
            // The logger cannot free its own stack. With no thread to be had, the next start does.
            let _ = errand::send(move || {
                SharedProfiler::free_if_expired();
                drop(connection);
                start_again.filter(|_| ending == Ending::SignalLost).inspect(|start| start());
            });
        }
    }
}

/// Call before the first profile, and not in a fork handler. It takes the loader's lock.
pub fn prepare() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    handlers::prepare();
    errand::prepare();
    if !IS_DONE.swap(true, SeqCst) {
        // SAFETY: the handler is a safe function, in a library that stays loaded.
        unsafe { libc::atexit(finish) };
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
    let (connection, sequel) = (config.connection.clone(), Mutex::new(sequel));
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

/// Has the logger complete the profile, and waits for that. A signal handler may call it, and so may
/// the child of a `vfork`, which has none.
pub extern "C" fn finish() {
    let (pid, deadline_ns) = (sys::process_id(), now_ns() + PATIENCE_NS);
    if OPEN_IN.load(SeqCst) == pid {
        FINISHED_IN.store(pid, SeqCst);
    }
    while OPEN_IN.load(SeqCst) == pid && now_ns() < deadline_ns {
        Sampler::enter().inspect(|sampler| sampler.channel.wake_logger());
        sys::futex_wait(&OPEN_IN, pid, PAUSE_NS);
    }
}

/// In a new pid namespace, a child can have its parent's pid.
pub fn forget_parent() {
    OPEN_IN.store(0, SeqCst);
    FINISHED_IN.store(0, SeqCst);
}
