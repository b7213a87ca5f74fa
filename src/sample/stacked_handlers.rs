//! Sees through a handler of the host's that has not begun.
//!
//! The kernel often takes a thread off its CPU at the very tick that raises our signal. If another
//! signal comes while the thread waits, as Flight Recorder's does, the kernel then prepares both
//! handlers, and ours finds the thread at the first instruction of the other. The time was spent
//! in the code that the other one interrupted.

use crate::arch::Context;
use crate::chain::installed_handler;
use crate::ensure;
use crate::unwind::isa::Isa;

/// So many different signals are hardly ever pending at once.
const MOST_HANDLERS: usize = 4;
const SIGINFO_BYTES: u64 = 128;
const X86_64_CONTEXT_BYTES: u64 = 304;

/// The state of the code that last ran.
#[inline]
pub fn last_to_run(mut context: &Context) -> &Context {
    for _ in 0..MOST_HANDLERS {
        // A thread that the other signal woke has spent the time on that signal.
        match interrupted_by_new_handler(context).filter(|it| !it.is_woken_from_syscall()) {
            Some(earlier) => context = earlier,
            None => break,
        }
    }
    context
}

/// If `context` is at a handler's first instruction: that handler's third argument.
#[inline]
fn interrupted_by_new_handler(context: &Context) -> Option<&Context> {
    let registers = context.registers();
    let get = |number: usize| registers.get(number).copied();
    let (sp, pc) = (get(Isa::HOST.stack_pointer())?, get(Isa::HOST.program_counter())?);
    // The arguments point into the frame that the kernel has pushed.
    let (arguments, info, earlier) = match Isa::HOST {
        Isa::X86_64 => ([5, 4, 1], sp.wrapping_add(8 + X86_64_CONTEXT_BYTES), sp.wrapping_add(8)),
        _ => ([0, 1, 2], sp, sp.wrapping_add(SIGINFO_BYTES)),
    };
    let [signal, second, third] = arguments.map(get);
    ensure!((second?, third?) == (info, earlier));
    // A short loop in a handler can leave all of its arguments as they were.
    ensure!(Isa::HOST.code_address(installed_handler(signal? as _)? as u64) == pc);
    // SAFETY: the kernel has put a context there, on the stack of a handler that has yet to run.
    Some(unsafe { &*(earlier as usize as *const Context) })
}
