//! Follows `system` and `popen`. glibc starts their shell out of our sight, with `environ`, which
//! other threads may be reading. So that shell is told to run a second one that preloads us.

use core::ffi::{CStr, c_char, c_int};

use stackbeat_launch::reach;
use stackbeat_sampler::{Text, sys};

use crate::passage::Passage;
use crate::{actions, real, recording};

/// The kernel's limit on one argument.
const LONGEST_COMMAND: usize = 128 << 10;

unsafe fn follow<R>(command: *const c_char, run: impl FnOnce(*const c_char) -> R) -> R {
    let recording = recording::attended().filter(|_| !command.is_null());
    let Some(recording) = recording else { return run(command) };
    let unreached = |obstacle| {
        recording.note_unreached(b"/bin/sh", obstacle);
        command
    };
    let obstacle = reach::obstacle(libc::AT_FDCWD, c"/bin/sh", &mut core::iter::empty());
    let obstacle = obstacle.filter(|&it| it != reach::UNREADABLE);
    let mut passage = match obstacle.map_or_else(|| Passage::find(recording), Err) {
        Ok(passage) => passage,
        Err(obstacle) => return run(unreached(obstacle)),
    };
    let Ok(memory) = sys::map(LONGEST_COMMAND, None) else {
        drop(passage);
        return run(unreached("was started with no memory left"));
    };
    // SAFETY: the memory is new.
    let buffer = unsafe { core::slice::from_raw_parts_mut(memory as *mut u8, LONGEST_COMMAND) };
    let mut text = Text::new(buffer);
    let library = passage.open_to_children().to_bytes();
    // SAFETY: the host passes a terminated command.
    wrap(unsafe { CStr::from_ptr(command) }.to_bytes(), library, &mut text);
    let result = if text.as_bytes().len() < LONGEST_COMMAND - 1 {
        let result = run(text.as_c_str().as_ptr());
        passage.leave_to_program();
        result
    } else {
        drop(passage);
        run(unreached("has too long a command"))
    };
    // SAFETY: the shell has its own copy.
    unsafe { sys::unmap(memory, LONGEST_COMMAND) };
    result
}

fn wrap(command: &[u8], library: &[u8], text: &mut Text) {
    if actions::host_ignores_sigprof() {
        text.push(b"trap '' PROF; ");
    }
    text.push(b"export LD_PRELOAD=\"")
        .push(library)
        .push(b"${LD_PRELOAD+:$LD_PRELOAD}\"; exec /bin/sh -c -- '");
    for byte in command {
        text.push(if *byte == b'\'' { b"'\\''" } else { core::slice::from_ref(byte) });
    }
    text.push(b"' sh");
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn system(command: *const c_char) -> c_int {
    // SAFETY: the argument is the host's.
    unsafe { follow(command, |command| real::system(command)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn popen(command: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    // SAFETY: the arguments are the host's.
    unsafe { follow(command, |command| real::popen(command, mode)) }
}
