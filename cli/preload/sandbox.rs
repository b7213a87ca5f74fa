//! Makes way for a process that confines itself. We leave before it installs a seccomp filter that
//! could kill it for our system calls, and stop reading the cycle counter before it turns that off.

use core::ffi::{c_int, c_long};

use stackbeat_sampler::calls::counter;

use crate::{actions, real, recording};

const MILD_ACTIONS: [u32; 3] =
    [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_LOG, libc::SECCOMP_RET_ERRNO];

/// Whether the filter can do anything but allow a call or make it fail.
unsafe fn can_kill(program: *const libc::sock_fprog) -> bool {
    const CLASS: u16 = 7;
    const RETURN: u16 = libc::BPF_RET as u16;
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

#[cold]
fn leave() {
    let Some(recording) = recording::sampled() else { return };
    let program = recording.membership.command();
    recording.note_unreached(program, "after it installed a seccomp filter that can kill");
    recording::turn_off();
    recording.sampler.deactivate();
    actions::uninstall();
}

unsafe fn before_prctl(option: c_int, mode: usize, program: usize) {
    let is_strict = mode as u32 == libc::SECCOMP_MODE_STRICT;
    match option {
        // SAFETY: the arguments are the host's.
        libc::PR_SET_SECCOMP if is_strict || unsafe { can_kill(program as *const _) } => leave(),
        libc::PR_SET_TSC if mode as c_int == libc::PR_TSC_SIGSEGV && recording::is_sampled() => {
            counter::do_without();
        }
        _ => {}
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn prctl(
    option: c_int,
    mode: usize,
    program: usize,
    c: usize,
    d: usize,
) -> c_int {
    // SAFETY: the arguments are the host's.
    unsafe {
        before_prctl(option, mode, program);
        real::prctl(option, mode, program, c, d)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    // SAFETY: the arguments are the host's.
    unsafe {
        let is_dangerous = number == libc::SYS_seccomp
            && match (a as u32, b as u32) {
                (libc::SECCOMP_SET_MODE_STRICT, 0) => true,
                (libc::SECCOMP_SET_MODE_FILTER, _) => can_kill(c as *const _),
                _ => false,
            };
        if is_dangerous {
            leave();
        } else if number == libc::SYS_prctl {
            before_prctl(a as c_int, b, c);
        }
        real::syscall(number, a, b, c, d, e, f)
    }
}
