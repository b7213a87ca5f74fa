//! Finds out about stops, as by SIGSTOP or Ctrl-Z, that also stopped the thread that looks.
//!
//! The kernel keeps no figure for stopped time. But a thread that wakes long after its timeout, and
//! has blocked twice in what should have been one sleep, was stopped, and its whole process with it.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use stackbeat_sampler::{AtomicNanos, Nanos, Switches, now_ns};

use crate::os::lock;
use crate::os::signals::child_change;
use crate::task::TaskOwner;

/// A page fault also blocks, but seldom for this long.
const SHORTEST_STOP_NS: Nanos = Nanos::from_millis(20);

static LOGGER_STOPPED_NS: AtomicNanos = AtomicNanos::zero();
static COMMAND_STOPS: Mutex<CommandStops> =
    Mutex::new(CommandStops { pid: 0, total_ns: Nanos::ZERO, since_ns: None });

/// Runs a sleep that blocks once at most. Also returns a time in which this process was stopped.
/// The stop may have begun earlier, before the timeout was up.
pub fn sleep_and_notice<T>(
    sleep: impl FnOnce() -> T,
    timeout_ns: Nanos,
) -> (T, Option<Range<Nanos>>) {
    let sleeps_before = Switches::of_this_thread().sleeps;
    let due_ns = now_ns() + timeout_ns;
    let result = sleep();
    let woke_ns = now_ns();
    let was_stopped = woke_ns - due_ns >= SHORTEST_STOP_NS
        && Switches::of_this_thread().sleeps.wrapping_sub(sleeps_before) > 1;
    (result, was_stopped.then_some(due_ns..woke_ns))
}

/// The same for the logger, whose stops are added up.
pub fn logger_sleeps<T>(sleep: impl FnOnce() -> T, timeout_ns: Nanos) -> T {
    let (result, stop) = sleep_and_notice(sleep, timeout_ns);
    if let Some(stop) = stop {
        LOGGER_STOPPED_NS.fetch_add(stop.end - stop.start, Relaxed);
    }
    result
}

/// Runs `suffer`, in which the recorder stays stopped for as long as the process `pid` does.
pub fn follow(pid: u32, suffer: impl FnOnce()) {
    let mut stops = lock(&COMMAND_STOPS);
    (stops.pid, stops.since_ns) = (pid, Some(now_ns()));
    drop(stops);
    suffer();
    let mut stops = lock(&COMMAND_STOPS);
    (stops.total_ns, stops.since_ns) = (stops.so_far_ns(), None);
}

/// The stops of the recorded command, which the recorder has joined.
struct CommandStops {
    pid: u32,
    total_ns: Nanos,
    since_ns: Option<Nanos>,
}

impl CommandStops {
    /// The logger may go on before the thread that followed the stop has ended it.
    fn so_far_ns(&self) -> Nanos {
        self.total_ns + self.since_ns.map_or(Nanos::ZERO, |since_ns| now_ns() - since_ns)
    }
}

/// The time of the stops that have held up the logger.
#[derive(Clone, Copy, Default)]
pub struct Stops {
    pub logger_ns: Nanos,
    /// Of those that are known to have stopped one process too.
    pub shared_ns: Nanos,
}

impl Stops {
    /// Those so far.
    pub fn of(process: TaskOwner) -> Self {
        let logger_ns = LOGGER_STOPPED_NS.load(Relaxed);
        let shared_ns = match process {
            TaskOwner::ThisProcess => logger_ns,
            TaskOwner::Other(pid) => Some(lock(&COMMAND_STOPS))
                .filter(|it| it.pid == pid)
                .map_or(Nanos::ZERO, |it| it.so_far_ns()),
        };
        Self { logger_ns, shared_ns }
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            logger_ns: self.logger_ns - earlier.logger_ns,
            shared_ns: self.shared_ns - earlier.shared_ns,
        }
    }
}

/// The recorder's children that have been stopped and continued since the last call.
pub fn continued_children() -> Vec<TaskOwner> {
    let changes = std::iter::from_fn(|| child_change(None, libc::WCONTINUED));
    changes.map(|change| TaskOwner::Other(change.pid as u32)).collect()
}
