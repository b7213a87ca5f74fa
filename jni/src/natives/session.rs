//! The natives that start, steer and stop a session.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use jni_sys::jint;
use stackbeat::bindings::{Config, SharedProfiler, named_counts};
use stackbeat::{Error, Profiler, Tracers};
use stackbeat_engine::by_name;
use stackbeat_sampler::Tid;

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

    c"hasHotSpotTracer" fn has_hotspot_tracer() -> bool {
        profiling::has_hotspot_tracer()
    }

    c"optionNames" fn option_names() -> List {
        by_name::names().collect()
    }

    c"checkOptions" fn check_options(options: List) -> Result<(), Exception> {
        config_from(&options).map(drop)
    }

    c"start" fn start(options: List, tracers: jint, lend_logger_thread: bool, files: List, rings: List) -> Result<(), Exception> {
        Ok(profiling::start(Config {
            tracers: Tracers::from_bits(tracers as u32),
            lend_logger_thread,
            files: files.items().map(|path| OsStr::from_bytes(path).into()).collect(),
            rings: rings.items().map(|item| ring(number(item))).collect::<Result<_, _>>()?,
            ..config_from(&options)?
        })?)
    }

    c"stop" fn stop() -> Result<(), Error> {
        profiling::stop()
    }

    c"currentTid" fn current_tid() -> jint {
        stackbeat::thread_id() as jint
    }

    c"setWhitelisted" fn set_whitelisted(tid: Tid, is_listed: bool) -> Result<(), Error> {
        let change = if is_listed { Profiler::add_to_whitelist } else { Profiler::remove_from_whitelist };
        unless_stopped(SharedProfiler::with(|profiler| match change(profiler, tid.0) {
            Err(refusal @ Error::System { .. }) => {
                profiler.note(&format!("a thread on the whitelist is not sampled: {refusal}"))
            }
            outcome => outcome,
        }))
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

    c"note" fn note(message: Vec<u8>) -> Result<(), Error> {
        unless_stopped(profiling::note(&String::from_utf8_lossy(&message)))
    }

    c"notes" fn notes() -> Result<List, Error> {
        Ok(SharedProfiler::with(Profiler::notes)?.into_iter().collect())
    }
}
