//! Finds the runtime's `moduledata` in a Go binary, which says where its tables and code are.
//!
//! The table of functions need not have a section of its own, and newer headers do not say where the
//! code starts. `moduledata` is the same however the binary was linked.

use std::ops::Range;

use anyhow::{Context, Result};
use gimli::Endianity;
use object::{
    Object, ObjectSection, ObjectSegment, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
};
use rustc_hash::FxHashMap;
use stackbeat_sampler::unwind::cfi::go_layout::module::{
    FILES, FUNCTIONS, HEADER, INDEX, NAMES, PC_VALUES, TEXT, UNIT_FILES,
};
use stackbeat_sampler::unwind::cfi::go_layout::{MAGIC_1_18, MAGIC_1_20};

use crate::symbols::elf_file::ElfFile;

/// Where in `moduledata` the list of text sections can be, since releases add fields before it.
const TEXT_SECTIONS: Range<u64> = 39..56;

pub struct ModuleData<'a> {
    pub is_from_1_20: bool,
    /// The length of the shortest instruction, in which offsets of code are counted.
    pub quantum: u64,
    pub names: &'a [u8],
    pub unit_files: &'a [u8],
    pub files: &'a [u8],
    pub pc_values: &'a [u8],
    pub functions: &'a [u8],
    pub index: &'a [u8],
    /// Holds the trees of inlined calls.
    pub function_data: &'a [u8],
    /// The addresses of each text section, and the offset that the tables give its start.
    pub text: Vec<(Range<u64>, u64)>,
}

impl<'a> ModuleData<'a> {
    /// `None` if the file is not Go's, or has only its debug information.
    pub fn find(file: &'a ElfFile) -> Result<Option<Self>> {
        let object = file.object();
        let section = object.section_by_name(".go.module").or(object.section_by_name(".noptrdata"));
        let Some(section) = section else { return Ok(None) };
        let (start, bytes) = (section.address(), section.data()?.len() as u64);
        if bytes == 0 {
            return Ok(None);
        }
        let memory = Memory::of(file);
        let mut places = (start..start.saturating_add(bytes)).step_by(memory.word_bytes as usize);
        let found = places.find(|&place| memory.header(place).is_some());
        let place = found.context("it is damaged, or older than Go 1.18")?;
        Self::read(&memory, place).context("it is damaged").map(Some)
    }

    fn read(memory: &Memory<'a>, place: u64) -> Option<Self> {
        let field = |position| memory.word(place, position);
        let slice = |position, item_bytes: u64| {
            let bytes = field(position + 1)?.checked_mul(item_bytes)?;
            memory.from(field(position)?)?.get(..usize::try_from(bytes).ok()?)
        };
        let is_text_sections = |&position: &u64| {
            let first = |word| memory.word(field(position)?, word);
            (first(0), first(2)) == (Some(0), field(TEXT))
                && field(position + 1) == field(position + 2)
        };
        let sections = TEXT_SECTIONS.clone().find(is_text_sections)?;
        let count = slice(sections, 3 * memory.word_bytes)?.len() as u64 / (3 * memory.word_bytes);
        let text = (0..count).map(|section| {
            let word = |word| memory.word(field(sections)?, 3 * section + word);
            let (offset, start) = (word(0)?, word(2)?);
            Some((start..start.checked_add(word(1)?.checked_sub(offset)?)?, offset))
        });
        // Go 1.26 moved this data behind the functions, and added a field for the end of it. Before
        // that, the field in its place had the start of all read-only data.
        let has_end = field(sections - 2)? > field(FUNCTIONS)?;
        let (magic, quantum) = memory.header(place)?;
        Some(Self {
            is_from_1_20: magic == MAGIC_1_20,
            quantum,
            names: slice(NAMES, 1)?,
            unit_files: slice(UNIT_FILES, 4)?,
            files: slice(FILES, 1)?,
            pc_values: slice(PC_VALUES, 1)?,
            functions: slice(FUNCTIONS, 1)?,
            index: slice(INDEX, 8)?,
            function_data: memory.from(field(sections - 1 - u64::from(has_end))?)?,
            text: text.collect::<Option<_>>()?,
        })
    }
}

/// The binary as it is once loaded at its own addresses.
struct Memory<'a> {
    file: &'a ElfFile,
    word_bytes: u64,
    /// By address.
    segments: Vec<(u64, &'a [u8])>,
    /// Some linkers leave a pointer 0, and put its value only in its relocation.
    relocated: FxHashMap<u64, u64>,
}

impl<'a> Memory<'a> {
    fn of(file: &'a ElfFile) -> Self {
        let object = file.object();
        let segments = object.segments().filter_map(|it| Some((it.address(), it.data().ok()?)));
        let mut segments = Vec::from_iter(segments);
        segments.sort_by_key(|&(address, _)| address);
        let relocations = object.dynamic_relocations().into_iter().flatten();
        let relocated = relocations.filter_map(|(place, relocation)| {
            let base = match relocation.target() {
                _ if relocation.has_implicit_addend() => return None,
                RelocationTarget::Symbol(index) => {
                    object.dynamic_symbol_table()?.symbol_by_index(index).ok()?.address()
                }
                _ => 0,
            };
            Some((place, base.wrapping_add_signed(relocation.addend())))
        });
        let word_bytes = if object.is_64() { 8 } else { 4 };
        Self { file, word_bytes, segments, relocated: relocated.collect() }
    }

    /// The rest of the segment.
    fn from(&self, address: u64) -> Option<&'a [u8]> {
        let after = self.segments.partition_point(|&(start, _)| start <= address);
        let (start, bytes) = self.segments[..after].last()?;
        bytes.get(usize::try_from(address - start).ok()?..)
    }

    fn word(&self, array: u64, position: u64) -> Option<u64> {
        let address = array.checked_add(position * self.word_bytes)?;
        let bytes = self.from(address)?.get(..self.word_bytes as usize)?;
        let stored = || self.file.endian().read_uint(bytes);
        Some(self.relocated.get(&address).copied().unwrap_or_else(stored))
    }

    /// The table's magic number and quantum, if `moduledata` is at `place`. It starts with the address
    /// of the table's header, and then that of the names, which the header gives as well.
    fn header(&self, place: u64) -> Option<(u32, u64)> {
        const NAMES_OFFSET: u64 = 3;
        let header = self.word(place, HEADER)?;
        let &[ref magic @ .., 0, 0, quantum, word_bytes] = self.from(header)?.first_chunk::<8>()?
        else {
            return None;
        };
        let magic = self.file.endian().read_u32(magic);
        let names = header.checked_add(self.word(header.checked_add(8)?, NAMES_OFFSET)?);
        let fits = [MAGIC_1_18, MAGIC_1_20].contains(&magic)
            && u64::from(word_bytes) == self.word_bytes
            && names == self.word(place, NAMES);
        fits.then_some((magic, quantum.into()))
    }
}
