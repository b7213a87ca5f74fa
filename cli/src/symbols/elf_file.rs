//! One ELF file's bytes.

use std::borrow::Cow;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use object::{Object, ObjectSection};

use super::archive;

/// The most that one compressed section or library may unpack to.
pub const MAX_UNPACKED_BYTES: u64 = 4 << 30;

pub struct ElfFile {
    pub path: PathBuf,
    bytes: Box<dyn AsRef<[u8]>>,
}

impl ElfFile {
    /// `path` may lead into a zip file.
    pub fn open(path: &Path) -> Result<Self> {
        match archive::split(path) {
            Some((archive, entry)) => Self::from_bytes(path, archive::read(archive, entry)?),
            None => Self::from_bytes(path, map(path)?),
        }
    }

    pub fn from_bytes(path: &Path, bytes: impl AsRef<[u8]> + 'static) -> Result<Self> {
        object::File::parse(bytes.as_ref()).context("not a readable ELF file")?;
        Ok(Self { path: path.into(), bytes: Box::new(bytes) })
    }

    pub fn bytes(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }

    pub fn object(&self) -> object::File<'_> {
        object::File::parse(self.bytes()).expect("it parsed when it was opened")
    }

    /// Empty if it has none.
    pub fn build_id(&self) -> &[u8] {
        self.object().build_id().ok().flatten().unwrap_or_default()
    }

    pub fn has_dwarf(&self) -> bool {
        self.object().has_debug_symbols()
    }
}

pub fn map(path: &Path) -> Result<Mmap> {
    // The path comes from a trace, and opening a pipe or a device could block.
    ensure!(fs::metadata(path)?.is_file(), "not a regular file");
    // SAFETY: the mapping is only read. Like every tool that maps binaries, this relies on
    // nobody rewriting the file in place meanwhile; linkers and installers replace it instead.
    Ok(unsafe { Mmap::map(&File::open(path)?) }?)
}

/// The unpacked contents of a section; empty if there is none.
pub fn section<'a>(object: &object::File<'a>, name: &str) -> Result<Cow<'a, [u8]>> {
    let Some(section) = object.section_by_name(name) else { return Ok(Cow::Borrowed(&[])) };
    let packed = section.compressed_data()?;
    ensure!(
        packed.format == object::CompressionFormat::None
            || packed.uncompressed_size <= MAX_UNPACKED_BYTES,
        "{name} unpacks to more than {} GiB",
        MAX_UNPACKED_BYTES >> 30
    );
    Ok(packed.decompress()?)
}
