//! The units of one file, and the references between them.

use anyhow::{Context, Result};
use gimli::{AttributeValue, DebugInfoOffset, EndianSlice, RunTimeEndian, UnitOffset, UnitType};

pub type Slice<'a> = EndianSlice<'a, RunTimeEndian>;
pub type Unit<'u, 'a> = gimli::UnitRef<'u, Slice<'a>>;

/// A function's entry leads to its abstract form and then to its declaration. More is a cycle.
const MAX_REFERENCES: usize = 16;

pub struct Units<'u, 'a> {
    dwarf: &'u gimli::Dwarf<Slice<'a>>,
    list: Vec<gimli::Unit<Slice<'a>>>,
    supplement: Option<Box<Self>>,
    /// For split units, the names in their skeleton's table of files.
    skeleton_files: Option<Vec<Option<&'u [u8]>>>,
    /// Why a unit is not in the list.
    pub damage: Option<gimli::Error>,
}

/// What the source says of a function.
#[derive(Default)]
pub struct Declaration<'a> {
    /// The linker's name, if that is given.
    pub name: &'a [u8],
    /// Without its folder.
    pub file: Option<&'a [u8]>,
    pub line: Option<u64>,
}

impl<'u, 'a: 'u> Units<'u, 'a> {
    pub fn read(dwarf: &'u gimli::Dwarf<Slice<'a>>) -> Self {
        let supplement = dwarf.sup().map(|shared| Box::new(Self::read(shared)));
        let mut units =
            Self { dwarf, list: Vec::new(), supplement, skeleton_files: None, damage: None };
        let mut headers = dwarf.units();
        let is_of_code = |header: &gimli::UnitHeader<_>| {
            !matches!(header.type_(), UnitType::Type { .. } | UnitType::SplitType { .. })
        };
        while let Some(header) = headers.next().transpose() {
            if header.as_ref().is_ok_and(|header| !is_of_code(header)) {
                continue;
            }
            match header.and_then(|header| dwarf.unit(header)) {
                Ok(unit) => units.list.push(unit),
                Err(error) => units.damage = Some(error),
            }
        }
        units
    }

    /// Split units take their addresses and files from their skeleton in the binary.
    pub fn attach<'s: 'u>(&mut self, skeleton: Unit<'_, 's>) {
        for unit in &mut self.list {
            (unit.low_pc, unit.addr_base) = (skeleton.low_pc, skeleton.addr_base);
            if unit.header.version() < 5 {
                unit.rnglists_base = skeleton.rnglists_base;
            }
        }
        let files = skeleton.line_program.as_ref().map_or(0, |it| it.header().file_names().len());
        self.skeleton_files = Some((0..=files as u64).map(|at| file_name(skeleton, at)).collect());
    }

    pub fn iter(&self) -> impl Iterator<Item = Unit<'_, 'a>> {
        self.list.iter().map(|unit| Unit::new(self.dwarf, unit))
    }

    /// Gathers what the entry at `offset` says, and the entries that it refers to.
    pub fn declaration(&self, unit: Unit<'_, 'a>, offset: UnitOffset) -> Result<Declaration<'u>> {
        let (mut units, mut unit, mut offset) = (self, unit, offset);
        let (mut linker_name, mut name, mut file, mut line) = (None, None, None, None);
        for _ in 0..MAX_REFERENCES {
            let entry = unit.entry(offset)?;
            let text = |name| Some(unit.attr_string(entry.attr_value(name)?).ok()?.slice());
            let number = |name| entry.attr(name)?.udata_value();
            linker_name = linker_name
                .or_else(|| text(gimli::DW_AT_linkage_name))
                .or_else(|| text(gimli::DW_AT_MIPS_linkage_name));
            name = name.or_else(|| text(gimli::DW_AT_name));
            line = line.or_else(|| number(gimli::DW_AT_decl_line));
            file =
                file.or_else(|| match (number(gimli::DW_AT_decl_file)?, &units.skeleton_files) {
                    (index, Some(names)) => *names.get(index as usize)?,
                    (index, None) => file_name(unit, index),
                });

            let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
            match origin.or_else(|| entry.attr_value(gimli::DW_AT_specification)) {
                Some(AttributeValue::UnitRef(next)) => offset = next,
                Some(AttributeValue::DebugInfoRef(next)) => (unit, offset) = units.entry(next)?,
                Some(AttributeValue::DebugInfoRefSup(next)) => {
                    let Some(supplement) = &units.supplement else { break };
                    units = supplement;
                    (unit, offset) = units.entry(next)?;
                }
                _ => break,
            }
        }
        Ok(Declaration { name: linker_name.or(name).unwrap_or_default(), file, line })
    }

    fn entry(&self, offset: DebugInfoOffset) -> Result<(Unit<'_, 'a>, UnitOffset)> {
        let after = self.list.partition_point(|it| it.header.debug_info_offset() <= Some(offset));
        let unit = self.list[..after].last();
        unit.and_then(|unit| {
            Some((Unit::new(self.dwarf, unit), offset.to_unit_offset(&unit.header)?))
        })
        .context("an entry refers to no unit")
    }
}

/// The last part of [`path`].
pub fn file_name<'a>(unit: Unit<'_, 'a>, index: u64) -> Option<&'a [u8]> {
    let file = unit.unit.line_program.as_ref()?.header().file(index)?;
    unit.attr_string(file.path_name()).ok()?.slice().rsplit(|&byte| byte == b'/').next()
}

/// The path of a source file of the unit; empty if there is no such file.
pub fn path(unit: Unit, index: u64) -> Result<Vec<u8>> {
    let mut path = Vec::new();
    let Some(header) = unit.line_program.as_ref().map(|it| it.header()) else { return Ok(path) };
    // Files count from 1 before DWARF 5.
    let file = header.file(index).filter(|_| index > 0 || header.version() >= 5);
    let Some(file) = file else { return Ok(path) };
    let folder = file.directory(header).filter(|_| file.directory_index() > 0);
    path.extend(unit.comp_dir.map(|it| it.slice()).unwrap_or_default());
    for part in folder.into_iter().chain([file.path_name()]) {
        let part = unit.attr_string(part)?.slice();
        // Android's libraries are also built on Windows.
        if matches!(part, [b'/' | b'\\', ..] | [_, b':', b'/' | b'\\', ..]) {
            path.clear();
        } else if !matches!(path.last(), None | Some(b'/' | b'\\')) {
            path.push(b'/');
        }
        path.extend(part);
    }
    Ok(path)
}
