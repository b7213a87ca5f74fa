//! The profile that the agent has started, as opposed to one that the program has.

use stackbeat::bindings::{Config, RunNumber, SharedProfiler};
use stackbeat::{Error, Tracers};
use stackbeat_engine::disk::complain;
use stackbeat_engine::{HOTSPOT, PerProcess};

use crate::profiling::{self, unless_stopped};

static LAST_RUN: PerProcess<Option<RunNumber>> = PerProcess::new();

/// On a JVM whose frames cannot be read, stacks are native, and a note says why.
pub fn start(mut config: Config) -> Result<(), Error> {
    let wants_java = config.tracers.bits() & HOTSPOT.bits() != 0;
    let obstacle = profiling::hotspot_tracer_obstacle().filter(|_| wants_java);
    if obstacle.is_some() {
        config.tracers = Tracers::NATIVE;
    }
    let run = profiling::start(config)?;
    if LAST_RUN.lock().replace(run).is_none() {
        stop_at_native_exit();
    }
    if let Some(obstacle) = obstacle {
        let warning =
            format!("{obstacle}. Stacks are native; the Java API's portable tracer may help");
        complain(&warning);
        profiling::note(&warning);
    }
    Ok(())
}

/// Does nothing if the profile is over.
pub fn stop() -> Result<(), Error> {
    let run = *LAST_RUN.lock();
    run.map_or(Ok(()), |run| unless_stopped(SharedProfiler::stop_run(run)))
}

/// The JVM announces no death if native code calls `exit`, which would lose all of a ring in memory.
#[cfg(not(target_os = "android"))]
fn stop_at_native_exit() {
    extern "C" fn at_exit() {
        let _ = std::panic::catch_unwind(|| stop().map_err(|error| complain(&error.to_string())));
    }
    // SAFETY: the handler is a safe function, in a library that stays loaded.
    unsafe { libc::atexit(at_exit) };
}

/// An app is killed, and never exits.
#[cfg(target_os = "android")]
fn stop_at_native_exit() {}
