//! An in-process sampling profiler that is safe to leave on.
//!
//! ```no_run
//! # fn work() {}
//! let profiler = stackbeat::Profiler::builder().rate(100).file("app.sbt").start()?;
//! work();
//! profiler.stop()?;
//! # Ok::<(), stackbeat::Error>(())
//! ```
//!
//! `stackbeat report app.sbt` then shows where the time went.

// One sample's way: `launch` installs the handlers, `timers` raise a signal, `signal` handles it,
// `sample` runs `unwind` into `slots` of the `channel`, and `runtime` drains those into buffers.
// All but `launch` and `runtime` may run in a signal handler; `checks/handler-safety` enforces that.

#![cfg_attr(not(feature = "std"), no_std)]
#![cfg_attr(not(feature = "std"), allow(dead_code))]
#![allow(missing_docs, reason = "`internal` is no API; the modules that are turn this on again")]

mod arch;
mod calls;
mod channel;
mod labels;
mod launch;
mod progress;
#[cfg(feature = "std")]
mod runtime;
mod sample;
mod sampler;
mod signal;
mod slots;
mod sys;
mod threads;
mod timers;
mod unwind;

use core::sync::atomic;

pub use channel::settings::{MAX_DEPTH, MAX_RATE_HZ, MAX_SLOTS};
#[cfg(feature = "std")]
pub use runtime::always_on::api::*;
#[cfg(feature = "std")]
pub use runtime::{
    BufferId, Builder, Counters, Error, LoggerLoop, Profiler, Ring, StackFrame, ThreadStack,
    Tracer, Tracers, Unwind, Wall, register_thread, register_tracer, thread_id,
};
#[cfg(feature = "std")]
pub use runtime::{
    calls::{CallScope, enter_function, exit_function},
    generated_code::{add_symbol, move_symbol, remove_symbol},
};
pub use sample::stack_copy::{MAX_COPY_BYTES, MIN_COPY_BYTES};
pub use sample::tracer::{Frames, TraceResult};
pub use stackbeat_format::{Loss, ThreadState};

/// What the `stackbeat` command and its preload library share with this crate. It is no part of
/// the API, and changes in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::arch::Context;
    pub use crate::channel::doorbell::Doorbell;
    pub use crate::channel::invitation::{Address, Greeting, Invitation, Token};
    pub use crate::channel::payload::Notice;
    pub use crate::channel::settings::Settings;
    pub use crate::channel::{Channel, Geometry};
    pub use crate::launch::{fork, hotspot};
    #[cfg(feature = "std")]
    pub use crate::runtime::always_on::internal::*;
    #[cfg(feature = "std")]
    pub use crate::runtime::brief_threads;
    #[cfg(feature = "std")]
    pub use crate::runtime::generated_code::{CodeMap, CodeNames, Place, Symbol};
    #[cfg(feature = "std")]
    pub use crate::runtime::{
        Arrival, BUILT_IN_TRACERS, Collector, Deferrals, FileBuffer, NamedFrame, PerProcess,
        SealedFile, Sink, Snapshot, SnapshotFrame, Waits, can_pause_threads_safely,
        describe_session, has_art, interval_for_rate, set_crashing, stay_loaded,
    };
    pub use crate::sampler::Sampler;
    pub use crate::signal::chain::{Action, Handler, previous};
    pub use crate::signal::fault::on_fault;
    pub use crate::signal::{handle_own, is_own, on_signal};
    pub use crate::sys::signal_set::SignalSet;
    pub use crate::sys::text::Text;
    pub use crate::threads::{MAX_THREADS, ThreadIndex};
    pub use crate::timers::Start;
    pub use crate::unwind::isa::Isa;

    pub mod launch {
        pub use crate::launch::*;
    }

    pub mod calls {
        pub use crate::calls::*;
    }

    /// What gives the handlers their state.
    pub mod setup {
        pub use crate::sample::tracer::{Callback, register};
        pub use crate::sys::clock::use_vdso_function;
        pub use crate::unwind::hotspot::layout::Layout;
        pub use crate::unwind::loader::{Facts, learn};
    }

    pub mod sys {
        pub use crate::sys::clock::now_ns;
        pub use crate::sys::*;
    }
}
