//! Links alone all that a signal handler can reach. What is left undefined is all that it can call.

#![no_std]

use stackbeat::Frames;
use stackbeat::internal::setup::{Callback, Facts, Layout, learn, register, use_vdso_function};
use stackbeat::internal::{Action, Handler, Sampler, on_fault, on_signal, previous};

#[unsafe(no_mangle)]
pub static HANDLERS: [Handler; 2] = [on_signal, on_fault];

/// Without this the optimiser would see that no sampler or tracer ever exists, and drop their code.
///
/// # Safety
/// It is never called.
#[unsafe(no_mangle)]
pub unsafe fn set_up(
    sampler: &Sampler,
    tracer: &'static Callback,
    action: Action,
    facts: Facts<u64>,
    jvm: &'static Layout,
) {
    // SAFETY: it is never called.
    unsafe {
        use_vdso_function(facts.vdso);
        learn(facts);
        jvm.publish();
        previous(action.flags).set(action);
        register(tracer);
        sampler.activate();
    }
}

/// What a tracer calls.
#[unsafe(no_mangle)]
pub fn push_frames(frames: &mut Frames, id: u64, class: &[u8], method: &[u8]) -> bool {
    frames.push(id) && frames.push_named(id, class, method)
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn a_path_to_a_panic() -> !;
    }
    a_path_to_a_panic()
}
