//! Finds the caller of interrupted code by running that code on paper.
//!
//! Arm's unwind tables hold only at calls. They do not tell of prologues, epilogues or early exits
//! that come before a prologue, nor even where a function starts. But every way forward from an
//! instruction leads to a return, which names the caller, or to a call, where the tables hold.
//! Compilers keep the stack the same on all ways to an instruction, so any one way will do.

use super::decode::{ALWAYS, EITHER_WAY, Effect, LR, PC, RegisterList, SP, decode};
use super::{arm_word, half, is_return_address, thumb_pair};
use crate::unwind::Memory;
use crate::unwind::cfi::Registers;
use crate::unwind::isa::{ARM_STATUS, Isa};

/// r4 to r11, and the link register.
const KEPT_FOR_CALLER: u32 = 0x4ff0;
/// These bound the work for one sample.
const MAX_INSTRUCTIONS: u32 = 4096;
const LONGEST_EPILOGUE: u32 = 12;
const MAX_BRANCH_TARGETS: usize = 128;
const MAX_FORKS: usize = 32;
const MAX_STORES: usize = 40;

/// For each condition: the values of the four flags at which it holds, one bit for each value.
const HOLDS_AT: [u16; 16] = {
    let (n, z, c, v) = (0xff00, 0xf0f0, 0xcccc, 0xaaaa);
    let (higher, less) = (c & !z, n ^ v);
    [z, !z, c, !c, n, !n, v, !v, higher, !higher, !less, less, !(less | z), less | z, !0, !0]
};

/// One way through the code, as far as it has been run.
#[derive(Clone, Copy, Default)]
struct Way {
    /// The program counter has the Thumb bit.
    values: [u32; 16],
    /// One bit for each register.
    known: u32,
    /// The registers that a store would save for the caller, and not merely spill.
    unsaved: u32,
    /// The values that the flags can have. Conditional instructions in a row must agree on them.
    flags: u16,
    /// What is left of an `it` block, as the processor keeps it.
    block: u8,
    /// How many of the stores are this way's.
    stores: u8,
    has_loaded_link: bool,
    /// The stack has shrunk since the link register was loaded, so a jump is a tail call.
    has_left_frame: bool,
}

/// Where a way has led.
pub enum Reached {
    Caller,
    /// To a call whose last byte is at the address.
    Call(u64),
    /// To a jump at the address, which is a tail call if its function has no frame. The
    /// registers are as if it were.
    Jump(u64),
}

enum WayEnd {
    Arrived(Reached),
    Circled,
    Lost,
}

pub struct RunAhead {
    way: Way,
    forks: [Way; MAX_FORKS],
    fork_count: usize,
    /// The addresses and values of what has been saved on paper.
    stores: [(u32, Option<u32>); MAX_STORES],
    targets: [u32; MAX_BRANCH_TARGETS],
    target_count: usize,
    instructions_left: u32,
    /// Every way so far has only come back to where another had been.
    pub has_only_circled: bool,
}

impl Way {
    fn with(registers: &Registers) -> Self {
        let mut way = Self { unsaved: KEPT_FOR_CALLER, flags: !0, ..Self::default() };
        for number in 0..PC {
            way.set(number, registers.get(number.into()).ok().map(|value| value as u32));
        }
        way
    }

    fn get(&self, register: u32) -> Option<u32> {
        (self.known >> (register & 15) & 1 == 1).then_some(self.values[register as usize & 15])
    }

    fn set(&mut self, register: u32, value: Option<u32>) {
        let register = register & 15;
        if let (SP, Some(old), Some(new)) = (register, self.get(SP), value)
            && old != new
        {
            self.has_left_frame = new > old && self.has_loaded_link;
            self.unsaved |= if new > old { KEPT_FOR_CALLER } else { 0 };
        }
        self.values[register as usize] = value.unwrap_or(0);
        self.known = self.known & !(1 << register) | u32::from(value.is_some()) << register;
    }

    /// Goes where the link register leads.
    fn leave(&mut self, reached: Reached) -> Result<(), WayEnd> {
        self.set(PC, self.get(LR));
        Err(WayEnd::Arrived(reached))
    }
}

/// Where the status register is unknown: in a blocked thread, or in a snapshot.
fn looks_like_thumb(memory: &mut impl Memory, pc: u64) -> bool {
    const ALWAYS_RUNS: u32 = 0xe;
    if arm_word(memory, pc.wrapping_sub(4)) == Some(0xef00_0000) {
        return false;
    }
    let is_like_arm = |index: &u64| {
        arm_word(memory, pc.wrapping_add(index * 4)).is_some_and(|it| it >> 28 == ALWAYS_RUNS)
    };
    (0..4).filter(is_like_arm).count() < 3 || half(memory, pc.wrapping_sub(2)) == Some(0xdf00)
}

/// Whether the instruction before `pc` took the link register off the stack.
fn has_just_popped_link(memory: &mut impl Memory, pc: u32) -> bool {
    let before = u64::from(pc & !1).wrapping_sub(4);
    let code = if pc & 1 == 1 { thumb_pair(memory, before) } else { arm_word(memory, before) };
    code.is_some_and(|code| {
        code & 0xffff_c000 == 0xe8bd_4000 || matches!(code, 0xf85d_eb04 | 0xe49d_e004)
    })
}

impl RunAhead {
    pub fn from(memory: &mut impl Memory, pc: u64, registers: &Registers) -> Self {
        let mut way = Way::with(registers);
        let is_thumb = match registers.get(ARM_STATUS as u64) {
            Ok(status) => {
                way.flags = 1 << (status >> 28 & 15);
                way.block = (status >> 8 & 0xfc | status >> 25 & 3) as u8;
                status & 0x20 != 0
            }
            Err(_) => looks_like_thumb(memory, pc),
        };
        let pc = pc as u32 | u32::from(is_thumb);
        way.set(PC, Some(pc));
        way.has_left_frame = has_just_popped_link(memory, pc);
        way.has_loaded_link = way.has_left_frame;
        Self::new(way, MAX_INSTRUCTIONS)
    }

    /// Goes only a short way from a return address, which has its Thumb bit.
    pub fn after_call(stored: u64, registers: &Registers) -> Self {
        let mut way = Way::with(registers);
        way.known &= KEPT_FOR_CALLER & !(1 << LR) | 1 << SP;
        way.set(PC, Some(stored as u32));
        Self::new(way, LONGEST_EPILOGUE)
    }

    fn new(way: Way, instructions_left: u32) -> Self {
        Self {
            way,
            forks: [way; MAX_FORKS],
            fork_count: 1,
            stores: [(0, None); MAX_STORES],
            targets: [0; MAX_BRANCH_TARGETS],
            target_count: 0,
            instructions_left,
            has_only_circled: true,
        }
    }

    /// The end of another way; `None` once there is none left to try.
    pub fn next(&mut self, memory: &mut impl Memory) -> Option<Reached> {
        loop {
            self.fork_count = self.fork_count.checked_sub(1)?;
            self.way = *self.forks.get(self.fork_count)?;
            let end = loop {
                if let Err(end) = self.step(memory) {
                    break end;
                }
            };
            self.has_only_circled &= matches!(end, WayEnd::Circled);
            if let WayEnd::Arrived(reached) = end {
                return Some(reached);
            }
        }
    }

    /// Those that are known at the end of the last way.
    pub fn registers(&self) -> Registers {
        let mut registers = Registers::all(&[]);
        for number in 0..=PC {
            self.way.get(number).inspect(|&value| registers.set(number as usize, value.into()));
        }
        registers
    }

    /// A slot of the stack, as the last way has left it.
    pub fn slot(&self, memory: &mut impl Memory, address: u64) -> Option<u64> {
        let stores = self.stores.iter().take(self.way.stores.into());
        match stores.rev().find(|(place, _)| u64::from(*place) == address) {
            Some((_, value)) => value.map(u64::from),
            None => Isa::Arm.stack_word(memory, address),
        }
    }

    fn fork(&mut self, way: Way) {
        if let Some(place) = self.forks.get_mut(self.fork_count) {
            *place = way;
            self.fork_count += 1;
        }
    }

    /// Runs one instruction.
    fn step(&mut self, memory: &mut impl Memory) -> Result<(), WayEnd> {
        self.instructions_left = self.instructions_left.checked_sub(1).ok_or(WayEnd::Lost)?;
        let (before, pc) = (self.way, self.way.get(PC).ok_or(WayEnd::Lost)?);
        let instruction = decode(memory, pc).ok_or(WayEnd::Lost)?;
        let next = pc.wrapping_add(instruction.bytes);
        let block = before.block;
        let condition = if block & 15 == 0 { instruction.condition } else { (block >> 4).into() };
        self.way.block = if block & 7 == 0 { 0 } else { block & 0xe0 | block << 1 & 0x1f };
        self.way.set(PC, Some(next));

        let holds_at = HOLDS_AT[condition as usize & 15];
        let (runs_at, skipped_at) = (before.flags & holds_at, before.flags & !holds_at);
        match (instruction.effect, condition) {
            (Effect::StartsBlock(_), _) => {}
            (Effect::Branches(target), EITHER_WAY) => {
                self.way.flags = !0;
                self.fork_to(target, !0);
                return Ok(());
            }
            (_, ALWAYS) => self.way.flags = !0,
            _ if runs_at == 0 => return Ok(()),
            // Going straight on is the shortest way out of a loop.
            (Effect::Branches(target), _) if skipped_at != 0 => {
                self.way.flags = skipped_at;
                self.fork_to(target, runs_at);
                return Ok(());
            }
            // Such a change only makes a value unknown, which suits both cases.
            (Effect::Changes(changed), _) if changed >> SP == 0 => {}
            _ if skipped_at != 0 => {
                self.fork(Way { flags: skipped_at, ..self.way });
                self.way.flags = runs_at;
            }
            _ => {}
        }
        self.apply(memory, instruction.effect, pc, next)
    }

    fn visit(&mut self, target: u32) -> Result<(), WayEnd> {
        let mut visited = self.targets.iter().take(self.target_count);
        ensure!(visited.all(|&it| it != target), WayEnd::Circled);
        *self.targets.get_mut(self.target_count).ok_or(WayEnd::Lost)? = target;
        self.target_count += 1;
        Ok(())
    }

    fn fork_to(&mut self, target: u32, flags: u16) {
        if self.fork_count < MAX_FORKS && self.visit(target).is_ok() {
            let mut way = Way { flags, ..self.way };
            way.set(PC, Some(target));
            self.fork(way);
        }
    }

    fn apply(
        &mut self,
        memory: &mut impl Memory,
        effect: Effect,
        pc: u32,
        next: u32,
    ) -> Result<(), WayEnd> {
        let way = &mut self.way;
        match effect {
            Effect::Changes(changed) => way.known &= !changed,
            Effect::Adds { to, from, constant } => {
                way.set(to, way.get(from).map(|value| value.wrapping_add(constant)));
            }
            Effect::Transfers { is_load, mut registers, offset, step } => {
                self.transfer(memory, is_load, registers, offset, step)?;
                if is_load && registers.any(|register| register == PC) {
                    return Err(WayEnd::Arrived(Reached::Caller));
                }
            }
            Effect::StartsBlock(operand) => way.block = operand as u8,
            Effect::Branches(target) => {
                way.set(PC, Some(target));
                self.visit(target)?;
            }
            Effect::Calls => {
                way.set(LR, None);
                let last_byte = (next & !1).wrapping_sub(1);
                return Err(WayEnd::Arrived(Reached::Call(last_byte.into())));
            }
            Effect::LeavesStub | Effect::JumpsTo(LR) => return way.leave(Reached::Caller),
            Effect::JumpsTo(_) if way.has_left_frame => return way.leave(Reached::Caller),
            Effect::JumpsTo(register) => match way.get(register) {
                // Old Thumb code returns in this way, and following it would skip a frame.
                Some(target) if is_return_address(memory, target.into()) => {
                    return Err(WayEnd::Lost);
                }
                Some(target) => return self.apply(memory, Effect::Branches(target), pc, next),
                None => return way.leave(Reached::Jump((pc & !1).into())),
            },
            Effect::Ends => return Err(WayEnd::Lost),
        }
        Ok(())
    }

    fn transfer(
        &mut self,
        memory: &mut impl Memory,
        is_load: bool,
        registers: RegisterList,
        offset: u32,
        step: u32,
    ) -> Result<(), WayEnd> {
        let sp = self.way.get(SP);
        let mut address = sp.map(|sp| sp.wrapping_add(offset));
        for register in registers {
            if is_load {
                // A spill may have been overwritten on the way, so only saved registers are read.
                let is_saved = (KEPT_FOR_CALLER | 1 << PC) >> register & 1 == 1;
                let value =
                    address.filter(|_| is_saved).and_then(|at| self.slot(memory, at.into()));
                self.way.set(register, value.map(|value| value as u32));
                self.way.has_loaded_link |= register == LR;
            } else if let (Some(address), 1) = (address, self.way.unsaved >> register & 1) {
                *self.stores.get_mut(usize::from(self.way.stores)).ok_or(WayEnd::Lost)? =
                    (address, self.way.get(register));
                self.way.stores += 1;
                self.way.unsaved &= !(1 << register);
            }
            address = address.map(|address| address.wrapping_add(4));
        }
        if step != 0 {
            self.way.set(SP, sp.map(|sp| sp.wrapping_add(step)));
        }
        Ok(())
    }
}
