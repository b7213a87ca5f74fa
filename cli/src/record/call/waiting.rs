//! Waits for a process, which may end or never answer, and for a user who may lose patience.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::process::Process;

/// A JVM answers nothing during a pause of its collector, and those can be long.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// A step that is given up can leave a file behind, and nearly every step takes less than this.
const BEFORE_GIVING_UP: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// Repeats `look` until it finds something. `None` if the time is up.
pub fn wait_for<T>(
    process: &Process,
    limit: Duration,
    mut look: impl FnMut() -> Result<Option<T>>,
) -> Result<Option<T>> {
    let start = Instant::now();
    loop {
        // Taken first, so that a recorder that was held up itself looks once more.
        let waited = start.elapsed();
        let found = look()?;
        if found.is_some() || waited > limit {
            return Ok(found);
        }
        ensure!(!process.has_ended(), "{process} has ended");
        let gives_up = waited > BEFORE_GIVING_UP && is_asked_to_stop();
        ensure!(!gives_up, "interrupted while calling {process}");
        std::thread::sleep((waited / 8).clamp(Duration::from_millis(1), LONGEST_PAUSE));
    }
}

/// The signal stays pending, for the command to act on.
fn is_asked_to_stop() -> bool {
    let stops = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
    // SAFETY: a set is all numbers, and the calls touch nothing else.
    unsafe {
        let mut pending = std::mem::zeroed();
        libc::sigpending(&mut pending);
        stops.into_iter().any(|signal| libc::sigismember(&pending, signal) == 1)
    }
}
