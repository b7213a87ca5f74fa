//! Names, lines and inlined calls from `.gopclntab`, which Go's runtime needs and stripping keeps.
//!
//! Go's `runtime/symtab.go` defines the layouts.

mod module_data;

use std::ffi::CStr;

use anyhow::{Context, Result};
use gimli::{EndianSlice, Endianity, Reader, RunTimeEndian};
use stackbeat_format::SourceFrame;

use self::module_data::ModuleData;
use super::elf_file::ElfFile;
use crate::input::allowance::Allowance;
use crate::text::printable_path;

/// Positions in a function's record, in 32-bit words.
const NAME: usize = 1;
const FILE_TABLE: usize = 5;
const LINE_TABLE: usize = 6;
const TABLE_COUNT: usize = 7;
const FIRST_FILE: usize = 8;
/// The positions of the inlined calls among a function's further tables, and among its data.
const INLINE_TABLE: usize = 2;
const INLINE_TREE: usize = 3;

/// Fills in the `frames` of the addresses that have none, outermost first.
pub fn look_up(
    files: &[ElfFile],
    addresses: &[u64],
    frames: &mut [Vec<SourceFrame>],
    text: &mut Allowance,
    steps: &mut Allowance,
    problems: &mut Vec<String>,
) {
    let mut problem = None;
    for file in files {
        if frames.iter().any(Vec::is_empty)
            && let Err(cause) = read(file, addresses, frames, text, steps)
        {
            problem.get_or_insert(format!(
                "names may be missing: cannot read Go's table of functions in {}: {cause:#}; \
                 put a copy with DWARF in a folder and pass --symbols DIR",
                printable_path(&file.path)
            ));
        }
    }
    problems.extend(problem.filter(|_| !text.is_exceeded()));
}

/// A bad record costs only its own addresses.
fn read(
    file: &ElfFile,
    addresses: &[u64],
    found: &mut [Vec<SourceFrame>],
    text: &mut Allowance,
    steps: &mut Allowance,
) -> Result<()> {
    let Some(module) = ModuleData::find(file)? else { return Ok(()) };
    let mut table = Table { module, endian: file.endian(), text, steps };
    let mut outcome = Some(());
    for (&address, frames) in addresses.iter().zip(found).filter(|(_, it)| it.is_empty()) {
        outcome = table.frames(address).map(|read| *frames = read).and(outcome);
        table.text.check()?;
        table.steps.check()?;
    }
    outcome.context("it is damaged")
}

/// Its methods give `None` for damage.
struct Table<'a> {
    module: ModuleData<'a>,
    endian: RunTimeEndian,
    text: &'a mut Allowance,
    steps: &'a mut Allowance,
}

impl<'a> Table<'a> {
    fn frames(&mut self, address: u64) -> Option<Vec<SourceFrame>> {
        let mut frames = Vec::new();
        let Some((record, mut pc)) = self.function(address) else { return Some(frames) };
        let function = self.module.functions.get(record..)?;
        // The index gives no ends. What lies past a function's lines is padding, or C's.
        let lines = self.word(function, LINE_TABLE)?;
        if lines != 0 && self.value(lines, pc)?.is_none() {
            return Some(frames);
        }
        // The record's fixed part ends with a byte that counts its data.
        let fixed = if self.module.is_from_1_20 { 11 } else { 10 };
        let (tables, data) = (self.word(function, TABLE_COUNT)?, *function.get(4 * fixed - 1)?);
        let has_inlined = tables > INLINE_TABLE && usize::from(data) > INLINE_TREE;
        let inline_table = if has_inlined { self.word(function, fixed + INLINE_TABLE)? } else { 0 };
        let mut callee = usize::MAX;
        while let Some(call) = self.value(inline_table, pc)? {
            // A call comes after its caller in the tree, so no cycle passes.
            callee = Some(call).filter(|&call| call < callee)?;
            let tree = self.word(function, fixed + tables + INLINE_TREE)?;
            let (call_words, name) = if self.module.is_from_1_20 { (4, 1) } else { (5, 3) };
            let call = self.module.function_data.get(tree + 4 * call_words * call..)?;
            frames.push(self.frame(self.word(call, name)?, function, pc)?);
            // After the name comes the offset of an instruction that has the line of the call.
            pc = self.word(call, name + 1)? as u64;
        }
        frames.push(self.frame(self.word(function, NAME)?, function, pc)?);
        frames.reverse();
        Some(frames)
    }

    /// Where the record of the function at `address` is, and the offset of the address in its code.
    fn function(&mut self, address: u64) -> Option<(usize, u64)> {
        self.steps.add(self.module.text.len());
        let (section, start) = self.module.text.iter().find(|(it, _)| it.contains(&address))?;
        let offset = start.checked_add(address - section.start)?;
        let entry = |pair: &[u8; 8]| u64::from(self.endian.read_u32(pair));
        let (index, _) = self.module.index.as_chunks();
        // The last pair only marks the end of the code.
        let after = index.partition_point(|pair| entry(pair) <= offset);
        let pair = index[..after].last().filter(|_| after < index.len())?;
        Some((self.word(pair, 1)?, offset.checked_sub(entry(pair))?))
    }

    fn frame(&mut self, name: usize, function: &[u8], pc: u64) -> Option<SourceFrame> {
        let string = |table: &'a [u8], offset: usize| {
            Some(CStr::from_bytes_until_nul(table.get(offset..)?).ok()?.to_bytes())
        };
        let line = self.value(self.word(function, LINE_TABLE)?, pc)?.unwrap_or(0);
        let file = match self.value(self.word(function, FILE_TABLE)?, pc)? {
            Some(file) => {
                let position = self.word(function, FIRST_FILE)? + file;
                string(self.module.files, self.word(self.module.unit_files, position)?)?
            }
            None => &[],
        };
        let name = string(self.module.names, name)?;
        self.text.spend(size_of::<SourceFrame>() + name.len() + file.len()).ok()?;
        Some(SourceFrame::new(name, file, line as u32))
    }

    /// What the table at that offset holds for `pc`, if anything. A table is a series of pairs: the
    /// change of the value, and the length of the code that has it.
    fn value(&mut self, table: usize, pc: u64) -> Option<Option<usize>> {
        let mut pairs = EndianSlice::new(self.module.pc_values.get(table..)?, self.endian);
        let (mut value, mut end) = (-1_i32, 0_u64);
        while table != 0 && end <= pc {
            self.steps.spend(1).ok()?;
            let zigzag = pairs.read_uleb128_u32().ok()?;
            if zigzag == 0 && end > 0 {
                return Some(None);
            }
            value = value.wrapping_add((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32));
            end =
                end.checked_add(u64::from(pairs.read_uleb128_u32().ok()?) * self.module.quantum)?;
        }
        Some(value.try_into().ok())
    }

    fn word(&self, words: &[u8], position: usize) -> Option<usize> {
        Some(self.endian.read_u32(words.as_chunks::<4>().0.get(position)?) as usize)
    }
}
