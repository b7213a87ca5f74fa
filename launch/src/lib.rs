//! Readies a process for sampling, without std: learns its layout, and installs the handlers.

#![no_std]

pub mod fork;
mod handlers;
pub mod hotspot;
mod process;
#[cfg(all(target_env = "gnu", target_pointer_width = "64"))]
pub mod reach;
pub mod seccomp;
mod sigaction;
mod sigchain;
mod trampoline;
mod vdso;

pub use handlers::{
    fault_action, guard_alternate_stacks, guarding_its_stack, install_handlers,
    install_sampling_handler, sampling_action,
};
pub use process::{learn_process, sampler, symbol};
pub use sigaction::Sigaction;
