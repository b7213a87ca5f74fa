//! The process's one profiler, for fronts that cannot hold a guard.

use std::path::Path;
use std::sync::Arc;

use stackbeat_engine::{Config, Error, PerProcess, check_outside_callback, handlers};
use stackbeat_sampler::Tid;

use crate::profiler::{Counters, Profiler};

#[derive(Default)]
struct ProfilerState {
    running: Option<Arc<Profiler>>,
    last_counters: Option<Counters>,
    starts: u64,
}

impl ProfilerState {
    /// A profiler whose duration is over counts as stopped. The next start or stop frees it.
    fn unexpired(&self) -> Result<&Arc<Profiler>, Error> {
        self.running.as_ref().filter(|it| !it.session().has_expired()).ok_or(Error::NotRunning)
    }
}

/// Tells one run of the shared profiler from the others. It is never 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RunNumber(pub u64);

static STATE: PerProcess<ProfilerState> = PerProcess::new();
/// `STATE` cannot be held for a whole stop, which waits for callbacks that may use it.
static START_OR_STOP: PerProcess<()> = PerProcess::new();

/// The process's one profiler. Whichever front started it, all reach it.
pub struct SharedProfiler;

impl SharedProfiler {
    /// Starts the profiler, and keeps it until [`stop`](Self::stop) or the end of its duration.
    pub fn start(config: &Config) -> Result<RunNumber, Error> {
        check_outside_callback()?;
        // A library's constructor holds the loader's lock, and may be waiting for ours.
        handlers::prepare();
        let _only_one = START_OR_STOP.lock();
        Self::free_expired();
        let mut state = STATE.lock();
        state.running = Some(Arc::new(Profiler::start(config)?));
        state.starts += 1;
        Ok(RunNumber(state.starts))
    }

    /// Stops the profiler, and keeps its counters.
    pub fn stop() -> Result<(), Error> {
        check_outside_callback()?;
        let _only_one = START_OR_STOP.lock();
        Self::free_expired();
        Self::stop_running()
    }

    /// Like [`stop`](Self::stop), but any other run than that counts as none.
    pub fn stop_run(run: RunNumber) -> Result<(), Error> {
        check_outside_callback()?;
        let _only_one = START_OR_STOP.lock();
        Self::free_expired();
        if Self::current_run() == Some(run) { Self::stop_running() } else { Err(Error::NotRunning) }
    }

    /// `None` while profiling is off.
    pub fn current_run() -> Option<RunNumber> {
        let state = STATE.lock();
        state.unexpired().ok().map(|_| RunNumber(state.starts))
    }

    /// Frees a profiler whose logger has ended it.
    pub(crate) fn free_if_expired() {
        let _only_one = START_OR_STOP.lock();
        Self::free_expired();
    }

    pub(crate) fn logger_tid() -> Option<Tid> {
        Self::with(|it| it.session().with_detector(|detector, _| detector.logger)).ok()?
    }

    fn free_expired() {
        if Self::current_run().is_none() {
            // The logger has already reported any buffer that failed.
            let _ = Self::stop_running();
        }
    }

    fn stop_running() -> Result<(), Error> {
        let profiler = {
            let mut state = STATE.lock();
            let profiler = state.running.take().ok_or(Error::NotRunning)?;
            state.last_counters = profiler.counters().ok();
            profiler
        };
        let stopped = profiler.session().stop();
        let counters = profiler.counters().ok();
        STATE.lock().last_counters = counters;
        stopped
    }

    /// Runs `action` on the profiler, which cannot be stopped until that returns.
    pub fn with<T>(action: impl FnOnce(&Profiler) -> Result<T, Error>) -> Result<T, Error> {
        action(STATE.lock().unexpired()?)
    }

    /// The profiler, for a call that waits for other threads, which may need the profiler too.
    pub fn get() -> Result<Arc<Profiler>, Error> {
        STATE.lock().unexpired().cloned()
    }

    /// Saves the profiler's first ring, for a caller that did not make that ring.
    pub fn dump(path: &Path) -> Result<(), Error> {
        let profiler = Self::get()?;
        let ring = profiler.session().logger()?.output.first_ring();
        profiler.dump(&ring.ok_or(Error::NoRing)?, path)
    }

    /// The counters of the running profiler, or else of the last.
    pub fn counters() -> Result<Counters, Error> {
        let state = STATE.lock();
        let last = || state.last_counters.clone().ok_or(Error::NotRunning);
        state.running.as_deref().map_or_else(last, Profiler::counters)
    }
}
