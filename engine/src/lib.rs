//! The ordinary code that the embedded library and `stackbeat record` share. None of it runs in a
//! signal handler. Programs use the crate `stackbeat`; this one's API changes in any release.

mod art;
pub mod attach;
mod budget;
mod buffers;
mod callbacks;
mod calls;
mod collector;
mod config;
mod deferred;
mod entries;
#[warn(missing_docs)]
mod error;
mod generated_code;
mod guests;
pub mod handlers;
mod keeper;
pub mod label_table;
mod logger;
mod method_text;
mod os;
pub mod quiet;
mod remote;
mod task;
mod thread_stack;
mod tracee;

pub use art::{can_pause_threads_safely, has_art};
pub use budget::Budget;
pub use buffers::trace_folder::TraceFolder;
pub use buffers::{
    Buffer, BufferId, Connection, Destination, FileBuffer, MultiBufferLogger, Ring, RingBuffer,
    RotatingFiles, Rotation, Sink, StreamBuffer, disk, replacing, set_crashing,
};
pub use callbacks::{Callbacks, check_outside_callback};
pub use config::tracers::{HOTSPOT, PORTABLE_JAVA, Tracers};
pub use config::{Config, DEFAULT_FILE, Unwind, Wall, by_name, quantity};
pub use deferred::{Deferrals, NamedFrame};
pub use entries::{DrainedSample, EntryWriter, ThreadNames, TraceState, thread_of};
pub use error::{Error, cannot, check_limit, check_time};
pub use generated_code::{CodeMap, CodeNames, Place, Symbol};
pub use guests::{JoinRequest, SealedFile};
pub use keeper::{Ending, Keeper};
pub use logger::{Admit, DRAIN_INTERVAL_NS, Logger, Pass, SharedLogger, Subject};
pub use os::atomic_ref::AtomicRef;
pub use os::cancellation::without_cancellation;
pub use os::hooks::{NoThreadKey, ThreadExitHook, at_fork, stay_loaded};
pub use os::kept_file::KeptFile;
pub use os::mapping::OwnedMapping;
pub use os::open_files::close_inherited_files;
pub use os::per_process::PerProcess;
pub use os::{headroom, io_error, kernel_copy, lock, signals};
pub use remote::snapshot::{Snapshot, SnapshotFrame};
pub use task::{Activity, Task, TaskOwner, TaskProgress};
pub use thread_stack::{StackFrame, ThreadStack};
pub use tracee::files::is_art_library;
pub use tracee::live::{open_mapped_file, open_regular_file};
pub use tracee::maps::Maps;
