//! Follows the `exec` and `posix_spawn` families into the new program, or says why it cannot.

use core::ffi::{CStr, c_char, c_int, c_void};

use libc::pid_t;
use stackbeat_launch::reach::{self, Arguments};
use stackbeat_sampler::sys;

use crate::environment::{self, List, strings};
use crate::{actions, real, recording, threads};

#[derive(Clone, Copy)]
enum Lookup {
    From(c_int),
    InPath,
}

const HERE: Lookup = Lookup::From(libc::AT_FDCWD);

/// Calls `run` with the environment that the new program is to have.
unsafe fn follow(
    lookup: Lookup,
    program: *const c_char,
    [arguments, given]: [List; 2],
    mut run: impl FnMut(List) -> c_int,
) -> c_int {
    let mut run = |list| actions::while_really_ignoring(|| run(list));
    let Some(recording) = recording::attended().filter(|_| !program.is_null()) else {
        return run(given);
    };
    // SAFETY: the host passes a terminated name, and two lists.
    let (program, arguments, mut variables) =
        unsafe { (CStr::from_ptr(program), strings(arguments), strings(given)) };
    // This is how `ldd` has the loader list a program's libraries, of which ours is none.
    if variables.any(|variable| variable.to_bytes().starts_with(b"LD_TRACE_LOADED_OBJECTS=")) {
        return run(given);
    }
    let obstacle = match inspect(lookup, program, &mut arguments.skip(1))
        .or_else(|| recording.obstacle())
    {
        Some(obstacle) => obstacle,
        // SAFETY: the host passes a list.
        None => match unsafe { environment::with_library(given, recording.library, &mut run) } {
            Some(result) => return result,
            None => "has over 8,000 environment variables",
        },
    };
    recording.note_unreached(program.to_bytes(), obstacle);
    run(given)
}

#[inline(never)]
fn inspect(lookup: Lookup, program: &CStr, arguments: Arguments) -> Option<&'static str> {
    match lookup {
        Lookup::From(directory) => reach::obstacle(directory, program, arguments),
        Lookup::InPath => {
            // SAFETY: `environ` is a list.
            let mut variables = unsafe { strings(environment::current()) };
            reach::obstacle_in_path(
                program,
                variables.find_map(|v| v.to_bytes().strip_prefix(b"PATH=")),
                arguments,
            )
        }
    }
}

/// For the functions that replace this program.
unsafe fn replace(
    lookup: Lookup,
    program: *const c_char,
    lists: [List; 2],
    run: impl Fn(List) -> c_int,
) -> c_int {
    // SAFETY: the arguments are the host's.
    unsafe { follow(lookup, program, lists, |list| threads::with_nothing_pending(|| run(list))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execve(path: *const c_char, arguments: List, given: List) -> c_int {
    // SAFETY: the arguments are the host's.
    unsafe { replace(HERE, path, [arguments, given], |list| real::execve(path, arguments, list)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execvpe(file: *const c_char, arguments: List, given: List) -> c_int {
    // SAFETY: the arguments are the host's.
    unsafe {
        replace(Lookup::InPath, file, [arguments, given], |list| {
            real::execvpe(file, arguments, list)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execv(path: *const c_char, arguments: List) -> c_int {
    // SAFETY: the arguments are the host's.
    unsafe { execve(path, arguments, environment::current()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execvp(file: *const c_char, arguments: List) -> c_int {
    // SAFETY: the arguments are the host's.
    unsafe { execvpe(file, arguments, environment::current()) }
}

/// `execle`, once its trampoline has made a list of the arguments.
pub unsafe extern "C" fn execle_listed(path: *const c_char, arguments: List) -> c_int {
    // SAFETY: the host passes the environment after the list's null pointer.
    unsafe { execve(path, arguments, arguments.add(strings(arguments).count() + 1).read().cast()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn fexecve(descriptor: c_int, arguments: List, given: List) -> c_int {
    let lookup = Lookup::From(descriptor);
    // SAFETY: the arguments are the host's.
    unsafe {
        replace(lookup, c"".as_ptr(), [arguments, given], |list| {
            real::fexecve(descriptor, arguments, list)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execveat(
    directory: c_int,
    path: *const c_char,
    arguments: List,
    given: List,
    flags: c_int,
) -> c_int {
    // Older glibc has no such function to call.
    let run = |list: List| {
        let arguments =
            [directory as usize, path as usize, arguments as usize, list as usize, flags as usize];
        // SAFETY: the arguments are the host's.
        let result = unsafe { sys::call(libc::SYS_execveat, arguments) };
        crate::set_errno(result.err().map_or(0, |errno| errno.0));
        -1
    };
    // SAFETY: the arguments are the host's.
    unsafe { replace(Lookup::From(directory), path, [arguments, given], run) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn posix_spawn(
    pid: *mut pid_t,
    path: *const c_char,
    actions: *const c_void,
    attributes: *const c_void,
    arguments: List,
    given: List,
) -> c_int {
    // SAFETY: the arguments are the host's.
    unsafe {
        follow(HERE, path, [arguments, given], |list| {
            real::posix_spawn(pid, path, actions, attributes, arguments, list)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn posix_spawnp(
    pid: *mut pid_t,
    file: *const c_char,
    actions: *const c_void,
    attributes: *const c_void,
    arguments: List,
    given: List,
) -> c_int {
    // SAFETY: the arguments are the host's.
    unsafe {
        follow(Lookup::InPath, file, [arguments, given], |list| {
            real::posix_spawnp(pid, file, actions, attributes, arguments, list)
        })
    }
}
