//! Names PLT stubs, which have no symbols: each jumps through a slot, whose relocation has a name.

use std::ops::Range;

use object::{
    Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, Relocation,
    RelocationTarget,
};
use rustc_hash::FxHashMap;

use super::elf_file::ElfFile;
use super::table::SymbolTable;

/// A stub's addresses, and the address of its slot.
type Jump = (Range<u64>, u64);

/// The addresses of each stub, and the name of its target.
pub fn stubs<'a>(file: &'a ElfFile, table: &'a SymbolTable) -> Vec<(Range<u64>, &'a [u8])> {
    let object = file.object();
    let jumps = match object.architecture() {
        Architecture::X86_64 => x86_64_jumps,
        Architecture::Aarch64 => aarch64_jumps,
        Architecture::Arm => arm_jumps,
        _ => return Vec::new(),
    };
    let relocations: FxHashMap<u64, Relocation> =
        object.dynamic_relocations().into_iter().flatten().collect();
    let target = |slot| match relocations.get(&slot)?.target() {
        RelocationTarget::Symbol(index) => {
            object.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name_bytes().ok()
        }
        // An indirect function in this same module: the addend is its resolver.
        _ => Some(table.at(relocations[&slot].addend() as u64).first()?.name.as_slice()),
    };
    [".plt", ".plt.sec", ".plt.got", ".iplt"]
        .into_iter()
        .filter_map(|name| object.section_by_name(name))
        .filter(|section| section.address().checked_add(section.size()).is_some())
        .flat_map(|section| jumps(section.address(), section.data().unwrap_or_default()))
        .filter_map(|(range, slot)| Some((range, target(slot)?)))
        .collect()
}

fn x86_64_jumps(base: u64, code: &[u8]) -> Vec<Jump> {
    const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    const BND: &[u8] = &[0xf2];
    const JUMP_THROUGH_SLOT: &[u8] = &[0xff, 0x25];
    const TWO_BYTE_NOP: &[u8] = &[0x66, 0x90];
    let size = if code.get(6..8) == Some(TWO_BYTE_NOP) { 8 } else { 16 };
    let jump = |(index, stub): (usize, &[u8])| {
        let rest = stub.strip_prefix(ENDBR64).unwrap_or(stub);
        let rest = rest.strip_prefix(BND).unwrap_or(rest);
        let (distance, rest) = rest.strip_prefix(JUMP_THROUGH_SLOT)?.split_first_chunk()?;
        let start = base + (index * size) as u64;
        let end = start + size as u64;
        let next_instruction = end - rest.len() as u64;
        let slot = next_instruction.wrapping_add_signed(i32::from_le_bytes(*distance).into());
        Some((start..end, slot))
    };
    code.chunks_exact(size).enumerate().filter_map(jump).collect()
}

/// A stub runs from `adrp x16; ldr x17, [x16, #offset]`, or a `bti c` before them, to `br x17`.
fn aarch64_jumps(base: u64, code: &[u8]) -> Vec<Jump> {
    const BTI_C: u32 = 0xd503_245f;
    const BR_X17: u32 = 0xd61f_0220;
    let words: Vec<u32> = code.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    let address = |index: usize| base + 4 * index as u64;
    let jump = |index: usize| {
        let (adrp, ldr) = (words[index], *words.get(index + 1)?);
        if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
            return None;
        }
        let pages = (((adrp >> 5 & 0x7ffff) << 2 | adrp >> 29 & 3) << 11) as i32 >> 11;
        let page = (address(index) & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
        let first = if index > 0 && words[index - 1] == BTI_C { index - 1 } else { index };
        let last = index + words[index..].iter().take(6).position(|&word| word == BR_X17)?;
        let slot = page.wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8);
        Some((address(first)..address(last + 1), slot))
    };
    (0..words.len()).filter_map(jump).collect()
}

/// A stub adds to `pc` in two or three steps, as `add ip, …`, and then does `ldr pc, [ip, #offset]!`.
fn arm_jumps(base: u64, code: &[u8]) -> Vec<Jump> {
    const ADD_IP_PC: u32 = 0xe28f_c000;
    const ADD_IP_IP: u32 = 0xe28c_c000;
    const LOAD_PC_FROM_IP: u32 = 0xe5bc_f000;
    let (mut jumps, mut stub) = (Vec::new(), None);
    for (address, &word) in (base..).step_by(4).zip(code.as_chunks().0) {
        let word = u32::from_le_bytes(word);
        let constant = (word & 0xff).rotate_right((word >> 8 & 15) * 2);
        stub = match (word & !0xfff, stub) {
            (ADD_IP_PC, _) => {
                Some((address, (address as u32).wrapping_add(8).wrapping_add(constant)))
            }
            (ADD_IP_IP, Some((start, slot))) => Some((start, slot.wrapping_add(constant))),
            (LOAD_PC_FROM_IP, Some((start, slot))) => {
                jumps.push((start..address + 4, slot.wrapping_add(word & 0xfff).into()));
                None
            }
            _ => None,
        };
    }
    jumps
}
