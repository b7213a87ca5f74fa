//! Tells whether a process is about to install a seccomp filter that could kill it for our system calls.

use core::ffi::{c_int, c_long};

const MILD_ACTIONS: [u32; 3] =
    [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_LOG, libc::SECCOMP_RET_ERRNO];

/// # Safety
/// The host must be about to make that system call, with these for its first arguments.
#[inline]
pub unsafe fn can_kill(number: c_long, [first, second, program]: [usize; 3]) -> bool {
    let is_strict = match number {
        libc::SYS_prctl if first as c_int == libc::PR_SET_SECCOMP => {
            second as u32 == libc::SECCOMP_MODE_STRICT
        }
        libc::SYS_seccomp => match (first as u32, second as u32) {
            (libc::SECCOMP_SET_MODE_STRICT, 0) => true,
            (libc::SECCOMP_SET_MODE_FILTER, _) => false,
            _ => return false,
        },
        _ => return false,
    };
    // SAFETY: both calls take a filter there.
    is_strict || unsafe { filter_can_kill(program as *const _) }
}

/// Whether the filter can do anything but allow a call or make it fail.
unsafe fn filter_can_kill(program: *const libc::sock_fprog) -> bool {
    const CLASS: u16 = 7;
    const RETURN: u16 = 6;
    // SAFETY: the host passes null, as when it probes for support, or a program of that length.
    let instructions = unsafe {
        let Some(program) = program.as_ref().filter(|program| !program.filter.is_null()) else {
            return false;
        };
        core::slice::from_raw_parts(program.filter, program.len.into())
    };
    instructions.iter().filter(|it| it.code & CLASS == RETURN).any(|it| {
        it.code != RETURN || !MILD_ACTIONS.contains(&(it.k & libc::SECCOMP_RET_ACTION_FULL))
    })
}
