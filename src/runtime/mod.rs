//! Ordinary code, which never runs in a handler. The preload library does without it, since the
//! `stackbeat` command does its logging.

#[warn(missing_docs)]
pub mod always_on;
mod art;
pub mod brief_threads;
mod buffers;
#[warn(missing_docs)]
pub mod calls;
mod collector;
#[warn(missing_docs)]
mod config;
mod deferred;
mod detector;
#[warn(missing_docs)]
mod error;
#[warn(missing_docs)]
pub mod generated_code;
mod kept_file;
mod logger;
mod on_demand;
mod outside;
mod own_thread;
mod per_process;
#[warn(missing_docs)]
mod profiler;
mod program_name;
mod schedule;
mod session;
mod shared;
mod task_list;
#[warn(missing_docs)]
mod thread_stack;
#[warn(missing_docs)]
mod tracers;
mod waits;

pub use art::{can_pause_threads_safely, has_art};
pub use buffers::{BufferId, FileBuffer, Ring, set_crashing};
pub use collector::{Arrival, Collector, SealedFile, Sink, describe_session};
pub use config::{Builder, Unwind, Wall, interval_for_rate};
pub use deferred::{Deferrals, NamedFrame};
pub use error::Error;
pub use outside::snapshot::{Snapshot, SnapshotFrame};
pub use per_process::PerProcess;
pub use profiler::{Counters, LoggerLoop, Profiler, register_thread, thread_id};
pub use session::stay_loaded;
pub use thread_stack::{StackFrame, ThreadStack};
pub use tracers::{BUILT_IN as BUILT_IN_TRACERS, Tracer, Tracers, register_tracer};
pub use waits::Waits;

/// A panic while a lock was held must not spread to the host's threads.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
