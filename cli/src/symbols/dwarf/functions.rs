//! The function at each address of a unit, and the calls that were inlined there.

use std::iter::successors;

use anyhow::Result;
use gimli::{AttributeValue, DebuggingInformationEntry};
use rustc_hash::FxHashSet;
use stackbeat_format::SourceFrame;

use super::live::LiveCode;
use super::units::{self, Declaration, Slice, Unit, Units};
use crate::input::allowance::Allowance;
use crate::symbols::addresses::within;

/// A line of the file with that index in the unit's table.
#[derive(Clone, Copy, PartialEq)]
pub struct Place {
    pub file: u64,
    pub line: u32,
}

/// A function, or a call that was inlined.
pub struct Scope {
    name: Vec<u8>,
    pub declared_file: Option<Vec<u8>>,
    pub declared_line: Option<u64>,
    /// For a function: whether the symbol table agrees with its name, or is silent.
    pub is_confirmed: bool,
    caller: Option<usize>,
    call: Option<Place>,
    /// The outermost scope.
    function: usize,
}

pub struct Calls {
    /// Only those that hold a wanted address.
    scopes: Vec<Scope>,
    /// By address.
    innermost: Vec<Option<usize>>,
    /// The start and name of each function that has a wanted address, if only as a folded one.
    pub described: Vec<(u64, Vec<u8>)>,
}

impl Calls {
    /// Of functions that were folded into one, the first confirmed one has all of the addresses.
    pub fn find<'a>(
        units: &Units<'_, 'a>,
        unit: Unit<'_, 'a>,
        live: &LiveCode,
        addresses: &[u64],
        text: &mut Allowance,
        steps: &mut Allowance,
    ) -> Result<Self> {
        let mut calls = Self {
            scopes: Vec::new(),
            innermost: vec![None; addresses.len()],
            described: Vec::new(),
        };
        let is_assembly = is_assembly(unit)?;
        // The entries around this one, each with its depth, and its scope if it has one.
        let mut open: Vec<(isize, Option<usize>)> = Vec::new();
        let mut entries = unit.entries_raw(None)?;
        let mut entry = DebuggingInformationEntry::null();
        while !entries.is_empty() {
            (entry.offset, entry.depth) = (entries.next_offset(), entries.next_depth());
            let Some(form) = entries.read_abbreviation()? else { continue };
            while open.pop_if(|&mut (depth, _)| depth >= entry.depth).is_some() {}
            let caller = match (form.tag(), open.last()) {
                (gimli::DW_TAG_subprogram, _) => None,
                (gimli::DW_TAG_inlined_subroutine, Some(&(_, Some(caller)))) => Some(caller),
                _ => {
                    entries.skip_attributes(form.attributes())?;
                    continue;
                }
            };
            entries.read_attributes(form.attributes(), &mut entry.attrs)?;
            let mut held = Vec::new();
            let mut ranges = unit.die_ranges(&entry)?;
            while let Some(range) = ranges.next()? {
                let positions = within(addresses, range.begin..range.end);
                steps.spend(1 + positions.len())?;
                held.extend((!positions.is_empty()).then_some((range.begin..range.end, positions)));
            }
            open.push((entry.depth, (!held.is_empty()).then_some(calls.scopes.len())));
            if held.is_empty() {
                continue;
            }
            let Declaration { name, file, line } = units.declaration(unit, entry.offset)?;
            text.spend(size_of::<Scope>() + held.len() * name.len() + file.map_or(0, <[u8]>::len))?;
            if caller.is_none() {
                held.retain(|(range, _)| live.has_function(range, name));
                let starts = held.iter().map(|(range, _)| range.start).filter(|_| !is_assembly);
                calls.described.extend(starts.map(|start| (start, name.into())));
            }
            let scope = Scope {
                name: name.into(),
                declared_file: file.map(Into::into),
                declared_line: line,
                is_confirmed: caller.is_none()
                    && held.iter().all(|(it, _)| live.confirms(it.start, name)),
                caller,
                call: call_site(&entry),
                function: caller.map_or(calls.scopes.len(), |it| calls.scopes[it].function),
            };
            calls.add(scope, held.into_iter().flat_map(|(_, positions)| positions));
        }
        Ok(calls)
    }

    fn add(&mut self, scope: Scope, positions: impl Iterator<Item = usize>) {
        for index in positions {
            let displaces = || self.function(index).is_some_and(|other| !other.is_confirmed);
            if self.innermost[index] == scope.caller || scope.is_confirmed && displaces() {
                self.innermost[index] = Some(self.scopes.len());
            }
        }
        self.scopes.push(scope);
    }

    /// The outermost function at the address with that index.
    pub fn function(&self, index: usize) -> Option<&Scope> {
        self.innermost[index].map(|scope| &self.scopes[self.scopes[scope].function])
    }

    /// The frames at the address with that index, outermost first. `place` is the address's own line.
    pub fn frames(
        &self,
        index: usize,
        mut place: Option<Place>,
        unit: Unit,
        text: &mut Allowance,
    ) -> Result<Vec<SourceFrame>> {
        let mut frame = |name: &[u8], place: Option<Place>| {
            let file = place.map(|it| units::path(unit, it.file)).transpose()?.unwrap_or_default();
            text.spend(size_of::<SourceFrame>() + name.len() + file.len())?;
            anyhow::Ok(SourceFrame::new(name, &file, place.map_or(0, |it| it.line)))
        };
        let mut frames = Vec::new();
        for scope in successors(self.innermost[index], |&scope| self.scopes[scope].caller) {
            frames.push(frame(&self.scopes[scope].name, place)?);
            place = self.scopes[scope].call;
        }
        if frames.is_empty() && place.is_some() {
            frames.push(frame(b"", place)?);
        }
        frames.reverse();
        Ok(frames)
    }
}

fn call_site(entry: &DebuggingInformationEntry<Slice>) -> Option<Place> {
    let number = |name| entry.attr(name)?.udata_value();
    let line = number(gimli::DW_AT_call_line).unwrap_or(0) as u32;
    Some(Place { file: number(gimli::DW_AT_call_file)?, line })
}

/// An assembler describes each alias of a function as a function.
fn is_assembly(unit: Unit) -> Result<bool> {
    let language = unit.entry(unit.header.root_offset())?.attr_value(gimli::DW_AT_language);
    Ok(language == Some(AttributeValue::Language(gimli::DW_LANG_Mips_Assembler)))
}

/// Those of `names` that the unit defines as functions, whether or not their code was kept.
pub fn defined_among<'a>(
    units: &Units<'_, 'a>,
    unit: Unit<'_, 'a>,
    names: &FxHashSet<&[u8]>,
) -> Result<Vec<Vec<u8>>> {
    let mut defined = FxHashSet::default();
    if is_assembly(unit)? {
        return Ok(Vec::new());
    }
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() {
        let offset = entries.next_offset();
        let Some(form) = entries.read_abbreviation()? else { continue };
        entries.skip_attributes(form.attributes())?;
        let has = |name| form.attributes().iter().any(|it| it.name() == name);
        if form.tag() == gimli::DW_TAG_subprogram
            && !has(gimli::DW_AT_declaration)
            && !has(gimli::DW_AT_inline)
        {
            defined.extend(names.get(units.declaration(unit, offset)?.name).copied());
        }
    }
    Ok(defined.into_iter().map(<[u8]>::to_vec).collect())
}
