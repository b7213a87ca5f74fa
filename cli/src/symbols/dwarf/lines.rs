//! The line of each address of a unit.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::functions::{Calls, Place, Scope};
use super::live::LiveCode;
use super::units::{self, Unit};
use crate::input::allowance::Allowance;
use crate::symbols::addresses::within;
use crate::symbols::folded::Evidence;

/// The distance of a sequence that is not known to be the function's.
const UNRELATED: u64 = u64::MAX;

/// By address. Functions that were folded into one each keep their sequence of lines, all at one
/// address. The one that starts nearest below a function's declaration is its own.
pub fn find(
    unit: Unit,
    live: &LiveCode,
    addresses: &[u64],
    calls: &Calls,
    evidence: &mut Evidence,
    steps: &mut Allowance,
) -> Result<Vec<Option<Place>>> {
    // The least distance so far, and the place if all sequences at that distance agree on it.
    let mut nearest: Vec<Option<(u64, Option<Place>)>> = vec![None; addresses.len()];
    let mut sequence: Vec<(u64, Place)> = Vec::new();
    let mut first_places = FxHashMap::default();
    let mut rows = unit.line_program.clone().map(|program| program.rows());
    while let Some(rows) = &mut rows
        && let Some((_, row)) = rows.next_row()?
    {
        steps.add(1);
        if !row.end_sequence() {
            let line = row.line().map_or(0, |line| line.get() as u32);
            sequence.push((row.address(), Place { file: row.file_index(), line }));
            continue;
        }
        let Some(&(start, first)) = sequence.first() else { continue };
        let held = within(addresses, start..row.address());
        steps.spend(held.len())?;
        if !held.is_empty() && live.has_section(&(start..row.address())) {
            if first_places.insert(start, first).is_some_and(|other| other != first) {
                evidence.with_rival_lines.insert(start);
            }
            let file = units::file_name(unit, first.file);
            for index in held {
                let after = sequence.partition_point(|&(at, _)| at <= addresses[index]);
                let place = sequence[..after].last().map(|&(_, place)| place);
                let own = calls.function(index).and_then(|it| distance(it, file, first.line));
                let own = own.unwrap_or(UNRELATED);
                match &mut nearest[index] {
                    Some((least, _)) if *least < own => {}
                    Some((least, other)) if *least == own => {
                        *other = place.filter(|_| place == *other)
                    }
                    best => *best = Some((own, place)),
                }
            }
        }
        sequence.clear();
    }
    Ok(nearest.into_iter().map(|best| best?.1).collect())
}

/// How many lines below the function's declaration that line is.
fn distance(function: &Scope, file: Option<&[u8]>, line: u32) -> Option<u64> {
    let declared = function.declared_line.filter(|_| function.declared_file.as_deref() == file);
    u64::from(line).checked_sub(declared?)
}
