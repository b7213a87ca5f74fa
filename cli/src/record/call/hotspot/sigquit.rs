//! Decides whether a SIGQUIT is safe to send to a JVM, and sends it.
//!
//! Many servers take the signal to mean "quit", and `/proc` does not show whose handler is installed.
//! So it goes only to a program that is nothing but the Java launcher, and only to the JVM's thread.

use std::fs::File;
use std::io::Read;

use anyhow::{Context, Result};
use nix::errno::Errno;
use stackbeat_engine::Maps;

use super::flags::Flags;
use super::libjvm::{Libjvm, maps_file_starting};
use crate::record::call::process::Process;
use crate::record::call::standby;

/// Many times the size of a launcher.
const MOST_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sigquit {
    /// Once the JVM is ready for it.
    Allowed,
    /// The standby thread can be called without any risk.
    Needless,
    /// The program that made the JVM may use the signal itself.
    Embedded,
    /// With `-Xrs`, a handler is the program's own.
    LeftAlone,
}

impl Sigquit {
    pub fn judge(process: &Process, maps: &Maps, flags: &Flags) -> Self {
        if standby::is_offered(process) {
            Self::Needless
        } else if !is_launcher(process, maps) {
            Self::Embedded
        } else if flags.reduces_signal_usage {
            Self::LeftAlone
        } else {
            Self::Allowed
        }
    }

    /// The thread to send it to. `None` also while the JVM starts, when it may drop the signal.
    pub fn receiver(self, process: &Process, libjvm: &Libjvm) -> Option<Receiver> {
        if self != Self::Allowed || !process.status().ok()?.has_signal("SigCgt", libc::SIGQUIT) {
            return None;
        }
        let blocks = |tid| {
            let status = process.thread_status(tid).ok()?;
            Some(status.has_signal("SigBlk", libc::SIGQUIT))
        };
        // HotSpot blocks the signal in each of its threads but the VM thread.
        let candidates = if libjvm.is_before_jdk_9 {
            // Without names, the VM thread is the first to take the signal after one that blocks it.
            let threads = process.threads().filter(|&tid| tid != process.pid);
            threads.skip_while(|&tid| blocks(tid) != Some(true)).collect()
        } else {
            process.threads_named(b"Signal Dispatcher").first()?;
            process.threads_named(b"VM Thread")
        };
        // For the length of a `sigwait`, the kernel shows the awaited signal as unblocked.
        let takes =
            |&tid: &u32| blocks(tid) == Some(false) && process.waits_for_signal(tid) != Some(true);
        candidates.into_iter().find(takes).map(Receiver)
    }
}

pub struct Receiver(u32);

impl Receiver {
    /// A signal for the whole process could go to a library's `sigwait`, or cut a system call short.
    pub fn send(self, process: &Process) -> Result<()> {
        // SAFETY: the call takes only numbers, and touches no memory.
        let result = unsafe { libc::syscall(libc::SYS_tgkill, process.pid, self.0, libc::SIGQUIT) };
        Errno::result(result).map(drop).with_context(|| format!("cannot signal {process}"))
    }
}

/// `java` and the launchers of jlink and jpackage all hand over to this function of `libjli.so`.
/// The library alone proves nothing, since `-javaagent` brings it into any program.
fn is_launcher(process: &Process, maps: &Maps) -> bool {
    const ENTRY: &[u8] = b"JLI_Launch\0";
    let mut program = Vec::new();
    let mut read = || File::open(process.entry("exe")?)?.take(MOST_BYTES).read_to_end(&mut program);
    maps_file_starting(maps, "libjli.so")
        && read().is_ok()
        && program.windows(ENTRY.len()).any(|part| part == ENTRY)
}
