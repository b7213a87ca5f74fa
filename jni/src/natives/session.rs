//! The natives that start, steer and stop a session.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use jni_sys::{jint, jlong};
use stackbeat::bindings::{Config, RunNumber, SharedProfiler, named_counts};
use stackbeat::{Error, Profiler, Tracers};
use stackbeat_engine::by_name;

use super::buffers::ring;
use crate::calling::{List, natives, number};
use crate::exception::Exception;
use crate::profiling::{self, unless_stopped};

/// The defaults, changed by a list of names and values.
fn config_from(options: &List) -> Result<Config, Exception> {
    let mut config = Config::default();
    for option in options.rows() {
        let [name, value] = option.map(String::from_utf8_lossy);
        config.set(&name, &value).map_err(Exception::IllegalArgument)?;
    }
    Ok(config)
}

natives! {
    c"hasArtTracer" fn has_art_tracer() -> bool {
        stackbeat_engine::has_art()
    }

    c"canArtPauseSafely" fn can_art_pause_safely() -> bool {
        stackbeat_engine::can_pause_threads_safely()
    }

    c"hotSpotTracerObstacle" fn hotspot_tracer_obstacle() -> List {
        profiling::hotspot_tracer_obstacle().into_iter().collect()
    }

    c"optionNames" fn option_names() -> List {
        by_name::names().collect()
    }

    c"checkOptions" fn check_options(options: List) -> Result<(), Exception> {
        config_from(&options).map(drop)
    }

    c"start" fn start(options: List, tracers: jint, lend_logger_thread: bool, files: List, rings: List) -> Result<jlong, Exception> {
        let run = profiling::start(Config {
            tracers: Tracers::from_bits(tracers as u32),
            lend_logger_thread,
            files: files.items().map(|path| OsStr::from_bytes(path).into()).collect(),
            rings: rings.items().map(|item| ring(number(item))).collect::<Result<_, _>>()?,
            ..config_from(&options)?
        })?;
        Ok(run.0 as jlong)
    }

    c"currentRun" fn current_run() -> jlong {
        SharedProfiler::current_run().map_or(0, |run| run.0 as jlong)
    }

    c"stop" fn stop(run: jlong) -> Result<(), Error> {
        unless_stopped(SharedProfiler::stop_run(RunNumber(run as u64)))
    }

    c"resetNames" fn reset_names() -> Result<(), Error> {
        unless_stopped(SharedProfiler::with(Profiler::reset_framework_names))
    }

    c"runLogger" fn run_logger() -> Result<(), Error> {
        SharedProfiler::with(Profiler::logger_loop)?.run();
        Ok(())
    }

    c"counters" fn counters() -> List {
        let counters = SharedProfiler::counters().ok();
        named_counts(counters.as_ref()).flat_map(|(name, count)| [name.into(), count.to_string()]).collect()
    }

    c"note" fn note(message: Vec<u8>) {
        profiling::note(&String::from_utf8_lossy(&message));
    }

    c"notes" fn notes() -> Result<List, Error> {
        Ok(SharedProfiler::with(Profiler::notes)?.into_iter().collect())
    }
}
