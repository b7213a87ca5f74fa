//! The profiler of the fronts that have no object to hold one: C, Java and the JVM agent.

use super::always_on::callbacks;
use super::{Builder, Counters, Error, PerProcess, Profiler};

#[derive(Default)]
struct State {
    running: Option<Profiler>,
    last_counters: Option<Counters>,
}

static STATE: PerProcess<State> = PerProcess::new();
/// Held for a whole start or stop. `STATE` is not, as stopping waits for callbacks that may use it.
static CHANGE: PerProcess<()> = PerProcess::new();

/// Whichever front started it, all reach it.
pub struct SharedProfiler;

impl SharedProfiler {
    pub fn start(builder: &Builder) -> Result<(), Error> {
        callbacks::check_outside()?;
        let _change = CHANGE.lock();
        let mut state = STATE.lock();
        state.running = Some(builder.start()?);
        Ok(())
    }

    pub fn stop() -> Result<(), Error> {
        callbacks::check_outside()?;
        let _change = CHANGE.lock();
        let profiler = {
            let mut state = STATE.lock();
            let profiler = state.running.take().ok_or(Error::NotRunning)?;
            state.last_counters = profiler.counters().ok();
            profiler
        };
        let counters = profiler.stop()?;
        STATE.lock().last_counters = Some(counters);
        Ok(())
    }

    pub fn with<T>(action: impl FnOnce(&Profiler) -> Result<T, Error>) -> Result<T, Error> {
        action(STATE.lock().running.as_ref().ok_or(Error::NotRunning)?)
    }

    /// Those of the running profiler, or else of the last.
    pub fn counters() -> Result<Counters, Error> {
        let state = STATE.lock();
        let last = || state.last_counters.clone().ok_or(Error::NotRunning);
        state.running.as_ref().map_or_else(last, Profiler::counters)
    }
}
