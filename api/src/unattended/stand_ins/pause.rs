//! Takes our threads out of the process, for a moment or for good.

use std::sync::MutexGuard;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use rustix::thread::{Pid, capabilities, capabilities_secure_bits};
use stackbeat_engine::disk::complain;
use stackbeat_engine::{PerProcess, headroom};
use stackbeat_sampler::{Tid, sys};

use crate::own_thread;
use crate::shared_profiler::SharedProfiler;
use crate::task_list::TaskList;
use crate::unattended::{keeper, standby, variable};

/// Children inherit a filter, and this with it.
static HAS_LEFT: AtomicBool = AtomicBool::new(false);

fn own_threads() -> impl Iterator<Item = Tid> {
    [own_thread::standby_tid(), SharedProfiler::logger_tid()].into_iter().flatten()
}

/// Whether our threads could get another answer than the calling one, now or at its next call.
pub fn rights_may_differ() -> bool {
    own_threads().any(|tid| capabilities(Pid::from_raw(tid.0 as _)) != capabilities(None))
        || capabilities_secure_bits().is_ok_and(|bits| !bits.is_empty())
}

/// A time in which we have no thread. The new ones are as the thread that ends it is by then.
pub struct Pause {
    standby_defaults: Option<Vec<u8>>,
    has_logger: bool,
    _only_one: MutexGuard<'static, ()>,
}

impl Pause {
    pub fn begin() -> Option<Self> {
        static ONLY_ONE: PerProcess<()> = PerProcess::new();
        let _only_one = headroom::has_a_little().then(|| ONLY_ONE.lock())?;
        let standby_defaults = standby::end();
        let has_logger = SharedProfiler::get().is_ok_and(|it| it.session().pause_logger());
        Some(Self { standby_defaults, has_logger, _only_one })
    }

    /// No thread can be started once the process has asked for a new pid namespace.
    pub fn end(self) {
        let profiler = SharedProfiler::get().ok().filter(|_| self.has_logger);
        if let Some(Err(cause)) = profiler.map(|it| it.session().resume_logger()) {
            end_profile(&format!("sampling stopped as the program confined itself: {cause}"));
        }
        self.standby_defaults.map(|defaults| standby::begin(&defaults));
    }
}

fn end_profile(reason: &str) {
    if SharedProfiler::with(|profiler| profiler.note(reason)).is_ok() {
        SharedProfiler::stop().unwrap_or_else(|error| complain(&error.to_string()));
    }
}

pub fn has_left() -> bool {
    HAS_LEFT.load(SeqCst)
}

/// Leaves the process and its descendants for good.
pub fn leave() {
    if !HAS_LEFT.swap(true, SeqCst) && headroom::has_for_bookkeeping() {
        standby::end();
        if keeper::is_open() {
            end_profile(
                "sampling stopped, as the program installed a seccomp filter that can kill",
            );
        }
        variable::clear();
    }
}

/// The process's exit status is that of its last thread, which must be the host's.
pub fn before_thread_ends() {
    let Ok(mut tasks) = TaskList::open() else { return };
    let others = own_threads().count() + usize::from(tasks.has_main_thread_ended());
    if tasks.count() == Some(others + 1) {
        keeper::finish_for_exit();
        standby::end();
        SharedProfiler::free_if_expired();
    } else if sys::thread_id().0 == sys::process_id() {
        standby::outlive_calling_thread();
    }
}
