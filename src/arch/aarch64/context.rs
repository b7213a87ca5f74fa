//! The state of an interrupted thread.

use super::guarded;
use crate::arch::{SignalSet, is_readable};

const INSTRUCTION_BYTES: u64 = 4;
const SVC_0: u32 = 0xd400_0001;
/// The bits of `pstate` that demand a landing pad of the next instruction.
const BRANCH_TYPE: u64 = 3 << 10;

/// Places among the registers.
const SP: usize = 31;
const PC: usize = 32;

/// The start of the kernel's `ucontext`.
#[repr(C)]
pub struct Context {
    flags: u64,
    link: usize,
    pub(in crate::arch) stack: libc::stack_t,
    /// The signals that the interrupted code had blocked.
    pub blocked: SignalSet,
    /// Room for a larger set, and alignment.
    unused: [u64; 16],
    fault_address: u64,
    registers: [u64; 33],
    pstate: u64,
}

const _: () = assert!(core::mem::offset_of!(Context, fault_address) == 176);

impl Context {
    /// x0 to x30, sp and pc, which is the order of their DWARF numbers.
    #[inline]
    pub fn registers(&self) -> [u64; 33] {
        self.registers
    }

    /// Whether `svc 0` is that many instructions before the next. `None` if it cannot be read, as
    /// the code of Android 10's own libraries cannot.
    #[cold]
    pub(in crate::arch) fn is_system_call(&self, back: u64) -> Option<bool> {
        let address = self.registers[PC].wrapping_sub(back * INSTRUCTION_BYTES);
        let word = is_readable(address & !7).then(|| guarded::guarded_load(address & !7))??;
        Some((word >> ((address & 4) * 8)) as u32 == SVC_0)
    }

    /// If the fault is a guarded access's, makes that fail and returns true.
    pub(crate) fn fail_guarded_access(&mut self) -> bool {
        let (load, store) = (guarded::load as *const (), guarded::store as *const ());
        let pc = self.registers[PC];
        let is_guarded =
            [load, store, guarded::read_counter as *const ()].contains(&(pc as *const ()));
        if is_guarded {
            self.registers[PC] = pc.wrapping_add(INSTRUCTION_BYTES);
            self.registers[2] = 0;
        }
        is_guarded
    }

    /// Makes the thread go on as if the guarded call that stored `resume` had returned false.
    pub(crate) fn abandon_guarded_call(&mut self, resume: u64) {
        self.registers[SP] = resume;
        self.registers[PC] = guarded::abandon_call as *const () as u64;
        self.pstate &= !BRANCH_TYPE;
    }
}
