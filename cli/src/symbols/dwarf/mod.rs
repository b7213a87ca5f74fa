//! Files, lines and inlined functions, from DWARF.
//!
//! Each unit that holds a wanted address is read once, for all of its addresses. The addr2line crate
//! cannot do this work, because it takes the DWARF of code that the linker dropped for live code's.

mod functions;
mod lines;
mod live;
mod split;
mod units;

use std::borrow::Cow;
use std::iter::zip;
use std::path::Path;

use anyhow::Result;
use gimli::{DwarfSections, EndianSlice, SectionId};
use object::Object;
use stackbeat_format::SourceFrame;

use self::functions::{Calls, defined_among};
use self::live::LiveCode;
use self::split::SplitUnits;
use self::units::{Unit, Units};
use super::addresses::within;
use super::elf_file::{self, CodeRanges, ElfFile};
use super::folded::{Aliases, Evidence};
use super::locate::Locator;
use super::table::SymbolTable;
use crate::input::allowance::Allowance;
use crate::text::printable_path;

/// What is asked of one module's DWARF.
pub struct Query<'a> {
    pub module_path: &'a Path,
    /// Ascending.
    pub addresses: &'a [u64],
    pub table: &'a SymbolTable,
    pub aliases: &'a Aliases<'a>,
    pub text: &'a mut Allowance,
    pub steps: &'a mut Allowance,
}

pub struct Answer {
    /// For each address its functions, outermost first and still mangled; none where DWARF is silent.
    pub frames: Vec<Vec<SourceFrame>>,
    /// For each address, whether the symbol table agrees with its function.
    is_confirmed: Vec<bool>,
    pub evidence: Evidence,
}

pub fn look_up(
    files: &[ElfFile],
    locator: &Locator,
    mut query: Query,
    problems: &mut Vec<String>,
) -> Answer {
    let frames = vec![Vec::new(); query.addresses.len()];
    let mut answer =
        Answer { is_confirmed: vec![false; frames.len()], frames, evidence: Evidence::default() };
    let mut problem = None;
    for file in files.iter().filter(|file| file.has_dwarf()) {
        match read(file, locator, &mut query, &mut answer) {
            Ok(about_split_files) => {
                problem = problem.or(about_split_files);
                break;
            }
            Err(_) if query.text.is_exceeded() => break,
            Err(cause) => {
                problem.get_or_insert(format!(
                    "lines and inlined frames may be missing: cannot read the DWARF in {}: {cause:#}",
                    printable_path(&file.path)
                ));
            }
        }
    }
    problems.extend(problem);
    answer
}

/// A bad unit costs only its own addresses; the error comes after the rest are answered. Returns the
/// warning about split DWARF that was not to be had.
fn read(
    file: &ElfFile,
    locator: &Locator,
    query: &mut Query,
    answer: &mut Answer,
) -> Result<Option<String>> {
    let supplement = locator.supplement(file)?;
    let load = |file| DwarfSections::load(|id| section(file, id, Some(id.name())));
    let (own, shared) = (load(file)?, supplement.as_ref().map(load).transpose()?);
    let slice = |bytes| EndianSlice::new(bytes, file.endian());
    let dwarf = own.borrow_with_sup(shared.as_ref(), |bytes| slice(bytes));
    let units = Units::read(&dwarf);
    let mut outcome = units.damage.map_or(Ok(()), |error| Err(error.into()));

    let binaries = [query.module_path, &file.path];
    let is_split = units.iter().any(|unit| unit.dwo_id.is_some());
    let packages = if is_split { locator.packages(binaries) } else { Vec::new() };
    let package_sections = split::package_sections(&packages);
    let mut split = SplitUnits::new(locator, binaries, &package_sections, file.endian());
    let code = file.code_ranges();
    let is_by_gold = file.object().section_by_name(".note.gnu.gold-version").is_some();
    for unit in units.iter() {
        if let Err(error) = read_unit(&units, unit, &code, is_by_gold, &mut split, query, answer) {
            outcome = Err(error);
        }
        query.text.check()?;
        query.steps.check()?;
    }
    outcome.map(|()| split.warning())
}

fn read_unit<'a>(
    units: &Units<'_, 'a>,
    unit: Unit<'_, 'a>,
    code: &CodeRanges,
    is_by_gold: bool,
    split: &mut SplitUnits,
    query: &mut Query,
    answer: &mut Answer,
) -> Result<()> {
    let live = LiveCode::of(unit, code, query.table, query.steps)?;
    let mut positions = Vec::new();
    for range in &live.ranges {
        let held = within(query.addresses, range.clone());
        query.steps.spend(held.len())?;
        positions.extend(held);
    }
    let has_doubtful = positions.iter().any(|&at| query.aliases.has_doubtful(query.addresses[at]));
    // Each unit that had a copy of an inline function describes it, and one of them is enough. But
    // gold keeps no symbol of a static function that it folds, so only its unit tells of that.
    let is_copied =
        |at: usize| query.table.at(query.addresses[at]).iter().any(|it| it.may_be_inline);
    positions.retain(|&at| !answer.is_confirmed[at] || is_by_gold && !is_copied(at));
    positions.sort_unstable();
    positions.dedup();

    if !positions.is_empty() {
        let addresses = Vec::from_iter(positions.iter().map(|&at| query.addresses[at]));
        let (text, steps) = (&mut *query.text, &mut *query.steps);
        let calls = split
            .read(unit, |units, unit| Calls::find(units, unit, &live, &addresses, text, steps));
        let calls = calls.map(Ok).unwrap_or_else(|| {
            split.note_missing(unit);
            Calls::find(units, unit, &live, &addresses, text, steps)
        })?;
        let places =
            lines::find(unit, &live, &addresses, &calls, &mut answer.evidence, query.steps)?;
        for (index, (&at, place)) in zip(&positions, places).enumerate() {
            let function = calls.function(index);
            let is_confirmed = function.is_some_and(|function| function.is_confirmed);
            let is_nameless = answer.frames[at].first().is_none_or(|it| it.function.is_empty());
            let is_better = is_confirmed && !answer.is_confirmed[at];
            if is_better || is_nameless && (function.is_some() || place.is_some()) {
                answer.frames[at] = calls.frames(index, place, unit, query.text)?;
                answer.is_confirmed[at] = is_confirmed;
            }
        }
        answer.evidence.described.extend(calls.described);
    }
    // A function that was folded into another has that one's address, or looks dropped.
    if has_doubtful || live.has_dropped && !query.aliases.doubtful.is_empty() {
        let names = &query.aliases.doubtful;
        let defined = split.read(unit, |units, unit| defined_among(units, unit, names));
        answer
            .evidence
            .defined
            .extend(defined.map_or_else(|| defined_among(units, unit, names), Ok)?);
    }
    Ok(())
}

/// The section that is called `name` in this kind of file.
fn section<'a>(file: &'a ElfFile, id: SectionId, name: Option<&str>) -> Result<Cow<'a, [u8]>> {
    use SectionId::*;
    match (id, name) {
        // Large, costly to unpack, and of no use for names and lines.
        (DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes, _)
        | (DebugAranges | DebugNames, _)
        | (_, None) => Ok(Cow::Borrowed(&[])),
        (_, Some(name)) => elf_file::section(&file.object(), name),
    }
}
