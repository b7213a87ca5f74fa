//! Stackbeat's sampler: all the code that may run in a signal handler. Programs use the crate
//! `stackbeat`; this one's API serves the crates above it, and changes in any release.
//!
//! One sample's way: `timers` raise a signal, `signal` handles it, and `sample` runs `unwind` into
//! the `slots` of a `channel`, from which a logger drains it.
//!
//! Each module imports only those before it: `units`, `arch`, `sys`, `unwind`, `slots`, `channel`,
//! `gate`, `sampler`, `threads`, `labels`, `timers`, `chain`, `calls`, `sample`, `signal`, `activation`.

#![cfg_attr(not(test), no_std)]

mod activation;
pub mod arch;
pub mod calls;
pub mod chain;
mod channel;
mod gate;
pub mod labels;
pub mod sample;
mod sampler;
pub mod signal;
mod slots;
pub mod sys;
pub mod threads;
mod timers;
pub mod units;
pub mod unwind;

// The lock-free protocols take their atomics from here, so that `checks/models` can give them loom's.
use core::sync::atomic;

pub use channel::doorbell::Doorbell;
pub use channel::head::{ChannelHead, LONGEST_INTERVAL_NS};
pub use channel::invitation::{Address, Greeting, Invitation, Token};
pub use channel::layout::PREFIX_WORDS;
pub use channel::markers::{MAX_MARKER_NAME_BYTES, MAX_WAITING_MARKERS, MarkerCell};
pub use channel::payload::{Header, Notice, Payload, Purpose, StateCode, ThreadProgress};
pub use channel::settings::{MAX_COPY_BYTES, MAX_DEPTH, MAX_RATE_HZ, MAX_SLOTS, Mode, Settings};
pub use channel::watch::{Watch, Watches};
pub use channel::{Channel, Geometry, catalog};
pub use sample::stack_copy::{LACKED_MEMORY, MIN_COPY_BYTES};
pub use sample::tracer::{Callback, Frames, TraceResult, frame_names};
pub use sampler::{InFlight, Sampler};
pub use slots::{SlotOwner, SlotState, Slots};
pub use sys::clock::{now_ns, thread_clock, tick_clock};
pub use sys::fork::ProcessIdentity;
pub use sys::signal_set::{BriefBlock, FAULT_SIGNALS, SignalSet};
pub use sys::switches::Switches;
pub use sys::text::{Text, decimal};
pub use sys::timer::Timer;
pub use sys::{Descriptor, Errno};
pub use timers::{Asker, Start, WALL_NS_PER_THREAD, random_up_to};
pub use units::{AtomicNanos, Nanos, ProcessId, ThreadId, Tid};
