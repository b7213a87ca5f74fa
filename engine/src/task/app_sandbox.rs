//! Opens a thread's `syscall` file in an Android app that is not dumpable, as release apps are not.
//!
//! The kernel checks that setting only when the file is opened. So the process is made dumpable for
//! that one call, as bionic makes it for the system's profiler. In that instant a process of the
//! same user could attach to this one, which is why it is done only where the user is one app.

use std::ffi::CStr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};

use rustix::process::DumpableBehavior::{Dumpable, NotDumpable};
use rustix::process::{self, dumpable_behavior, set_dumpable_behavior};
use stackbeat_sampler::{AtomicNanos, Descriptor, Nanos, SignalSet, now_ns, sys};

use crate::os::hooks::at_fork;
use crate::tracee::TraceeSource;
use crate::tracee::files::is_art_library;
use crate::tracee::live::ThisProcess;

/// From AOSP's `android_filesystem_config.h`. The ids of system services, SDK sandboxes and isolated
/// processes lie outside. Apps that share an id have one signer, and read each other's files anyway.
const UIDS_PER_USER: u32 = 100_000;
const APP_IDS: std::ops::RangeInclusive<u32> = 10_000..=19_999;

const SEARCH_AGAIN_AFTER_NS: Nanos = Nanos::from_secs(1);
/// A fork handler of the host's may be waiting for a lock that our caller holds.
const LONGEST_WAIT_NS: Nanos = Nanos::from_millis(200);
const PAUSE_NS: Nanos = Nanos::from_micros(50);

/// `OPENING` while we may have changed the setting, plus `FORKING` for each fork under way. They
/// exclude each other, since a child that was forked in that instant would stay dumpable.
static GATE: AtomicU32 = AtomicU32::new(0);
const OPENING: u32 = 1;
const FORKING: u32 = 2;

/// Whether ART of any version is loaded.
pub fn runs_art() -> bool {
    let maps = ThisProcess::open().maps().unwrap_or_default();
    maps.0.iter().any(|region| is_art_library(&region.path))
}

fn is_apps_uid(uid: u32) -> bool {
    APP_IDS.contains(&(uid % UIDS_PER_USER))
}

fn is_app() -> bool {
    static HAS_ART: AtomicBool = AtomicBool::new(false);
    static NEXT_SEARCH_NS: AtomicNanos = AtomicNanos::zero();
    let (real, effective) = (process::getuid().as_raw(), process::geteuid().as_raw());
    if real != effective || !is_apps_uid(real) {
        return false;
    }
    if !HAS_ART.load(Relaxed) && now_ns() >= NEXT_SEARCH_NS.load(Relaxed) {
        HAS_ART.fetch_or(runs_art(), Relaxed);
        NEXT_SEARCH_NS.store(now_ns() + SEARCH_AGAIN_AFTER_NS, Relaxed);
    }
    HAS_ART.load(Relaxed)
}

/// `None` outside an app, or if the file stays closed.
pub fn open_as_if_dumpable(path: &CStr) -> Option<Descriptor> {
    if !is_app() {
        return None;
    }
    let end_ns = now_ns() + LONGEST_WAIT_NS;
    loop {
        // A handler that ran in between would prolong the instant, and one that forked would hang.
        let mask = SignalSet::ASYNCHRONOUS.apply(libc::SIG_BLOCK);
        let opened = GATE.compare_exchange(0, OPENING, SeqCst, SeqCst).map(|_| {
            let file = open_and_restore(path);
            GATE.fetch_and(!OPENING, SeqCst);
            file
        });
        mask.apply(libc::SIG_SETMASK);
        match opened {
            Ok(file) => return file,
            Err(_) if now_ns() < end_ns => sys::sleep(PAUSE_NS),
            Err(_) => return None,
        }
    }
}

fn open_and_restore(path: &CStr) -> Option<Descriptor> {
    // The third setting, "dumpable by root", is left alone because `prctl` could not put it back.
    let is_changed =
        dumpable_behavior() == Ok(NotDumpable) && set_dumpable_behavior(Dumpable).is_ok();
    let file = Descriptor::open(libc::AT_FDCWD, path, libc::O_RDONLY).ok();
    // Any other value has come from the host meanwhile, and stays.
    if is_changed && dumpable_behavior().ok().is_none_or(|now| now == Dumpable) {
        let _ = set_dumpable_behavior(NotDumpable);
    }
    file
}

/// Registers the fork handlers, once. It waits for forks under way, so hold no lock of a session's.
pub fn watch_forks() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    at_fork(&IS_WATCHING, [Some(before_fork), Some(in_parent), Some(in_child)]);
}

extern "C" fn before_fork() {
    GATE.fetch_add(FORKING, SeqCst);
    while GATE.load(SeqCst) & OPENING != 0 {
        sys::sleep(PAUSE_NS);
    }
}

extern "C" fn in_parent() {
    let _ = GATE.fetch_update(SeqCst, SeqCst, |gate| gate.checked_sub(FORKING));
}

extern "C" fn in_child() {
    GATE.store(0, SeqCst);
}

#[cfg(test)]
mod tests {
    use super::is_apps_uid;

    #[test]
    fn only_an_apps_own_uid_counts() {
        for app in [10_000, 19_999, 1_010_123] {
            assert!(is_apps_uid(app), "{app}");
        }
        let (system, shell, sdk_sandbox, isolated) = (1000, 2000, 20_123, [90_000, 1_099_000]);
        for other in [0, system, shell, 9999, sdk_sandbox, 65_534].into_iter().chain(isolated) {
            assert!(!is_apps_uid(other), "{other}");
        }
    }
}
