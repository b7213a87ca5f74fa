//! Leaving the profiler on, from Rust, C, Java and `record`. They need `make java` first. With `SOAK`
//! set, they run at their full sizes.

#[macro_use]
#[allow(dead_code, clippy::undocumented_unsafe_blocks)]
#[path = "../../../tests/api/support.rs"]
mod support;

mod budget;
mod fronts;
mod hangs;
mod labels;
mod memory;
mod ring;
mod rotation;
#[allow(dead_code)]
#[path = "../cli/support.rs"]
mod shell;
mod units;

use std::path::{Path, PathBuf};

use shell::Folder;
use stackbeat::{Builder, Profiler, Wall};

fn is_soak() -> bool {
    std::env::var_os("SOAK").is_some()
}

/// Wall timers are not bound to the tick, so samples come quickly.
fn quick() -> Builder {
    Profiler::builder().cpu_clock(false).wall_clock(true).wall_mode(Wall::Timers).rate(1000)
}

/// A folder with `./NAME`, built from `NAME.c`.
fn with_program(name: &str) -> Folder {
    let folder = Folder::new();
    folder.run(&format!(
        r#"LIB=$(dirname "$(command -v stackbeat)")
        gcc -O2 -g -Wall -Wextra -Werror -pthread -I"$TESTS/../../include" -I"$TESTS/host/programs" \
            -I"$TESTS/../../tests/workloads" "$TESTS/field/{name}.c" -L"$LIB" -Wl,-rpath,"$LIB" \
            -lstackbeat -o {name}"#
    ));
    folder
}

/// Sorted by name.
fn files_in(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}

#[track_caller]
fn assert_refused<T>(result: Result<T, stackbeat::Error>, cause: &str) {
    shell::assert_holds(&result.err().expect("it was not refused").to_string(), cause);
}

/// Runs `child` in a forked process, and returns its pid. It ends with status 0 unless it panics.
fn forked(child: impl FnOnce()) -> i32 {
    // SAFETY: the tests that fork have no other thread but the profiler's, and never return twice.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(child));
            libc::_exit(outcome.is_err().into());
        }
        pid
    }
}

#[track_caller]
fn assert_succeeds(pid: i32) {
    let mut status = -1;
    // SAFETY: it writes one integer.
    while unsafe { libc::waitpid(pid, &mut status, 0) } != pid {}
    assert_eq!(status, 0);
}
