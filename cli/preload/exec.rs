//! Follows the `exec` and `posix_spawn` families into the new program, or says why it cannot.

use core::ffi::{CStr, c_char, c_int, c_void};

use libc::pid_t;
use stackbeat_launch::reach::{self, Arguments};
use stackbeat_sampler::{Errno, sys};

use crate::environment::{self, List, strings};
use crate::passage::Passage;
use crate::spawn_actions::{self, FileActions};
use crate::{actions, real, recording, threads};

#[derive(Clone, Copy)]
enum Lookup {
    From(c_int),
    InPath,
}

const HERE: Lookup = Lookup::From(libc::AT_FDCWD);

/// Calls `run` with the environment and the file actions that the new program is to have. `spawning`
/// holds the host's own actions, which may be null, and is `None` for an `exec`.
unsafe fn follow(
    lookup: Lookup,
    program: *const c_char,
    [arguments, given]: [List; 2],
    spawning: Option<FileActions>,
    run: impl Fn(List, FileActions) -> c_int,
) -> c_int {
    let run = |list, file_actions| actions::while_really_ignoring(|| run(list, file_actions));
    let hosts_actions = spawning.unwrap_or(core::ptr::null());
    let run_unsampled = || run(given, hosts_actions);
    let Some(recording) = recording::attended().filter(|_| !program.is_null()) else {
        return run_unsampled();
    };
    // SAFETY: the host passes a terminated name, and two lists.
    let (program, arguments, mut variables) =
        unsafe { (CStr::from_ptr(program), strings(arguments), strings(given)) };
    // This is how `ldd` has the loader list a program's libraries, of which ours is none.
    if variables.any(|variable| variable.to_bytes().starts_with(b"LD_TRACE_LOADED_OBJECTS=")) {
        return run_unsampled();
    }
    let run_sampled = |mut passage: Passage| {
        let run_with = |library: &CStr, file_actions| {
            // SAFETY: the host passes a list.
            unsafe {
                environment::with_library(given, library, &mut |list| run(list, file_actions))
            }
            .ok_or("has over 8,000 environment variables")
        };
        let result = match (passage.loan(), spawning) {
            // SAFETY: the host passes its actions, or null.
            (Some(loan), Some(_)) => unsafe {
                spawn_actions::with_loan(hosts_actions, loan, &|all| run_with(loan.path(), all))?
            },
            _ => run_with(passage.open_to_children(), hosts_actions),
        }?;
        // An `exec` returns only if it has failed.
        if result == 0 {
            passage.leave_to_program();
        }
        Ok(result)
    };
    let passage = match inspect(lookup, program, &mut arguments.skip(1)) {
        // A static one would keep the borrowed files for life.
        Some(reach::UNREADABLE) => Passage::find(recording)
            .and_then(|it| it.loan().is_none().then_some(it).ok_or(reach::UNREADABLE)),
        Some(obstacle) => Err(obstacle),
        // Some runtimes try each folder of the search path in turn.
        None if is_missing(program) => return run_unsampled(),
        None => Passage::find(recording),
    };
    passage.and_then(run_sampled).unwrap_or_else(|obstacle| {
        recording.note_unreached(program.to_bytes(), obstacle);
        run_unsampled()
    })
}

/// A relative path may still be right, after the change of folder that a file action makes.
fn is_missing(program: &CStr) -> bool {
    program.to_bytes().starts_with(b"/")
        && sys::status(libc::AT_FDCWD, program).err() == Some(Errno(libc::ENOENT))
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
    unsafe {
        follow(lookup, program, lists, None, |list, _| threads::with_nothing_pending(|| run(list)))
    }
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
        follow(HERE, path, [arguments, given], Some(actions), |list, actions| {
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
        follow(Lookup::InPath, file, [arguments, given], Some(actions), |list, actions| {
            real::posix_spawnp(pid, file, actions, attributes, arguments, list)
        })
    }
}
