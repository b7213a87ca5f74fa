//! Tells the DWARF of live code from that of code which the linker dropped.
//!
//! A dropped section gets an address where no code is, most often 0. What lay further into it can
//! keep its offset from there, and so land on live code. In a unit that has lost a section, a range
//! must therefore agree with the symbol table as well.

use std::ops::Range;

use anyhow::Result;
use gimli::RawRngListEntry;

use super::units::Unit;
use crate::input::allowance::Allowance;
use crate::symbols::demangle::is_symbol_of;
use crate::symbols::elf_file::CodeRanges;
use crate::symbols::table::SymbolTable;

/// The live code of one unit.
pub struct LiveCode<'a> {
    code: &'a CodeRanges,
    table: &'a SymbolTable,
    pub ranges: Vec<Range<u64>>,
    pub has_dropped: bool,
    /// The end of the addresses that dropped code is known to claim.
    dropped_end: u64,
}

impl<'a> LiveCode<'a> {
    pub fn of(
        unit: Unit,
        code: &'a CodeRanges,
        table: &'a SymbolTable,
        steps: &mut Allowance,
    ) -> Result<Self> {
        let (ranges, stated) = ranges_of(unit)?;
        steps.spend(stated)?;
        let has_dropped = ranges.len() < stated || ranges.iter().any(|it| !code.holds(it.start));
        let mut live = Self { code, table, ranges: Vec::new(), has_dropped, dropped_end: 0 };
        let (kept, dropped): (_, Vec<_>) = ranges.into_iter().partition(|it| live.has_section(it));
        live.ranges = kept;
        live.dropped_end = dropped.iter().map(|range| range.end).max().unwrap_or(0);
        Ok(live)
    }

    /// For a range of whole functions, as a unit or a sequence of lines has.
    pub fn has_section(&self, range: &Range<u64>) -> bool {
        let starts_well = || {
            !self.table.starting_at(range.start).is_empty() || self.table.at(range.start).is_empty()
        };
        // GCC can leave the first instructions of a cold part without a line.
        let ends_well = || self.table.at(range.end - 1).iter().any(|it| it.end == range.end);
        !range.is_empty()
            && self.code.holds(range.start)
            && (!self.has_dropped || starts_well() || ends_well())
    }

    /// For a function, or one part of it.
    pub fn has_function(&self, range: &Range<u64>, name: &[u8]) -> bool {
        if !self.has_dropped || !self.code.holds(range.start) {
            return self.code.holds(range.start);
        }
        match self.table.starting_at(range.start) {
            [] => {
                let last = self.table.at(range.end - 1).first();
                self.table.at(range.start).is_empty() && last.is_none_or(|it| it.end == range.end)
            }
            symbols => {
                symbols.iter().any(|symbol| symbol.end == range.end || !symbol.has_size)
                    && (range.start >= self.dropped_end || self.confirms(range.start, name))
            }
        }
    }

    /// Whether the function at `start` has a symbol of that name, or has none.
    pub fn confirms(&self, start: u64, name: &[u8]) -> bool {
        let symbols = self.table.starting_at(start);
        // Comparing the bytes first spares most of the demangling.
        symbols.is_empty()
            || symbols.iter().any(|symbol| symbol.name == name)
            || symbols.iter().any(|symbol| is_symbol_of(&symbol.name, name))
    }
}

/// The unit's ranges, and how many it states: gimli leaves out those that a linker has voided.
fn ranges_of(unit: Unit) -> Result<(Vec<Range<u64>>, usize)> {
    let root = unit.entry(unit.header.root_offset())?;
    let (mut ranges, mut stated) = (Vec::new(), 0);
    if let Some(list) = root.attr_value(gimli::DW_AT_ranges)
        && let Some(offset) = unit.attr_ranges_offset(list)?
    {
        use RawRngListEntry::{BaseAddress, BaseAddressx};
        let mut entries = unit.raw_ranges(offset)?;
        while let Some(entry) = entries.next()? {
            stated += usize::from(!matches!(entry, BaseAddress { .. } | BaseAddressx { .. }));
        }
    } else if root.has_attr(gimli::DW_AT_high_pc) {
        stated = 1;
    } else if let Some(program) = &unit.line_program
        && root.tag() != gimli::DW_TAG_partial_unit
    {
        // Some assemblers state no ranges, and only the lines tell them.
        let (_, sequences) = program.clone().sequences()?;
        return Ok((sequences.iter().map(|it| it.start..it.end).collect(), sequences.len()));
    }
    let mut list = unit.die_ranges(&root)?;
    while let Some(range) = list.next()? {
        ranges.push(range.begin..range.end);
    }
    Ok((ranges, stated))
}
