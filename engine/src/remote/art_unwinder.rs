//! Unwinds the two kinds of ART's frames whose rows do not tell all. Compiled Java code needs no
//! such help: the target has its rows and methods.
//!
//! An interpreter's frame stands for a Java method, to whose bytecode the row points. The generic JNI
//! trampoline calls each native method that has no compiled stub yet. It keeps its frame's address in
//! a register that the kernel does not tell of a blocked thread, and that the method may never save.

use stackbeat_sampler::ensure;
use stackbeat_sampler::unwind::cfi::{self, Registers, Row, RowError, Saved};
use stackbeat_sampler::unwind::isa::Isa;
use stackbeat_sampler::unwind::walk::{Attempt, End, FrameWords, Strategy, Walk};
use stackbeat_sampler::unwind::{CallFrame, Cursor, Memory, RuntimeUnwinder, UnwindTarget};

use super::target::RemoteTarget;
use crate::art::stack::MachineFrame;

/// Marks the expression for the address of the bytecode that is running.
const DEX_PC_MARK: [u8; 4] = *b"DEX1";
/// Only one call's arguments and references lie below the trampoline's frame, so a longer search
/// could find the frame of an outer call.
const LONGEST_SCAN_BYTES: u64 = 512;
const FRAME_ALIGNMENT: u64 = 16;
/// Where an `ArtMethod` has its access flags, and the one for `native`.
const FLAGS_OFFSET: u64 = 4;
const IS_NATIVE: u64 = 0x100;

pub struct ArtUnwinder;

impl<'a> RuntimeUnwinder<RemoteTarget<'a>> for ArtUnwinder {
    fn try_unwind(
        &self,
        walk: &mut Walk<RemoteTarget<'a>>,
        frame: CallFrame,
        row: Option<&Row>,
        stack: &mut FrameWords,
    ) -> Attempt {
        let Some(row) = row else { return Attempt::NotMyFrame };
        let follows_art = walk.target.tables.art.is_some();
        let dex_pc = follows_art.then(|| row.marked_expression(walk.target, DEX_PC_MARK)).flatten();
        let callee = match trampolines_registers(walk, frame, row) {
            Some(registers) => registers,
            None if dex_pc.is_some() => walk.registers_for(frame, row),
            None => return Attempt::NotMyFrame,
        };
        let word = dex_pc.map(|dex_pc| interpreted_method(walk, row, dex_pc, &callee));
        let named = word.map_or(Ok(()), |word| stack.push(word?));
        match named.and_then(|()| walk.apply(row, &callee)) {
            Ok(caller) => Attempt::Completed(caller),
            Err(end) => Attempt::Aborted(end),
        }
    }
}

/// The word for the method whose bytecode the `expression` points at.
fn interpreted_method(
    walk: &mut Walk<RemoteTarget>,
    row: &Row,
    expression: u64,
    callee: &Registers,
) -> Result<u64, End> {
    let target = &mut *walk.target;
    let pc = cfi::evaluate(target.isa(), &mut target.as_memory(), expression, callee, None);
    let word = match pc {
        Ok(pc) => target.interpreted(row, pc),
        Err(RowError::UnknownRegister) if walk.strategy == Strategy::CachedRules => {
            return Err(End::NeedsAllRegisters);
        }
        Err(_) => None,
    };
    let frame = word.map_or_else(|| MachineFrame::unnamed(target.registry), MachineFrame::Plain);
    Ok(target.keep(frame))
}

/// `None` unless the row is the generic JNI trampoline's. From Android 11, its frame begins with the
/// native method, and ends with its caller's return address.
fn trampolines_registers(
    walk: &mut Walk<RemoteTarget>,
    frame: CallFrame,
    row: &Row,
) -> Option<Registers> {
    // The size is `FRAME_SIZE_SAVE_REFS_AND_ARGS`. No compiler gives a function such a rule.
    let (register, frame_bytes) = match walk.target.isa() {
        Isa::X86_64 => (6, 208),
        Isa::Aarch64 => (28, 224),
        Isa::Arm => (10, 112),
    };
    let Saved::At(below_cfa) = row.return_address() else { return None };
    ensure!((row.cfa.register, row.cfa.offset) == (register, frame_bytes));
    let mut registers = walk.registers_of(frame);
    // A walk that began with all registers can follow this one exactly.
    if registers.get(register).is_err() && walk.target.first_registers().get(register).is_err() {
        let lowest = frame.sp.wrapping_add(FRAME_ALIGNMENT - 1) & !(FRAME_ALIGNMENT - 1);
        let offsets = 0..LONGEST_SCAN_BYTES / FRAME_ALIGNMENT;
        let mut bases = offsets.map(|index| lowest.wrapping_add(index * FRAME_ALIGNMENT));
        let return_offset = frame_bytes.wrapping_add(below_cfa);
        if let Some(base) =
            bases.find(|&base| is_jni_frame(walk, base, return_offset) == Some(true))
        {
            registers.set(register as usize, base);
        }
    }
    Some(registers)
}

fn is_jni_frame(walk: &mut Walk<RemoteTarget>, base: u64, return_offset: i64) -> Option<bool> {
    let isa = walk.target.isa();
    let method = isa.stack_word(walk.target, base)?;
    let stored = isa.stack_word(walk.target, base.wrapping_add_signed(return_offset))?;
    let caller = walk.target.code_address(stored);
    ensure!(walk.can_return_to(caller) && !walk.target.is_on_stack(method));
    Some(Cursor::new(walk.target, method.wrapping_add(FLAGS_OFFSET)).unsigned(4)? & IS_NATIVE != 0)
}
