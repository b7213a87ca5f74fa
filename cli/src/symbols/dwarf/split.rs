//! Split DWARF. The binary keeps a skeleton of each unit, with its addresses and lines. The functions
//! are in a `.dwo` file, or in a `.dwp` package of those.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gimli::{Dwarf, DwarfPackage, DwarfPackageSections, DwarfSections, RunTimeEndian, SectionId};

use super::section;
use super::units::{Slice, Unit, Units};
use crate::symbols::elf_file::{self, ElfFile};
use crate::symbols::locate::{Locator, as_path};
use crate::text::printable_path;

type PackageSections<'a> = DwarfPackageSections<Cow<'a, [u8]>>;

/// Leaves out the packages that cannot be read. Their units then count as missing.
pub fn package_sections<'a>(files: &'a [ElfFile]) -> Vec<PackageSections<'a>> {
    // A package's index is checked against every section, so none can be left out.
    let section = |file: &'a ElfFile, id: SectionId| {
        id.dwo_name().map_or(Ok(Cow::default()), |name| elf_file::section(&file.object(), name))
    };
    let load = |file| DwarfPackageSections::load(|id| section(file, id)).ok();
    files.iter().filter_map(load).collect()
}

pub struct SplitUnits<'a> {
    locator: &'a Locator<'a>,
    /// The module's own path, and that of the file with the skeletons.
    binaries: [&'a Path; 2],
    packages: Vec<DwarfPackage<Slice<'a>>>,
    endian: RunTimeEndian,
    first_missing: Option<PathBuf>,
    missing: usize,
}

impl<'a> SplitUnits<'a> {
    pub fn new(
        locator: &'a Locator,
        binaries: [&'a Path; 2],
        packages: &'a [PackageSections],
        endian: RunTimeEndian,
    ) -> Self {
        let slice = |bytes| Slice::new(bytes, endian);
        let packages = packages.iter().filter_map(|it| it.borrow(|it| slice(it), slice(&[])).ok());
        let packages = packages.collect();
        Self { locator, binaries, packages, endian, first_missing: None, missing: 0 }
    }

    /// What `visit` makes of the unit that `skeleton` stands for, in the first file that has it whole.
    pub fn read<T>(
        &self,
        skeleton: Unit,
        mut visit: impl for<'b> FnMut(&Units<'_, 'b>, Unit<'_, 'b>) -> Result<T>,
    ) -> Option<T> {
        let id = skeleton.dwo_id?;
        let mut read = |dwarf: &Dwarf<Slice>| {
            let mut units = Units::read(dwarf);
            units.attach(skeleton);
            let unit = units.iter().find(|unit| unit.dwo_id == Some(id));
            visit(&units, unit.context("it is from another build")?)
        };
        let packaged = self.packages.iter().find_map(|package: &DwarfPackage<Slice>| {
            read(&package.find_cu(id, skeleton.dwarf).ok()??).ok()
        });
        packaged.or_else(|| {
            let (folder, name) = written_to(skeleton);
            self.locator.split_objects(folder, name, self.binaries).find_map(|file| {
                let sections = DwarfSections::load(|id| section(&file, id, id.dwo_name())).ok()?;
                let mut dwarf = sections.borrow(|bytes| Slice::new(bytes, self.endian));
                dwarf.make_dwo(skeleton.dwarf);
                read(&dwarf).ok()
            })
        })
    }

    /// Counts the unit for the warning, if it is a skeleton.
    pub fn note_missing(&mut self, unit: Unit) {
        if unit.dwo_id.is_some() {
            let (folder, name) = written_to(unit);
            self.first_missing.get_or_insert_with(|| folder.join(name));
            self.missing += 1;
        }
    }

    pub fn warning(&self) -> Option<String> {
        let first = printable_path(self.first_missing.as_ref()?);
        let files = match self.missing {
            1 => format!("{first} is"),
            count => format!("{first} and {} more are", count - 1),
        };
        Some(format!(
            "inlined frames are missing: {files} absent, damaged or from another build; \
             put this build's .dwo or .dwp files in a folder and pass --symbols DIR"
        ))
    }
}

/// The compiler's working folder, and the path of the `.dwo` file from there.
fn written_to<'a>(skeleton: Unit<'_, 'a>) -> (&'a Path, &'a Path) {
    let name = skeleton.dwo_name().ok().flatten().and_then(|it| skeleton.attr_string(it).ok());
    let path = |text: Option<Slice<'a>>| as_path(text.map(|it| it.slice()).unwrap_or_default());
    (path(skeleton.comp_dir), path(name))
}
