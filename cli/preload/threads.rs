//! Starts a thread's timers as it begins, and stops them as it ends or calls `exec`.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use stackbeat_sampler::threads::ThreadIndex;
use stackbeat_sampler::{Sampler, Settings, SignalSet, Start, sys};

use crate::thread_state::PreloadThreadState;
use crate::{masks, recording};

impl PreloadThreadState {
    /// Has the calling thread sampled, with this for its state.
    pub fn begin(&'static self) {
        self.attach();
        masks::adopt_inherited(self);
        self.start_timers();
    }

    fn stop_timers(&self) {
        if let (Some(sampler), Some(index)) =
            (Sampler::enter(), self.entry.swap(0, Relaxed).checked_sub(1))
        {
            sampler.remove_thread(ThreadIndex(index));
        }
    }

    fn start_timers(&self) {
        self.entry.store(0, Relaxed);
        let Some(sampler) = Sampler::enter().filter(|sampler| !sampler.is_abandoned()) else {
            return;
        };
        let started = sampler.add_thread(sys::thread_id()).and_then(|index| {
            self.entry.store(index.0 + 1, Relaxed);
            if sampler.settings().has(Settings::CPU) {
                sampler.start_cpu_timer(index, Start::Newborn)?;
            }
            if sampler.settings().has(Settings::WALL) {
                sampler.start_wall_timer(index)?;
            }
            Ok(())
        });
        started.unwrap_or_else(|cause| sampler.count_untimed(cause));
    }
}

pub fn adopt_first() {
    if let Some(state) = PreloadThreadState::take() {
        state.begin();
    }
}

pub fn adopt_after_fork() {
    let ours = PreloadThreadState::current();
    PreloadThreadState::free_all_but(ours);
    ours.map_or_else(adopt_first, PreloadThreadState::start_timers);
}

/// `exec` discards the pending signals of timers, but a perf event's would reach the new program.
pub fn with_nothing_pending(exec: impl FnOnce() -> c_int) -> c_int {
    let is_at_risk = |_: &&PreloadThreadState| {
        let has = |flag| recording::current().is_some_and(|it| it.sampler.settings().has(flag));
        let may_be_pending = || SignalSet::EMPTY.apply(libc::SIG_BLOCK).has(libc::SIGPROF);
        // A watch that outlived its program would go on to sample the next.
        (has(Settings::QUIET) || (has(Settings::PRECISE) && may_be_pending()))
            && recording::is_sampled()
    };
    let Some(state) = PreloadThreadState::current().filter(is_at_risk) else { return exec() };
    state.stop_timers();
    masks::discard_own_pending();
    let result = exec();
    state.start_timers();
    result
}

pub unsafe extern "C" fn on_thread_exit(state: *mut c_void) {
    if !recording::is_sampled() {
        return;
    }
    // SAFETY: the key holds a state.
    let state = unsafe { &*state.cast::<PreloadThreadState>() };
    masks::count_never_delivered();
    state.stop_timers();
    state.detach();
}
