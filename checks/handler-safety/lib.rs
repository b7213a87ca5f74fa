//! Instances of the sampler's generic functions that only other crates call. A generic function has
//! no machine code of its own, so the check fails for one that is called neither there nor here.
//!
//! Nothing here is ever run.

#![no_std]

use core::hint::black_box;

use stackbeat_sampler::unwind::cfi::{self, Registers, Row};
use stackbeat_sampler::unwind::isa::Isa;
use stackbeat_sampler::unwind::rule::Rule;
use stackbeat_sampler::unwind::{CallFrame, Image, Memory, UnwindTarget, loader, walk};
use stackbeat_sampler::{Frames, labels, sys};

/// A value of which the optimiser knows nothing.
fn any<T>() -> T {
    // SAFETY: it is never run.
    unsafe { black_box(core::ptr::dangling::<T>()).read() }
}

/// Unlike a handler's target, it has any instruction set, and may lack registers.
struct AnyTarget;

macro_rules! return_any {
    ($(fn $name:ident($($parameters:tt)*) -> $result:ty;)*) => {
        $(fn $name($($parameters)*) -> $result { any() })*
    };
}

impl Memory for AnyTarget {
    return_any! { fn aligned_word(&mut self, _: u64) -> Option<u64>; }
}

impl UnwindTarget for AnyTarget {
    const MAY_LACK_REGISTERS: bool = true;

    fn enter_module(&mut self, _: u64) {}

    return_any! {
        fn isa(&self) -> Isa;
        fn first_frame(&self) -> CallFrame;
        fn first_registers(&self) -> Registers;
        fn rule_at(&mut self, _: u64) -> Rule;
        fn row_at(&mut self, _: u64) -> Option<Row>;
        fn is_in_module(&self, _: u64) -> bool;
        fn word_for(&mut self, _: CallFrame) -> u64;
        fn is_entry_frame(&self, _: u64) -> bool;
    }
}

#[unsafe(no_mangle)]
pub fn instances(frames: &mut Frames, name: &[u8], row: &Row) {
    let target = &mut AnyTarget;
    black_box(frames.push_named(any(), name, black_box(name)));
    labels::release(|_| any());
    black_box(sys::fork::between_forks(any::<u64>));
    black_box(walk::walk(target, &[], any(), any()));
    black_box(Row::scan(target, any(), any()));
    black_box(Row::in_debug_frame(target, any(), any(), any()));
    black_box(Row::in_entry(target, any(), any()));
    black_box(cfi::functions_in(target, any()).count());
    black_box(any::<Image>().place_of(target, any()));
    black_box(row.marked_expression(target, any()));
    black_box(loader::has_list(target, any()));
    black_box(loader::find_in_list(target, any(), any()));
}
