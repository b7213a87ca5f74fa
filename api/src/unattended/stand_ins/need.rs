//! What a system call of the host's needs of us.

use std::ffi::{c_int, c_long};

use stackbeat_launch::seccomp;

/// These have the same numbers on every processor. The libc crate lacks them for some.
pub const CLOSE_RANGE: c_long = 436;
const LANDLOCK_RESTRICT_SELF: c_long = 446;
const CLOSE_RANGE_UNSHARE: usize = 2;
const PR_CAP_AMBIENT_IS_SET: usize = 1;

#[derive(Clone, Copy)]
pub enum Need {
    /// It skips the exit handlers, and is how most forked workers end.
    ProcessEnd,
    /// It runs another program.
    Exec,
    /// It skips the thread's destructors, and ends the process if no other thread is left.
    ThreadEnd,
    /// It changes only the calling thread, and ours must not keep what the program gives up.
    Following,
    /// The same, and the kernel refuses some namespaces to a process with threads.
    Namespace,
    /// glibc has every thread make the call, and aborts if they differ in their right to it.
    EqualRights,
    /// The same, but it first looks groups up, which can take too long for signals to wait.
    EqualRightsAfterLookup,
    /// It installs a filter that could kill for our system calls.
    Leaving,
}

impl Need {
    /// # Safety
    /// The host must be about to make that call, with these for its first arguments.
    pub unsafe fn of(number: c_long, arguments: [usize; 3]) -> Option<Self> {
        let [first, second, third] = arguments;
        let is_followed = match number {
            libc::SYS_exit_group => return Some(Self::ProcessEnd),
            libc::SYS_execve | libc::SYS_execveat => return Some(Self::Exec),
            libc::SYS_exit => return Some(Self::ThreadEnd),
            libc::SYS_unshare | libc::SYS_setns => return Some(Self::Namespace),
            // SAFETY: the caller vouches for the arguments.
            _ if unsafe { seccomp::can_kill(number, arguments) } => return Some(Self::Leaving),
            libc::SYS_seccomp => first as u32 == libc::SECCOMP_SET_MODE_FILTER && third != 0,
            libc::SYS_prctl => match first as c_int {
                libc::PR_SET_SECCOMP | libc::PR_SET_NO_NEW_PRIVS | libc::PR_CAPBSET_DROP => true,
                libc::PR_CAP_AMBIENT => second != PR_CAP_AMBIENT_IS_SET,
                _ => false,
            },
            CLOSE_RANGE => third & CLOSE_RANGE_UNSHARE != 0,
            libc::SYS_setuid | libc::SYS_setreuid | libc::SYS_setresuid => true,
            libc::SYS_setgid | libc::SYS_setregid | libc::SYS_setresgid => true,
            libc::SYS_setgroups | libc::SYS_capset | LANDLOCK_RESTRICT_SELF => true,
            _ => false,
        };
        is_followed.then_some(Self::Following)
    }
}
