//! HotSpot's frames on x86_64.
//!
//! The interpreter's r13 is the bytecode pointer; in a call, the caller's stack pointer; and in a
//! return, where to. Its rbx is the callee in a call, and the caller's stack pointer in a return.
//! While a callee's locals are pushed, rax holds the return address.

use super::{Extent, LONGEST_ADAPTER, Transit};
use crate::unwind::cfi::Registers;
use crate::unwind::hotspot::code_cache::Jvm;
use crate::unwind::hotspot::{LARGEST_FRAME, LAST_SP, SENDER_SP};
use crate::unwind::{CallFrame, Memory};

const RAX: u64 = 0;
const RBX: u64 = 3;
const R13: u64 = 13;

pub fn likeliest_extent(
    jvm: &mut Jvm,
    frame: CallFrame,
    frame_bytes: u64,
    prologue: Option<u64>,
) -> Extent {
    let (whole, only_record) = (Extent::with_record(frame_bytes), Extent::with_record(16));
    if frame.is_return {
        return whole;
    }
    match jvm.bytes::<8>(frame.pc.wrapping_sub(1)).unwrap_or_default() {
        // pop rbp
        [_, 0x5d, ..] => only_record,
        // ret, and the polls for a safepoint between that and pop rbp.
        [_, 0xc3, ..]
        | [0x5d, 0x49, 0x3b, 0x67 | 0xa7, ..]
        | [_, 0x0f, 0x87, _, _, _, _, 0xc3]
        | [0x5d, 0x4d, 0x8b, 0x57 | 0x97, ..]
        | [0x5d, 0x49, 0xba, ..]
        | [_, 0x41, 0x85, 0x02, 0xc3, ..]
        | [_, 0x85, 0x05, _, _, _, _, 0xc3] => Extent::ENTERED,
        _ if prologue.is_none() => whole,
        // After push rbp: sub rsp, or mov rbp, rsp.
        [0x55, 0x48, 0x81 | 0x83 | 0x8b, 0xec, ..] | [0xec, 0x48, 0x81 | 0x83, 0xec, ..] => {
            only_record
        }
        // mov [rsp + n], rbp
        [_, 0x48, 0x89, 0x6c | 0xac, 0x24, ..] => Extent::without_record(frame_bytes),
        // The check for an entry barrier, and its jump, follow the whole frame.
        [_, 0x41, 0x81 | 0x83, 0x7f, ..] => whole,
        _ => Extent::ENTERED,
    }
}

pub fn is_innermost_interpreted(
    jvm: &mut Jvm,
    frame: CallFrame,
    registers: &Registers,
) -> Option<bool> {
    let (r13, last_sp) = (registers.get(R13).ok()?, jvm.slot(frame, LAST_SP)?);
    let relative_last_sp = frame.fp.wrapping_add(last_sp.wrapping_mul(8));
    let is_calling = [last_sp, relative_last_sp]
        .into_iter()
        .any(|sp| sp == r13 || sp.wrapping_sub(frame.sp) <= 16);
    let is_new = jvm.slot(frame, SENDER_SP)? == r13;
    Some(last_sp == 0 || is_calling || is_new)
}

pub fn transit(jvm: &mut Jvm, frame: CallFrame, registers: &Registers) -> Option<Transit> {
    let get = |number| registers.get(number).ok();
    let (rax, rbx, r13) = (get(RAX)?, get(RBX)?, get(R13)?);
    let is_above = |sp: u64| sp.wrapping_sub(frame.sp) < LARGEST_FRAME;
    // The register changes its meaning once it is saved in the new frame.
    let is_building =
        (SENDER_SP..jvm.layout.frame_bytecode_pointer).contains(&frame.fp.wrapping_sub(frame.sp));
    let sender_sp = if is_building { jvm.slot(frame, SENDER_SP)? } else { r13 };
    let is_call = is_above(sender_sp);
    let sp = if is_call { sender_sp } else { rbx };
    ensure!(is_above(sp));
    let caller = if (frame.sp..sp).contains(&frame.fp) {
        CallFrame { sp, ..jvm.by_frame_record(frame)? }
    } else {
        // Once a return has popped its address, the top of the stack may hold an old one.
        let on_stack = jvm.memory.stack_word(frame.sp)?;
        let candidates = if is_call { [on_stack, rax] } else { [r13, on_stack] };
        let pc = candidates.into_iter().find(|&pc| jvm.is_return_address(pc))?;
        CallFrame { pc, sp, fp: frame.fp, is_return: true }
    };
    Some(Transit { caller, callee: is_call.then_some(rbx) })
}

pub fn has_set_sender_sp(jvm: &mut Jvm, pc: u64) -> bool {
    (1..LONGEST_ADAPTER).find_map(|back| match jvm.bytes::<5>(pc.wrapping_sub(back))? {
        // mov r13, rsp; lea r13, [rsp + 8]
        [0x4c, 0x8b, 0xec, ..] | [0x4c, 0x8d, 0x6c, 0x24, 0x08] => Some(true),
        // The jump with which the adapter ends.
        [0xff, 0xe1, ..] => Some(false),
        _ => None,
    }) == Some(true)
}

pub fn stack_switch_at(jvm: &mut Jvm, address: u64) -> Option<u64> {
    // mov rsp, [r15 + offset]
    let [0x49, 0x8b, 0xa7, offset @ ..] = jvm.bytes::<7>(address)? else { return None };
    Some(u32::from_le_bytes(offset).into())
}
