//! The JVM announces no death if native code calls `exit`, which would lose all of a ring in memory.

use std::sync::OnceLock;
use std::time::Duration;
use std::{panic, process, thread};

use stackbeat_engine::disk::complain;

const PATIENCE_MS: u32 = 5000;

/// With the process that set it, since a forked child inherits the hook but not the profile.
static STOP: OnceLock<(u32, fn())> = OnceLock::new();

pub fn call_at_exit(stop: fn()) {
    if STOP.set((process::id(), stop)).is_ok() {
        // SAFETY: the handler is a safe function, in a library that stays loaded.
        unsafe { libc::atexit(at_exit) };
    }
}

extern "C" fn at_exit() {
    if let Some(&(_, stop)) = STOP.get().filter(|(pid, _)| *pid == process::id()) {
        let _ = panic::catch_unwind(|| stop_on_another_thread(stop));
    }
}

/// A signal handler may exit while its thread is in our code, and a stop waits for every such thread.
fn stop_on_another_thread(stop: fn()) {
    let has_stopped = thread::Builder::new().spawn(stop).is_ok_and(|thread| {
        (0..PATIENCE_MS).any(|_| {
            thread::sleep(Duration::from_millis(1));
            thread.is_finished()
        })
    });
    if !has_stopped {
        complain("the profile could not be completed before the exit");
    }
}
