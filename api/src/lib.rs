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

#![warn(missing_docs)]

pub mod bindings;
mod brief_threads;
mod builder;
mod calls;
mod detector;
mod generated_code;
mod hangs;
mod imports;
mod labels;
mod marker_queue;
mod markers;
mod on_demand;
mod own_thread;
mod profiler;
mod program_name;
mod recorder;
mod session;
mod shared_profiler;
mod task_list;
mod this_thread;
mod tracers;
mod unattended;
mod virtual_threads;
mod whitelist;
mod work;

pub use stackbeat_engine::{
    BufferId, Error, Ring, Rotation, StackFrame, ThreadStack, Tracers, Unwind, Wall,
};
pub use stackbeat_format::{Loss, ThreadState};
pub use stackbeat_sampler::{
    Frames, MAX_COPY_BYTES, MAX_DEPTH, MAX_RATE_HZ, MAX_SLOTS, MIN_COPY_BYTES, TraceResult,
};

pub use builder::Builder;
pub use calls::{CallScope, enter_function, exit_function};
pub use generated_code::{add_symbol, move_symbol, remove_symbol};
pub use hangs::{Hang, HangCapture, begin_work, end_work};
pub use labels::{Labels, remove_label, set_label};
pub use markers::{Span, mark};
pub use profiler::{Counters, LoggerLoop, Profiler, thread_id};
pub use session::register_thread;
pub use tracers::{Tracer, register_tracer};
pub use unattended::standby;
