//! pprof-rs behind the C functions that `profilers.c` calls.

use std::sync::Mutex;

use pprof::ProfilerGuard;

static GUARD: Mutex<Option<ProfilerGuard<'static>>> = Mutex::new(None);

#[unsafe(no_mangle)]
extern "C" fn pprof_start(hz: i32) -> bool {
    ProfilerGuard::new(hz).map(|guard| *GUARD.lock().unwrap() = Some(guard)).is_ok()
}

/// Writes a line for each stack, with its depth and its samples.
#[unsafe(no_mangle)]
extern "C" fn pprof_save() -> bool {
    let guard = GUARD.lock().unwrap();
    let Some(Ok(report)) = guard.as_ref().map(|guard| guard.report().build_unresolved()) else {
        return false;
    };
    let lines =
        report.data.iter().map(|(stack, count)| format!("{} {count}\n", stack.frames.len()));
    std::fs::write("profile", String::from_iter(lines)).is_ok()
}

#[unsafe(no_mangle)]
extern "C" fn pprof_stop() {
    GUARD.lock().unwrap().take();
}
