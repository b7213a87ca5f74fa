//! Ordinary code, which never runs in a handler. Only `launch`, `fork` and `hotspot` build without std: they
//! are all that the preload library needs, since the `stackbeat` command does its logging.

pub mod fork;
pub mod hotspot;
pub mod launch;
mod vdso;

macro_rules! with_std {
    ($($item:item)*) => { $(#[cfg(feature = "std")] $item)* };
}

with_std! {
    mod buffers;
    mod collector;
    #[warn(missing_docs)]
    mod config;
    mod deferred;
    mod detector;
    #[warn(missing_docs)]
    mod error;
    mod kept_file;
    mod logger;
    mod own_thread;
    mod per_process;
    #[warn(missing_docs)]
    mod profiler;
    mod session;
    mod task_list;
    #[warn(missing_docs)]
    mod tracers;

    pub use buffers::{BufferId, FileBuffer, Ring};
    pub use collector::{Collector, Sink, describe_session};
    pub use config::{Builder, Unwind, interval_for_rate};
    pub use deferred::{Deferrals, NamedFrame};
    pub use error::Error;
    pub use per_process::PerProcess;
    pub use profiler::{Counters, LoggerLoop, Profiler, register_thread, thread_id};
    pub use session::stay_loaded;
    pub use tracers::{BUILT_IN as BUILT_IN_TRACERS, Tracer, Tracers, register_tracer};

    /// A panic while a lock was held must not spread to the host's threads.
    fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
        mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
