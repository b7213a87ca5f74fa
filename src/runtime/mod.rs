//! Ordinary code, which never runs in a handler. Only `launch`, `fork` and `hotspot` build without std: they
//! are all that the preload library needs, since the `stackbeat` command does its logging.

pub mod fork;
pub mod hotspot;
pub mod launch;
mod vdso;

#[warn(missing_docs)]
#[cfg(feature = "std")]
pub mod always_on;
#[cfg(feature = "std")]
mod art;
#[cfg(feature = "std")]
mod buffers;
#[warn(missing_docs)]
#[cfg(feature = "std")]
pub mod calls;
#[cfg(feature = "std")]
mod collector;
#[warn(missing_docs)]
#[cfg(feature = "std")]
mod config;
#[cfg(feature = "std")]
mod deferred;
#[cfg(feature = "std")]
mod detector;
#[warn(missing_docs)]
#[cfg(feature = "std")]
mod error;
#[warn(missing_docs)]
#[cfg(feature = "std")]
pub mod generated_code;
#[cfg(feature = "std")]
mod kept_file;
#[cfg(feature = "std")]
mod logger;
#[cfg(feature = "std")]
mod on_demand;
#[cfg(feature = "std")]
mod outside;
#[cfg(feature = "std")]
mod own_thread;
#[cfg(feature = "std")]
mod per_process;
#[warn(missing_docs)]
#[cfg(feature = "std")]
mod profiler;
#[cfg(feature = "std")]
mod schedule;
#[cfg(feature = "std")]
mod session;
#[cfg(feature = "std")]
mod shared;
#[cfg(feature = "std")]
mod task_list;
#[warn(missing_docs)]
#[cfg(feature = "std")]
mod thread_stack;
#[warn(missing_docs)]
#[cfg(feature = "std")]
mod tracers;
#[cfg(feature = "std")]
mod waits;

#[cfg(feature = "std")]
pub use art::has_art;
#[cfg(feature = "std")]
pub use buffers::{BufferId, FileBuffer, Ring};
#[cfg(feature = "std")]
pub use collector::{Collector, Sink, describe_session};
#[cfg(feature = "std")]
pub use config::{Builder, Unwind, Wall, interval_for_rate};
#[cfg(feature = "std")]
pub use deferred::{Deferrals, NamedFrame};
#[cfg(feature = "std")]
pub use error::Error;
#[cfg(feature = "std")]
pub use outside::snapshot::{Snapshot, SnapshotFrame};
#[cfg(feature = "std")]
pub use per_process::PerProcess;
#[cfg(feature = "std")]
pub use profiler::{Counters, LoggerLoop, Profiler, register_thread, thread_id};
#[cfg(feature = "std")]
pub use session::stay_loaded;
#[cfg(feature = "std")]
pub use thread_stack::{StackFrame, ThreadStack};
#[cfg(feature = "std")]
pub use tracers::{BUILT_IN as BUILT_IN_TRACERS, Tracer, Tracers, register_tracer};
#[cfg(feature = "std")]
pub use waits::Waits;

/// A panic while a lock was held must not spread to the host's threads.
#[cfg(feature = "std")]
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
