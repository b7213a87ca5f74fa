//! The hooks of `-finstrument-functions`, and the link for a program that has Stackbeat in it.
//!
//! Each hook goes on to the next of its name, which is libc's empty one unless a library has its own.

use core::arch::{asm, naked_asm};
use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use stackbeat_sampler::calls::recorder_link::{RecorderLink, change};
use stackbeat_sampler::calls::{self, compiled, named};

use crate::generated_code::post_change;
use crate::real::{self, Hook, NEXT_ENTER, NEXT_EXIT, no_hook};
use crate::{channel, environment, process, recording};

#[inline]
fn is_counting() -> bool {
    recording::COUNTS_CALLS.load(Acquire) && calls::is_on() && channel::is_shared()
}

/// A program that calls `exit` leaves its calls open.
pub fn end_calls() {
    if is_counting() && recording::is_sampled() {
        [&compiled::HOOKS, &named::HOOKS].iter().for_each(|hooks| hooks.end_calls());
    }
}

/// For a hook in a library's constructor, which runs before ours. Returns false if even that is too
/// early, as in an ifunc resolver, when neither this library nor libc need be ready.
#[cold]
fn start_early() -> bool {
    static RELOCATED: &AtomicUsize = &NEXT_ENTER;
    // SAFETY: it is a static. Until it is relocated, it is only compared.
    let address = unsafe { (&raw const RELOCATED).cast::<*const AtomicUsize>().read_volatile() };
    if core::ptr::eq(address, &NEXT_ENTER) && !environment::current().is_null() {
        process::start_early();
    }
    NEXT_ENTER.load(Relaxed) != 0
}

/// The optimiser makes a jump of this, so that the next hook sees its real caller.
#[inline(always)]
unsafe fn go_on(next: &AtomicUsize, function: u64, site: u64) {
    let mut hook = match next.load(Relaxed) {
        0 => no_hook as Hook as usize,
        hook => hook,
    };
    // SAFETY: the assembly is empty, the word is a hook, and the arguments are the host's.
    unsafe {
        // Hides that it may be the empty one. LLVM would branch around the jump, and get the CFI of
        // the two epilogues wrong.
        asm!("/* {} */", inout(reg) hook, options(nomem, nostack, preserves_flags));
        core::mem::transmute::<usize, Hook>(hook)(function, site);
    }
}

unsafe extern "C" fn on_enter(function: u64, site: u64, pc: u64, sp: u64, fp: u64) {
    if (NEXT_ENTER.load(Relaxed) != 0 || start_early()) && is_counting() {
        compiled::enter(function, site, pc, sp, fp);
    }
    // SAFETY: the arguments are the host's.
    unsafe { go_on(&NEXT_ENTER, function, site) }
}

unsafe extern "C" fn on_exit(function: u64, site: u64, pc: u64, sp: u64) {
    if is_counting() {
        compiled::exit(function, site, pc, sp);
    }
    // SAFETY: the arguments are the host's.
    unsafe { go_on(&NEXT_EXIT, function, site) }
}

/// Defines a hook that adds its return address, and its caller's stack and frame pointers.
macro_rules! hook {
    ($name:ident => $work:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            naked_asm!(
                ".cfi_startproc",
                "mov rdx, [rsp]",
                "lea rcx, [rsp + 8]",
                "mov r8, rbp",
                "jmp {work}",
                ".cfi_endproc",
                work = sym $work,
            );
            #[cfg(target_arch = "aarch64")]
            naked_asm!(
                ".cfi_startproc",
                "mov x2, x30",
                "mov x3, sp",
                "mov x4, x29",
                "b {work}",
                ".cfi_endproc",
                work = sym $work,
            );
        }
    };
}

hook!(__cyg_profile_func_enter => on_enter);
hook!(__cyg_profile_func_exit => on_exit);

/// The next library may take this one's addresses, which threads have cached.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlclose(library: *mut c_void) -> c_int {
    // SAFETY: the argument is the host's.
    let close = || unsafe { real::dlclose(library) };
    if !is_counting() {
        return close();
    }
    let result = close();
    calls::notice_unloading();
    result
}

#[unsafe(export_name = "stackbeat_recorder_link_1")]
pub static LINK: RecorderLink =
    RecorderLink { enter: enter_named, exit: exit_named, add_symbol, remove_symbols };

unsafe extern "C" fn enter_named(function: u64, name: *const u8, length: usize) {
    if (NEXT_ENTER.load(Relaxed) != 0 || start_early()) && is_counting() {
        // SAFETY: the caller passes a slice.
        named::enter(function, unsafe { core::slice::from_raw_parts(name, length) });
    }
}

extern "C" fn exit_named(function: u64) {
    if is_counting() {
        named::exit(function);
    }
}

unsafe extern "C" fn add_symbol(start: u64, end: u64, name: *const u8, length: usize) {
    process::start_early();
    // SAFETY: the caller passes a slice.
    post_change([change::ADDED, start, end], unsafe { core::slice::from_raw_parts(name, length) });
    calls::notice_renaming(start, end);
}

extern "C" fn remove_symbols(start: u64, end: u64) {
    process::start_early();
    post_change([change::REMOVED, start, end], b"");
    calls::notice_renaming(start, end);
}
