//! The C view of a profiler's options. Their defaults and limits are those of [`Config`].

use std::ffi::{c_char, c_int};
use std::time::Duration;

use profiler::bindings::Config;
use profiler::{Tracers, Unwind, Wall};
use stackbeat_engine::handlers::default_signal;

use crate::growing::{check_size, first_size, read_options};
use crate::status::{Failure, check_not_null, guarded, stackbeat_status};
use crate::text::path_from;

/// Walks by the binaries' unwind tables, and by frame pointers where there are none.
pub const STACKBEAT_UNWIND_AUTO: u32 = 0;
/// Walks by frame pointers, after a first step by the tables.
pub const STACKBEAT_UNWIND_FRAME_POINTERS: u32 = 1;
/// As AUTO, but the handler only copies the stack, and the logger unwinds the copy.
pub const STACKBEAT_UNWIND_COPY: u32 = 2;

/// A timer signals each thread, which ends poll, nanosleep and the like early, with EINTR.
pub const STACKBEAT_WALL_TIMERS: u8 = 0;
/// Blocked threads are unwound from outside, and get no signal. Your tracers see only running ones.
pub const STACKBEAT_WALL_QUIET: u8 = 1;

/// Fill it with stackbeat_config_init, then change what you need. It grows only at its end.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct stackbeat_config {
    /// Its size as the caller was compiled.
    pub size: usize,
    /// The file to stream the trace to, or null (the default) to attach buffers later.
    pub path: *const c_char,
    /// Samples a second for each thread and clock, from 1 to 10,000. Default 100.
    pub rate_hz: u32,
    /// The tracers to run, joined with |. Default STACKBEAT_TRACER_NATIVE.
    pub tracers: u32,
    /// Default STACKBEAT_UNWIND_AUTO.
    pub unwind: u32,
    /// The most frames kept of one stack, up to 16,384. Default 512.
    pub max_depth: u32,
    /// How many stacks can wait for the logger, up to 4,096. Default 256.
    pub slots: u32,
    /// How often to look for new and ended threads. Default 100.
    pub thread_detect_interval_ms: u32,
    /// The signal that timers raise. Default SIGURG, which cannot kill a program that resets its
    /// handlers, or SIGPROF in a program that uses SIGURG. SIGUSR1 is refused on ART.
    pub signal: c_int,
    /// Samples every thread's CPU time. Default true.
    pub cpu_clock: bool,
    /// Samples the elapsed time of the starting thread and of the whitelist. Default false.
    pub wall_clock: bool,
    /// Samples CPU time in user mode with perf events, where they are allowed. Default false.
    pub precise: bool,
    /// Also samples threads that detection has not found yet. Needs Linux 6.4, and can wake a
    /// sleeping thread. Default false.
    pub discover_threads: bool,
    /// Starts no thread; one of yours must call stackbeat_run_logger. Default false.
    pub lend_logger_thread: bool,
    /// How the wall clock samples. Default STACKBEAT_WALL_QUIET.
    pub wall_mode: u8,
    /// Records the process's arguments, which may hold secrets, beside its name. Default false.
    pub arguments: bool,
    /// Puts every thread on the wall clock's whitelist, also those that start later. Default false.
    pub wall_all_threads: bool,
    /// The most that is copied of one stack, from 1 KiB to 1 MiB. Default 1 MiB.
    pub copy_bytes: u32,
}

const UNWINDS: [(u32, Unwind); 3] = [
    (STACKBEAT_UNWIND_AUTO, Unwind::Auto),
    (STACKBEAT_UNWIND_FRAME_POINTERS, Unwind::FramePointers),
    (STACKBEAT_UNWIND_COPY, Unwind::Copy),
];
const WALL_MODES: [(u32, Wall); 2] =
    [(STACKBEAT_WALL_TIMERS as u32, Wall::Timers), (STACKBEAT_WALL_QUIET as u32, Wall::Quiet)];

/// The size in the first release.
const SMALLEST_SIZE: usize = first_size::<stackbeat_config>(48, 56);
const NAME: &str = "stackbeat_config";

fn number_of<T: PartialEq>(choices: &[(u32, T)], chosen: T) -> u32 {
    choices.iter().find(|(_, choice)| *choice == chosen).map_or(0, |&(number, _)| number)
}

fn choice_of<T: Copy>(choices: &[(u32, T)], number: u32, what: &str) -> Result<T, Failure> {
    let choice = choices.iter().find(|&&(known, _)| known == number).map(|&(_, choice)| choice);
    choice.ok_or_else(|| Failure::argument(format!("{number} is not {what}")))
}

fn defaults() -> stackbeat_config {
    let config = Config::default();
    stackbeat_config {
        size: size_of::<stackbeat_config>(),
        path: std::ptr::null(),
        rate_hz: config.rate,
        tracers: config.tracers.bits(),
        unwind: number_of(&UNWINDS, config.unwind),
        max_depth: config.max_depth as u32,
        slots: config.slots as u32,
        thread_detect_interval_ms: config.detect_interval.as_millis() as u32,
        signal: default_signal(),
        cpu_clock: config.cpu_clock,
        wall_clock: config.wall_clock,
        precise: config.precise,
        discover_threads: config.discover_threads,
        lend_logger_thread: config.lend_logger_thread,
        wall_mode: number_of(&WALL_MODES, config.wall) as u8,
        arguments: config.arguments,
        wall_all_threads: config.wall_all_threads,
        copy_bytes: config.copy_bytes as u32,
    }
}

/// Fills in the defaults. Pass sizeof *config as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackbeat_config_init(
    config: *mut stackbeat_config,
    size: usize,
) -> stackbeat_status {
    guarded(|| {
        check_not_null(config, "config")?;
        check_size(size, NAME, SMALLEST_SIZE)?;
        let defaults = stackbeat_config { size, ..defaults() };
        let known_size = size.min(size_of::<stackbeat_config>());
        // SAFETY: the caller's structure has `size` bytes.
        unsafe {
            config.cast::<u8>().write_bytes(0, size);
            config.cast::<u8>().copy_from((&raw const defaults).cast(), known_size);
        }
        Ok(())
    })
}

/// `given` must be null, or a config whose path is null or terminated.
pub unsafe fn config_from(given: *const stackbeat_config) -> Result<Config, Failure> {
    // SAFETY: the caller vouches for it.
    let given = unsafe { read_options(given, NAME, SMALLEST_SIZE, defaults()) }?;
    // SAFETY: the caller vouches for the path.
    let path = unsafe { path_from(given.path, "path") }.ok();
    Ok(Config {
        rate: given.rate_hz,
        cpu_clock: given.cpu_clock,
        wall_clock: given.wall_clock,
        precise: given.precise,
        unwind: choice_of(&UNWINDS, given.unwind, "a way to unwind")?,
        wall: choice_of(&WALL_MODES, given.wall_mode.into(), "a wall mode")?,
        wall_all_threads: given.wall_all_threads,
        copy_bytes: given.copy_bytes as usize,
        tracers: Tracers::from_bits(given.tracers),
        signal: Some(given.signal),
        max_depth: given.max_depth as usize,
        slots: given.slots as usize,
        detect_interval: Duration::from_millis(given.thread_detect_interval_ms.into()),
        discover_threads: given.discover_threads,
        arguments: given.arguments,
        lend_logger_thread: given.lend_logger_thread,
        files: Vec::from_iter(path.map(Into::into)),
        ..Config::default()
    })
}
