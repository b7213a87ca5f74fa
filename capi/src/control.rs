//! Starting, stopping and steering the process's one profiler.

use profiler::bindings::{SharedProfiler, named_counts};
use profiler::{Error, Profiler};

use crate::config::{config_from, stackbeat_config};
use crate::status::{Failure, check_not_null, guarded, required, stackbeat_status};
use crate::text::text_from;

pub fn with_profiler<T>(action: impl FnOnce(&Profiler) -> Result<T, Error>) -> Result<T, Failure> {
    Ok(SharedProfiler::with(action)?)
}

/// Starts sampling. A forked child starts with profiling off.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_start(config: *const stackbeat_config) -> stackbeat_status {
    guarded(|| {
        // SAFETY: the caller passes a config or null.
        let config = unsafe { config_from(config) }?;
        Ok(SharedProfiler::start(&config).map(drop)?)
    })
}

/// Waits for handlers in flight and completes every buffer. Profiling is off afterwards even if it
/// fails, which means that a trace could not be written in full.
#[unsafe(no_mangle)]
pub extern "C" fn stackbeat_stop() -> stackbeat_status {
    guarded(|| Ok(SharedProfiler::stop()?))
}

/// Lets `stackbeat record -p` profile this process, if its own user or root runs that. It starts a
/// thread that sleeps until then. Call it from the main thread. It fails on Android.
#[unsafe(no_mangle)]
pub extern "C" fn stackbeat_standby() -> stackbeat_status {
    guarded(|| Ok(profiler::standby()?))
}

/// Does the logger's work until profiling stops. Needs lend_logger_thread.
#[unsafe(no_mangle)]
pub extern "C" fn stackbeat_run_logger() -> stackbeat_status {
    guarded(|| with_profiler(Profiler::logger_loop).map(|logger| logger.run()))
}

/// Lowers the rate, to once a second if need be, while the profiler costs more than `percent` of one
/// CPU, and raises it again when there is room. Weights keep totals right. Above 0, and at most 100.
#[unsafe(no_mangle)]
pub extern "C" fn stackbeat_set_overhead_budget(percent: f64) -> stackbeat_status {
    guarded(|| with_profiler(|profiler| profiler.set_overhead_budget(percent)))
}

/// The calling thread's id, as the whitelist takes it.
#[unsafe(no_mangle)]
pub extern "C" fn stackbeat_thread_id() -> u32 {
    profiler::thread_id()
}

/// Samples the calling thread from now on, without waiting for detection to find it. Call it first
/// thing in a thread that may be short. It does nothing while profiling is off.
#[unsafe(no_mangle)]
pub extern "C" fn stackbeat_register_thread() {
    let _ = std::panic::catch_unwind(profiler::register_thread);
}

/// Samples a thread's elapsed time, if the wall clock is on.
#[unsafe(no_mangle)]
pub extern "C" fn stackbeat_add_to_whitelist(tid: u32) -> stackbeat_status {
    guarded(|| with_profiler(|profiler| profiler.add_to_whitelist(tid)))
}

/// Stops sampling a thread's elapsed time.
#[unsafe(no_mangle)]
pub extern "C" fn stackbeat_remove_from_whitelist(tid: u32) -> stackbeat_status {
    guarded(|| with_profiler(|profiler| profiler.remove_from_whitelist(tid)))
}

/// Forgets the names that tracers have given, so that each is logged again when next given.
#[unsafe(no_mangle)]
pub extern "C" fn stackbeat_reset_framework_names() -> stackbeat_status {
    guarded(|| with_profiler(Profiler::reset_framework_names))
}

/// Reads a counter of the running profiler, or else of the last one. The name is "samples", or a key
/// under "lost" in `stackbeat info --json`, such as "slot_misses", "faults" or "stack_overflows".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_counter(
    name: *const std::ffi::c_char,
    value: Option<&mut u64>,
) -> stackbeat_status {
    guarded(|| {
        check_not_null(name, "name")?;
        let value = required(value, "value")?;
        // SAFETY: the caller passes a terminated string.
        let name = String::from_utf8_lossy(unsafe { text_from(name) });
        let counters = SharedProfiler::counters()?;
        (_, *value) = named_counts(Some(&counters))
            .find(|&(known, _)| known == name)
            .ok_or_else(|| Failure::argument(format!("there is no counter {name:?}")))?;
        Ok(())
    })
}
