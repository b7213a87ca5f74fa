//! One ELF file's bytes.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::ZlibDecoder;
use gimli::RunTimeEndian;
use memmap2::Mmap;
use object::{Architecture, CompressionFormat, Object, ObjectSection, SectionFlags};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::archive;
use crate::input::allowance::UNPACKED_BYTES;

/// The most that one compressed section or library may unpack to.
const MAX_UNPACKED_GIB: u64 = 4;
/// The most that `.gnu_debugdata` may unpack to, and the most memory that unpacking may take.
const MAX_EMBEDDED_BYTES: u32 = 256 << 20;

pub struct ElfFile {
    pub path: PathBuf,
    bytes: Box<dyn AsRef<[u8]>>,
    endian: RunTimeEndian,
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
        let object = object::File::parse(bytes.as_ref()).context("not a readable ELF file")?;
        let endian =
            if object.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        Ok(Self { path: path.into(), bytes: Box::new(bytes), endian })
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

    pub fn endian(&self) -> RunTimeEndian {
        self.endian
    }

    /// Makes an address of a function's symbol. On 32-bit Arm the lowest bit marks Thumb code.
    pub fn address_mask(&self) -> u64 {
        if self.object().architecture() == Architecture::Arm { !1 } else { !0 }
    }

    /// A debug file has these too, though not their contents.
    pub fn code_ranges(&self) -> CodeRanges {
        let object = self.object();
        let code = object.sections().filter(|section| match section.flags() {
            SectionFlags::Elf { sh_flags, .. } => sh_flags.contains(object::elf::SHF_EXECINSTR),
            _ => false,
        });
        let ranges = code.map(|it| it.address()..it.address().saturating_add(it.size()));
        let mut ranges = Vec::from_iter(ranges.filter(|range| !range.is_empty()));
        ranges.sort_by_key(|range| range.start);
        CodeRanges(ranges)
    }

    /// The xz-packed file of symbols that Android and Fedora leave in stripped binaries.
    pub fn embedded(&self) -> Result<Option<Self>> {
        let packed = section(&self.object(), ".gnu_debugdata")?;
        if packed.is_empty() {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        let allowance = UNPACKED_BYTES.for_input(packed.len() as u64);
        lzma_rust2::XzReader::new_mem_limit(&*packed, true, MAX_EMBEDDED_BYTES >> 10)
            .take(allowance.most.min(MAX_EMBEDDED_BYTES.into()) + 1)
            .read_to_end(&mut bytes)?;
        allowance.require(bytes.len())?;
        let most_mib = MAX_EMBEDDED_BYTES >> 20;
        ensure!(
            bytes.len() <= MAX_EMBEDDED_BYTES as usize,
            "it unpacks to more than {most_mib} MiB"
        );
        Self::from_bytes(&self.path, bytes).map(Some)
    }
}

/// The addresses of a file's executable sections, in order.
pub struct CodeRanges(Vec<Range<u64>>);

impl CodeRanges {
    pub fn holds(&self, address: u64) -> bool {
        let after = self.0.partition_point(|range| range.start <= address);
        self.0[..after].last().is_some_and(|range| range.contains(&address))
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
    let (size, data) = (packed.uncompressed_size, packed.data);
    let unpacked = match packed.format {
        CompressionFormat::None => return Ok(Cow::Borrowed(data)),
        CompressionFormat::Zlib => unpack(ZlibDecoder::new(data), data.len() as u64, size),
        CompressionFormat::Zstandard => {
            unpack(ZstdFrames { rest: data, frame: FrameDecoder::new() }, data.len() as u64, size)
        }
        _ => bail!("{name} is packed by an unknown method"),
    };
    unpacked.map(Cow::Owned).with_context(|| format!("cannot unpack {name}"))
}

/// Linkers pack a large section as many frames, and the crate's own reader stops after one.
struct ZstdFrames<'a> {
    rest: &'a [u8],
    frame: FrameDecoder,
}

impl Read for ZstdFrames<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            let one_block = BlockDecodingStrategy::UptoBlocks(1);
            let step = match self.frame.is_finished() {
                true if self.rest.is_empty() => return Ok(0),
                true => self.frame.reset(&mut self.rest),
                false => self.frame.decode_blocks(&mut self.rest, one_block).map(drop),
            };
            step.map_err(io::Error::other)?;
        }
        self.frame.read(bytes)
    }
}

/// All that `decoder` gives. Memory grows with that, and not with the size that a header states.
pub fn unpack(decoder: impl Read, packed_bytes: u64, stated_bytes: u64) -> Result<Vec<u8>> {
    ensure!(
        stated_bytes <= MAX_UNPACKED_GIB << 30,
        "it unpacks to more than {MAX_UNPACKED_GIB} GiB"
    );
    UNPACKED_BYTES.for_input(packed_bytes).require(stated_bytes as usize)?;
    let mut bytes = Vec::new();
    decoder.take(stated_bytes + 1).read_to_end(&mut bytes).context("it is damaged")?;
    ensure!(bytes.len() as u64 == stated_bytes, "it is damaged: its size is not the stated one");
    bytes.shrink_to_fit();
    Ok(bytes)
}
