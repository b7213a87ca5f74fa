//! Makes way for a process that confines itself. We leave before it installs a seccomp filter that
//! could kill it for our system calls, and stop reading the cycle counter before it turns that off.

use core::ffi::{c_int, c_long};

use stackbeat_launch::seccomp;
use stackbeat_sampler::calls::counter;

use crate::{actions, real, recording};

#[cold]
fn leave() {
    let Some(recording) = recording::sampled() else { return };
    let program = recording.membership.command();
    recording.note_unreached(program, "after it installed a seccomp filter that can kill");
    recording::turn_off();
    recording.sampler.deactivate();
    actions::uninstall();
}

/// The host must be about to make that system call, with these for its first arguments.
#[inline]
unsafe fn before(number: c_long, arguments: [usize; 3]) {
    let [option, mode, _] = arguments.map(|argument| argument as c_int);
    // SAFETY: the caller vouches for them.
    if unsafe { seccomp::can_kill(number, arguments) } {
        leave();
    } else if (number, option, mode) == (libc::SYS_prctl, libc::PR_SET_TSC, libc::PR_TSC_SIGSEGV)
        && recording::is_sampled()
    {
        counter::do_without();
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
        before(libc::SYS_prctl, [option as usize, mode, program]);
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
        before(number, [a, b, c]);
        real::syscall(number, a, b, c, d, e, f)
    }
}
