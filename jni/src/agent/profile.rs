//! The profile that the agent has started, as opposed to one that the program has.

use stackbeat::bindings::{Config, RunNumber, SharedProfiler};
use stackbeat::{Error, Tracers};
use stackbeat_engine::disk::complain;
use stackbeat_engine::{HOTSPOT, PerProcess};

use crate::profiling::{self, unless_stopped};

static LAST_RUN: PerProcess<Option<RunNumber>> = PerProcess::new();

pub fn start(config: Config) -> Result<(), Error> {
    let run = start_with_fallback(config, complain)?;
    // An app is killed, and never exits.
    if LAST_RUN.lock().replace(run).is_none() {
        #[cfg(not(target_os = "android"))]
        super::exit::call_at_exit(|| stop().unwrap_or_else(|error| complain(&error.to_string())));
    }
    Ok(())
}

/// The recorder shows the notes, and ends the profile.
pub fn start_for_recorder(config: Config) -> Result<(), Error> {
    start_with_fallback(config, |_| {}).map(drop)
}

/// On a JVM whose frames cannot be read, stacks are native, and a note says why.
fn start_with_fallback(mut config: Config, warn: fn(&str)) -> Result<RunNumber, Error> {
    let wants_java = config.tracers.bits() & HOTSPOT.bits() != 0;
    let obstacle = profiling::hotspot_tracer_obstacle().filter(|_| wants_java);
    if obstacle.is_some() {
        config.tracers = Tracers::NATIVE;
    }
    let run = profiling::start(config)?;
    if let Some(obstacle) = obstacle {
        let warning =
            format!("{obstacle}. Stacks are native; the Java API's portable tracer may help");
        warn(&warning);
        profiling::note(&warning);
    }
    Ok(run)
}

/// Does nothing if the profile is over.
pub fn stop() -> Result<(), Error> {
    let run = *LAST_RUN.lock();
    run.map_or(Ok(()), |run| unless_stopped(SharedProfiler::stop_run(run)))
}
