//! x86_64.

mod code;
mod context;
mod guarded;
pub mod hotspot;
mod primitives;

pub use code::{
    begins_frame_record, direct_call_target, follows_call, is_jump_stub, return_address_offset,
};
pub use context::Context;
pub use guarded::{guarded_call, guarded_load};
pub use primitives::{call_on_stack, syscall};

/// The architecture's name in a trace.
pub const NAME: &str = "x86_64";
/// The unit in which memory is mapped and protected.
pub const PAGE: u64 = 4096;
/// What the vDSO calls `clock_gettime`.
pub const VDSO_CLOCK: &[u8] = b"__vdso_clock_gettime\0";

/// DWARF register numbers.
pub mod register {
    pub const FRAME_POINTER: usize = 6;
    pub const STACK_POINTER: usize = 7;
    /// The column of the return address, which expressions also use for the program counter.
    pub const RETURN_ADDRESS: usize = 16;
    pub const COUNT: usize = 17;
}
