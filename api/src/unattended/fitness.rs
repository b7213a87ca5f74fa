//! Tells whether a program that has not asked for our threads can take them.

use stackbeat_launch::symbol;
use stackbeat_sampler::sys;

use crate::imports::LoadedLibrary;

/// Whether another copy of the library has followed the variable, as when the jar unpacks its own.
pub fn has_started_copy() -> bool {
    let mut threads = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    threads.any(|thread| {
        let is_main = thread.file_name() == *sys::process_id().to_string();
        let name = || std::fs::read(thread.path().join("comm")).unwrap_or_default();
        !is_main && name().starts_with(b"stackbeat")
    })
}

/// The error is a message for the user. It takes the loader's lock.
pub fn check() -> Result<(), String> {
    // These forbid or report a thread that starts in a forked child.
    let is_sanitized =
        [c"__tsan_init", c"__asan_init", c"__lsan_init"].iter().any(|it| !symbol(it).is_null());
    let obstacle = match (is_sanitized, has_allocator_for_one_thread()) {
        (true, _) => "is built with a sanitizer",
        (_, true) => "has a malloc of its own that knows nothing of threads",
        _ => return Ok(()),
    };
    Err(format!("this program {obstacle}, so profile it with `stackbeat record`"))
}

/// libc calls `malloc` as it starts a thread, or resolves a path for one.
fn has_allocator_for_one_thread() -> bool {
    let (allocate, mut is_unaware) = (symbol(c"malloc") as usize, false);
    LoadedLibrary::each(|library| {
        // A program that only lends its stub's address to the function still imports that.
        let tells_otherwise = |name: &[u8]| name.starts_with(b"pthread_") || name == b"malloc";
        is_unaware |= library.holds(allocate)
            && library.thread_local_bytes() == 0
            && library
                .imports()
                .is_some_and(|mut all| !all.any(|it| tells_otherwise(it.0.to_bytes())));
    });
    is_unaware
}
