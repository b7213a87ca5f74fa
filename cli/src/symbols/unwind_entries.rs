//! Where functions start, by their entries in `.eh_frame` and `.debug_frame`.
//!
//! `.ARM.exidx` does not tell: a linker merges the entries of neighbours that unwind alike.

use anyhow::{Context, Result};
use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame, EndianSlice, RunTimeEndian};
use gimli::{UnwindOffset, UnwindSection};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;

use super::addresses::within;
use super::elf_file::{self, ElfFile};
use crate::input::allowance::Allowance;
use crate::text::printable_path;

#[derive(Clone, Copy, PartialEq)]
enum Start {
    Unknown,
    At(u64),
    /// `.debug_frame` keeps the entries of dropped functions, which can lie over live ones.
    Disputed,
}

/// For each of the ascending `addresses`, the start of its function.
pub fn function_starts<'a>(
    files: impl Iterator<Item = &'a ElfFile> + Clone,
    addresses: &[u64],
    steps: &mut Allowance,
    problems: &mut Vec<String>,
) -> Vec<Option<u64>> {
    let mut starts = vec![None; addresses.len()];
    let mut problem = None;
    for name in [".eh_frame", ".debug_frame"] {
        for file in files.clone() {
            if !starts.contains(&None) {
                break;
            }
            let mut found = vec![Start::Unknown; addresses.len()];
            if let Err(cause) = read(file, name, addresses, &mut found, steps) {
                problem.get_or_insert(format!(
                    "a function with no name may show as several: cannot read {name} in {}: \
                     {cause:#}; put an intact copy in a folder and pass --symbols DIR",
                    printable_path(&file.path)
                ));
            }
            for (start, found) in starts.iter_mut().zip(found) {
                if let Start::At(address) = found {
                    start.get_or_insert(address);
                }
            }
        }
    }
    problems.extend(problem);
    starts
}

fn read(
    file: &ElfFile,
    name: &str,
    addresses: &[u64],
    found: &mut [Start],
    steps: &mut Allowance,
) -> Result<()> {
    let object = file.object();
    let bytes = elf_file::section(&object, name)?;
    let address = |name| object.section_by_name(name).map_or(0, |section| section.address());
    let bases = BaseAddresses::default().set_eh_frame(address(name)).set_text(address(".text"));
    let bases = bases.set_got(address(".got"));
    let (code, word_bytes) = (file.code_ranges(), if object.is_64() { 8 } else { 4 });
    let mask = file.address_mask();
    let mut add = |start: u64, length: u64| {
        let start = start & mask;
        let held = &mut found[within(addresses, start..start.saturating_add(length))];
        steps.spend(held.len())?;
        if !held.is_empty() && code.holds(start) {
            for known in held {
                let agrees = [Start::Unknown, Start::At(start)].contains(known);
                *known = if agrees { Start::At(start) } else { Start::Disputed };
            }
        }
        Ok(())
    };
    if name == ".eh_frame" {
        let mut section = EhFrame::new(&bytes, file.endian());
        section.set_address_size(word_bytes);
        for_each_entry(&section, &bases, &mut add)
    } else {
        let mut section = DebugFrame::new(&bytes, file.endian());
        section.set_address_size(word_bytes);
        for_each_entry(&section, &bases, &mut add)
    }
}

/// Gives `add` the start and length of each function, up to the first damage.
fn for_each_entry<'a, S: UnwindSection<EndianSlice<'a, RunTimeEndian>>>(
    section: &S,
    bases: &BaseAddresses,
    add: &mut impl FnMut(u64, u64) -> Result<()>,
) -> Result<()> {
    let mut common_parts = FxHashMap::default();
    let mut entries = section.entries(bases);
    while let Some(entry) = entries.next().context("it is damaged")? {
        let CieOrFde::Fde(partial) = entry else { continue };
        let entry = partial.parse(|section, bases, offset| {
            let known = common_parts.entry(UnwindOffset::into(offset));
            known.or_insert_with(|| section.cie_from_offset(bases, offset)).clone()
        });
        let entry = entry.context("it is damaged")?;
        add(entry.initial_address(), entry.len())?;
    }
    Ok(())
}
