//! The library that `stackbeat record` preloads into every process of its command.
//!
//! It samples into memory that it shares with the recorder, so it has no thread, descriptor or heap of its
//! own, and needs no library but libc. It interposes just enough to time each thread from birth,
//! to follow `exec`, and to hide itself. Any interposed function can be called before `start`, in a
//! signal handler, or in the child of a `vfork`, where it must not change this library's state.
//!
//! `build.rs` compiles these files. `checks/preload` lets the linters see them.

#![no_std]
#![allow(clippy::missing_safety_doc, reason = "each export has the contract of libc's function")]

mod actions;
mod builtins;
mod channel;
mod environment;
mod exec;
mod exec_listing;
mod generated_code;
mod handover;
mod hooks;
mod labels;
mod libraries;
mod loan;
mod locks;
mod masks;
mod origin;
mod passage;
mod process;
mod real;
mod recording;
mod sandbox;
mod sanitizer;
mod shell;
mod spawn_actions;
mod thread_creation;
mod thread_state;
mod threads;

use core::ffi::c_int;

// Before glibc 2.34 the last two were libraries of their own.
#[link(name = "c")]
#[link(name = "dl")]
#[link(name = "pthread")]
unsafe extern "C" {}

/// There is no such symbol, so the library links only while nothing in it can panic.
#[cfg(not(test))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn the_preload_library_has_a_path_to_a_panic() -> !;
    }
    the_preload_library_has_a_path_to_a_panic()
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: unsafe extern "C" fn(c_int, environment::List) = on_load;

unsafe extern "C" fn on_load(_count: c_int, arguments: environment::List) {
    sanitizer::stop_hiding();
    // SAFETY: glibc passes the program's arguments.
    unsafe { process::start(arguments) };
}

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_EXIT: extern "C" fn() = on_exit;

extern "C" fn on_exit() {
    hooks::end_calls();
    masks::count_never_delivered();
}

fn errno() -> c_int {
    // SAFETY: it is this thread's own.
    unsafe { *libc::__errno_location() }
}

fn set_errno(errno: c_int) {
    // SAFETY: it is this thread's own.
    unsafe { *libc::__errno_location() = errno };
}
