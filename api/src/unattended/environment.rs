//! Starts what `STACKBEAT_OPTIONS` asks for, as the library is loaded and in each forked child.

use std::panic::catch_unwind;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use stackbeat_engine::disk::{complain, pin_standard_error};
use stackbeat_engine::{
    Config, Destination, Ending, KeptFile, at_fork, close_inherited_files, headroom, label_table,
    without_cancellation,
};
use stackbeat_sampler::{Nanos, SignalSet, now_ns, sys};

use super::keeper::{self, PendingStart, Sequel};
use super::variable::{self, Origin, Variable};
use super::{errand, file_names, fitness, owner, stand_ins, standby};
use crate::own_thread::STANDBY;
use crate::shared_profiler::SharedProfiler;
use crate::this_thread;

/// A start takes about a millisecond, and the host waits so that it finds its descriptors settled.
const PATIENCE_AT_LOAD_NS: Nanos = Nanos::from_secs(2);
/// In a child, the start may itself be waiting for a later fork handler to unlock the allocator.
const PATIENCE_IN_CHILD_NS: Nanos = Nanos::from_millis(100);
/// A program that takes every signal away again and again is left alone after this many new starts.
const MOST_RESTARTS: u32 = 4;

struct Plan {
    options: Vec<u8>,
    config: Config,
    origin: Origin,
}

static PLAN: OnceLock<Plan> = OnceLock::new();
/// A failure is told once, and not again by each descendant.
static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);
static RESTARTS: AtomicU32 = AtomicU32::new(0);

/// Call once, as the library is loaded. It does nothing unless the variable is set.
pub fn start_from_environment() {
    if cfg!(target_os = "android") || !variable::is_set() || !headroom::has(0) {
        return;
    }
    keeping_errno(|| {
        if let Err(message) = plan() {
            complain(&format!("STACKBEAT_OPTIONS: {message}; the program runs unprofiled"));
            // Its children would each say the same.
            variable::clear();
        }
    });
}

fn keeping_errno(work: fn()) {
    // SAFETY: errno is this thread's own.
    unsafe {
        let errno = *sys::errno_location();
        let _ = without_cancellation(|| catch_unwind(work));
        *sys::errno_location() = errno;
    }
}

fn plan() -> Result<(), String> {
    if fitness::has_started_copy() {
        return Ok(());
    }
    let variable = Variable::read();
    let config = Config { leaves_faults_alone: true, ..Config::parse(&variable.options)? };
    config.destination.as_ref().map(|it| file_names::expand(&it.file)).transpose()?;
    Config { tracers: config.ready_tracers, ..config.clone() }
        .check()
        .map_err(|it| it.to_string())?;
    let is_first = variable.origin.is_none();
    let origin = variable.origin.clone().unwrap_or_else(Origin::here);
    if is_first && !config.standby {
        variable.pass_on(&origin);
    }
    let plan = PLAN.get_or_init(|| Plan { options: variable.options, config, origin });
    if !plan.has_time() {
        return Ok(());
    }
    if let Err(obstacle) = fitness::check() {
        complain(&format!("STACKBEAT_OPTIONS: {obstacle}; it runs unprofiled"));
        return Ok(());
    }
    pin_standard_error();
    KeptFile::use_rare_numbers(!plan.config.standby);
    standby::prepare();
    stand_ins::redirect();
    // A child runs its fork handlers in the order in which they were registered, and ours must be last.
    stackbeat_launch::fork::watch();
    this_thread::watch_forks();
    drop(label_table::table());
    start(PATIENCE_AT_LOAD_NS, is_first);
    // By now the host's allocator has been used, and has registered its own.
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    at_fork(&IS_WATCHING, [None, None, Some(in_child)]);
    Ok(())
}

extern "C" fn in_child() {
    keeping_errno(|| {
        keeper::forget_parent();
        STANDBY.store(0, SeqCst);
        RESTARTS.store(0, SeqCst);
        if !owner::has_left() && !HAS_GIVEN_UP.load(SeqCst) {
            owner::claim();
            close_inherited_files();
            start(PATIENCE_IN_CHILD_NS, false);
        }
    });
}

/// Call on the main thread.
fn start(patience_ns: Nanos, is_first: bool) {
    let Some(plan) = PLAN.get().filter(|plan| plan.has_time() && headroom::has(0)) else { return };
    let blocked = SignalSet::EMPTY.apply(libc::SIG_BLOCK);
    if plan.config.standby {
        standby::watch_calling_thread();
    }
    // On a busy machine the start can outlast our patience.
    let pending = PendingStart::announce();
    let ran = errand::run(patience_ns, move || {
        plan.start(Some(blocked), is_first);
        drop(pending);
    });
    ran.unwrap_or_else(|cause| give_up(&format!("cannot start a thread: {cause}")));
    if HAS_GIVEN_UP.load(SeqCst) {
        variable::clear();
    }
}

/// Programs set their signals up after we have started, and many reset them all.
fn start_again(ending: Ending) {
    let Some(plan) = PLAN.get().filter(|plan| plan.has_time()) else { return };
    let may_change_signal =
        || plan.config.signal.is_none() && RESTARTS.fetch_add(1, SeqCst) < MOST_RESTARTS;
    let reason = match ending {
        Ending::SignalLost if !may_change_signal() => return,
        Ending::SignalLost => "the program took the sampling signal for itself",
        _ => "the program failed to run another",
    };
    plan.start(None, false);
    let note = format!("{reason}, so this trace begins only after that was noticed");
    let _ = SharedProfiler::with(|profiler| profiler.note(&note));
}

fn give_up(cause: &str) {
    HAS_GIVEN_UP.store(true, SeqCst);
    complain(&format!("{cause}; process {} and its children run unprofiled", sys::process_id()));
}

impl Plan {
    /// A duration counts from the first process's start.
    fn time_left(&self) -> Option<Duration> {
        let passed = Duration::from(now_ns() - self.origin.start_ns);
        let left = self.config.duration?.saturating_sub(passed);
        Some(if left.as_millis() == 0 { Duration::ZERO } else { left })
    }

    fn has_time(&self) -> bool {
        self.time_left().is_none_or(|time| !time.is_zero())
    }

    fn start(&self, blocked: Option<SignalSet>, is_first: bool) {
        let started = match &self.config.destination {
            Some(wanted) if !self.config.standby => self.start_profile(wanted, blocked, is_first),
            _ => standby::begin(&self.options).map_err(|error| error.to_string()),
        };
        started.unwrap_or_else(|cause| give_up(&cause));
    }

    fn start_profile(
        &self,
        wanted: &Destination,
        blocked: Option<SignalSet>,
        is_first: bool,
    ) -> Result<(), String> {
        let destination = file_names::own_destination(wanted, &self.origin, is_first)?;
        let is_descendant = sys::process_id() != self.origin.pid;
        let sequel = Sequel {
            descendants_file: is_descendant.then(|| destination.file.clone()),
            start_again: Some(start_again),
        };
        let duration = self.time_left().map(|time| time.max(Duration::from_millis(1)));
        let config = Config { destination: Some(destination), duration, ..self.config.clone() };
        let start = |config| SharedProfiler::start(&config).map(drop);
        keeper::keep(config, blocked, sequel, start).map_err(|error| error.to_string())
    }
}
