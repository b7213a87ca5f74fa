//! Lists the ELF files that `--symbols` supplies.

use std::fs;
use std::path::{Path, PathBuf};

use super::archive;
use super::elf_file::ElfFile;
use crate::text::printable_path;

#[derive(Default)]
pub struct SuppliedFiles {
    /// Each with its build id.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    pub warnings: Vec<String>,
}

impl SuppliedFiles {
    /// A place is a folder, a zip file or an ELF file.
    pub fn search(places: &[PathBuf]) -> Self {
        let mut supplied = Self::default();
        let (mut folders, files): (Vec<_>, Vec<_>) =
            places.iter().cloned().partition(|place| place.is_dir());
        for path in files {
            if supplied.add_elf(&path).is_err() {
                supplied.add_archive(&path);
            }
        }
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let path = entry.path();
                // Links to folders are not followed, as they can form a cycle.
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(path);
                } else if supplied.add_elf(&path).is_err() && archive::is_named_as_one(&path) {
                    supplied.add_archive(&path);
                }
            }
        }
        supplied.files.sort();
        supplied
    }

    fn add_elf(&mut self, path: &Path) -> anyhow::Result<()> {
        ElfFile::open(path).map(|file| self.files.push((path.into(), file.build_id().into())))
    }

    fn add_archive(&mut self, path: &Path) {
        let libraries = archive::libraries(path).map_err(|cause| self.warn(path, &cause));
        for library in libraries.unwrap_or_default() {
            if let Err(cause) = self.add_elf(&library) {
                self.warn(&library, &cause);
            }
        }
    }

    fn warn(&mut self, path: &Path, cause: &anyhow::Error) {
        self.warnings.push(format!("cannot take symbols from {}: {cause:#}", printable_path(path)));
    }
}
