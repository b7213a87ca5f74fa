//! Takes our threads out of the process, for a moment or for good.

use std::sync::MutexGuard;

use rustix::thread::{Pid, capabilities, capabilities_secure_bits};
use stackbeat_engine::disk::complain;
use stackbeat_engine::{PerProcess, headroom};
use stackbeat_sampler::{Tid, sys};

use crate::own_thread;
use crate::shared_profiler::SharedProfiler;
use crate::task_list::TaskList;
use crate::unattended::{keeper, owner, standby, variable};

fn own_threads() -> impl Iterator<Item = Tid> {
    [own_thread::standby_tid(), SharedProfiler::logger_tid()].into_iter().flatten()
}

/// Whether our threads could get another answer than the calling one, now or at its next call.
pub fn rights_may_differ() -> bool {
    keeper::wait_for_sequel();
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
        let pause_logger = || SharedProfiler::get().is_ok_and(|it| it.session().pause_logger());
        let paused_first = pause_logger();
        // A logger that was just ending leaves a thread that may start another.
        keeper::wait_for_sequel();
        let has_logger = pause_logger() || (paused_first && SharedProfiler::get().is_ok());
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

/// Leaves the process and its descendants for good.
pub fn leave() {
    owner::leave();
    if headroom::has_for_bookkeeping() {
        standby::end();
        keeper::wait_for_sequel();
        if keeper::is_open() {
            end_profile(
                "sampling stopped, as the program installed a seccomp filter that can kill",
            );
        }
        keeper::wait_for_sequel();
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
