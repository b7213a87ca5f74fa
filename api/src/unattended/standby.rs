//! The thread that waits for `stackbeat record -p`.
//!
//! It sleeps until a signal comes to it alone. So it holds no descriptor that the host could close,
//! wakes no other thread, and the kernel keeps other users from calling.

use std::ffi::c_void;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use stackbeat_engine::attach::{CALL_SIGNAL, Call, STANDBY_THREAD};
use stackbeat_engine::signals::take_signal;
use stackbeat_engine::{Config, Error, PerProcess, ThreadExitHook, cannot, headroom};
use stackbeat_sampler::{Nanos, SignalSet, sys};

use super::{jvm, keeper, owner, recorder_call};
use crate::own_thread::{self, OwnThread, STANDBY};
use crate::shared_profiler::SharedProfiler;
use crate::task_list::TaskList;

/// How often the thread looks whether it is the last, once that could be.
const LAST_THREAD_CHECK_NS: Nanos = Nanos::from_millis(100);

#[derive(Default)]
struct Standby {
    thread: Option<OwnThread>,
    /// The options that a recorder's own are added to.
    defaults: Vec<u8>,
}

static STATE: PerProcess<Standby> = PerProcess::new();
static MUST_END: AtomicBool = AtomicBool::new(false);
/// The process in which the thread that asked for standby has ended, or 0.
static ORPHANED_IN: AtomicU32 = AtomicU32::new(0);
static EXIT_HOOK: ThreadExitHook = ThreadExitHook::new(on_thread_exit);

/// Lets `stackbeat record -p` profile this process, if its own user or root runs that.
///
/// It starts a thread that sleeps until then. Call it from the main thread: once the calling thread
/// has ended, that one wakes ten times a second, to end with the process's last thread. A second call
/// does nothing. It is not for Android.
pub fn standby() -> Result<(), Error> {
    standby_with(b"")
}

/// A recorder's options come after `defaults`.
pub fn standby_with(defaults: &[u8]) -> Result<(), Error> {
    if cfg!(target_os = "android") {
        return Err(cannot("stand by on Android")(std::io::ErrorKind::Unsupported.into()));
    }
    headroom::check(0)?;
    prepare();
    watch_calling_thread();
    begin(defaults)
}

/// It takes the loader's lock.
pub fn prepare() {
    keeper::prepare();
    let _ = EXIT_HOOK.prepare();
}

/// A process whose main thread calls `pthread_exit` ends with its last thread, which must not be ours.
pub fn watch_calling_thread() {
    let _ = EXIT_HOOK.arm(1);
}

extern "C" fn on_thread_exit(_: *mut c_void) {
    if !owner::has_left() {
        outlive_calling_thread();
    }
}

/// From now on, any thread of the host's may be its last.
pub fn outlive_calling_thread() {
    ORPHANED_IN.store(sys::process_id(), SeqCst);
    own_thread::standby_tid().map(|tid| sys::signal_thread(tid, CALL_SIGNAL));
}

pub fn begin(defaults: &[u8]) -> Result<(), Error> {
    let mut state = STATE.lock();
    if state.thread.is_none() {
        MUST_END.store(false, SeqCst);
        state.defaults = defaults.into();
        let defaults = state.defaults.clone();
        let thread = OwnThread::spawn(move || wait_for_calls(&defaults));
        let thread = thread.map_err(cannot("start the standby thread"))?;
        STANDBY.store(state.thread.insert(thread).tid.0, SeqCst);
    }
    Ok(())
}

/// Takes a call that has come by another way, with any defaults that standby has. `start` begins the
/// profile. The recorder hears of any refusal, so an error means that it was not reached.
pub fn answer(call: Call, start: impl FnOnce(Config) -> Result<(), Error>) -> Result<(), Error> {
    let defaults = STATE.lock().defaults.clone();
    recorder_call::answer(call, &defaults, start)
}

/// Ends the thread, and returns what [`begin`] needs to start it again.
pub fn end() -> Option<Vec<u8>> {
    let (thread, defaults) = {
        let mut state = STATE.lock();
        (state.thread.take()?, state.defaults.clone())
    };
    MUST_END.store(true, SeqCst);
    let tid = thread.tid;
    let _ = sys::signal_thread(tid, CALL_SIGNAL);
    thread.join();
    own_thread::wait_until_gone(tid);
    STANDBY.store(0, SeqCst);
    Some(defaults)
}

fn wait_for_calls(defaults: &[u8]) {
    let _ = rustix::thread::set_name(STANDBY_THREAD);
    // `begin` makes our tid known while it holds the lock, and an exit after that wakes us.
    drop(STATE.lock());
    while !MUST_END.load(SeqCst) {
        let is_orphaned = ORPHANED_IN.load(SeqCst) == sys::process_id();
        if is_orphaned && is_last_thread() {
            // The host's exit handlers run on the last thread, and may need a usual stack.
            let thread = STATE.lock().thread.take();
            let _ = thread.map(|thread| thread.give_way(|| {}));
            return;
        }
        let timeout_ns = if is_orphaned { LAST_THREAD_CHECK_NS } else { Nanos::MAX };
        let signal = take_signal(SignalSet::of(CALL_SIGNAL), timeout_ns);
        if let Some(signal) = signal.filter(|it| it.code == libc::SI_QUEUE) {
            // A recorder that was not reached says so itself.
            let _ = recorder_call::answer(Call(signal.value()), defaults, |config| {
                // A JVM may not tolerate a fault handler, which the start has to know.
                jvm::attach();
                SharedProfiler::start(&config).map(drop)
            });
        }
    }
}

/// With no `/proc` to ask, it is safer to think so.
fn is_last_thread() -> bool {
    // The main thread stays in the list.
    TaskList::open().map_or(true, |mut it| it.has_main_thread_ended() && it.count() == Some(2))
}
