//! Checks that a cut stack is counted once, and under its real cause.

use stackbeat_format::{Loss, NATIVE_TRACER, Outcome};
use stackbeat_sampler::unwind::cfi::Registers;
use stackbeat_sampler::unwind::isa::Isa;
use stackbeat_sampler::unwind::{CallFrame, Unreadable};
use stackbeat_sampler::{LACKED_MEMORY, Nanos, ProcessId};

use super::snapshot::idle_channel;
use super::{RemoteUnwinder, ThreadImage};
use crate::tracee::maps::Maps;
use crate::tracee::{Block, ReadError, TraceeSource};

/// A process of which nothing can be read, for that reason.
impl TraceeSource for ReadError {
    fn read(&mut self, _: &Maps, _: u64, _: &mut Block) -> Result<(), Unreadable> {
        Err(Unreadable)
    }

    fn maps(&mut self) -> Result<Maps, ReadError> {
        Err(*self)
    }
}

fn unwinder(maps: ReadError) -> RemoteUnwinder {
    RemoteUnwinder::new(ProcessId(1), Isa::X86_64, Box::new(maps))
}

/// Walks a copy whose frame record lies past its end. Returns the losses to memory and to overflow.
fn losses_of_a_short_copy(unwinder: &mut RemoteUnwinder, flag: u64) -> [u64; 2] {
    let (channel, sp) = (idle_channel(NATIVE_TRACER).unwrap(), 0x10_0000);
    let frame = CallFrame { pc: 0x5000, sp, fp: sp + 64, is_return: false };
    let registers = Registers::of(Isa::X86_64, frame);
    let thread = ThreadImage { time_ns: Nanos::ZERO, registers, copy: Some((sp | flag, &[0; 4])) };
    let walked = unwinder.walk(&channel, &thread, 8);
    assert_eq!((walked.words.len(), walked.outcome), (1, Outcome::Truncated));
    [Loss::OutOfMemory, Loss::CopyOverflows].map(|loss| channel.losses().get(loss))
}

#[test]
fn a_copy_that_lacked_memory_is_not_also_called_too_large() {
    let unwinder = &mut unwinder(ReadError::Damaged);
    assert_eq!(losses_of_a_short_copy(unwinder, LACKED_MEMORY), [1, 0]);
    assert_eq!(losses_of_a_short_copy(unwinder, 0), [0, 1]);
}

#[test]
fn only_the_unwinder_that_was_refused_memory_blames_that() {
    let starved = &mut unwinder(ReadError::OutOfMemory { bytes: usize::MAX });
    assert_eq!(losses_of_a_short_copy(&mut unwinder(ReadError::Damaged), 0), [0, 1]);
    assert_eq!(losses_of_a_short_copy(starved, 0), [1, 0]);
}
