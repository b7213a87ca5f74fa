//! The CFI and symbols that a file keeps outside its loaded segments: in `.debug_frame` and
//! `.symtab`, which may both be packed into `.gnu_debugdata`. It also finds an `.eh_frame` that no
//! program header leads to.

use std::collections::BinaryHeap;
use std::ops::Range;

use stackbeat_sampler::ensure;
use stackbeat_sampler::unwind::cfi::{self, Row};
use stackbeat_sampler::unwind::{Image, Memory};

use super::ReadError::{self, Damaged};
use super::elf::{self, ElfClass, ReadAt, Sections, field};
use super::shortage;
use super::xz::Contents;

const MAX_FUNCTIONS: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 4096;
const LONGEST_SYMBOL: usize = 24;

/// Sorted. Each is the low half of a function's address, above the place of its record. The record
/// itself has the last word on whether it describes an address.
type Index = Option<Vec<u64>>;

/// Addresses are those of the file, as linked.
pub struct DebugInfo {
    contents: Contents,
    sections: Sections,
    frames: Index,
    loaded_frames: Index,
    symbols: Index,
    /// Why an index could not be made.
    index_error: Option<ReadError>,
}

/// A heap sorts in a tenth of the code that the standard sort takes.
#[inline(never)]
pub fn sorted(mut index: Vec<u64>) -> Vec<u64> {
    index.shrink_to_fit();
    BinaryHeap::from(index).into_sorted_vec()
}

impl DebugInfo {
    /// Copies what it needs, so that the file is not read again.
    pub fn read(read: ReadAt, wants_symbols: bool) -> Result<Self, ReadError> {
        let mut sections = Sections::read(read)?;
        let mut contents;
        if !sections.compressed_debug_frame.is_empty() && !wants_symbols {
            let packed = elf::copy(read, &sections.compressed_debug_frame)?;
            let frames = elf::decompress(sections.class, &packed)?;
            sections.debug_frame = 0..frames.len() as u64;
            contents = Contents::plain(0, frames);
        } else if sections.debug_frame.is_empty() && !sections.gnu_debugdata.is_empty() {
            contents =
                Contents::packed(elf::copy(read, &sections.gnu_debugdata)?).ok_or(Damaged)?;
            let eh_frame = sections.eh_frame;
            sections = Sections::read(&mut |offset, bytes| contents.read(offset, bytes))?;
            sections.eh_frame = eh_frame;
            if sections.debug_frame.is_empty() && !wants_symbols {
                contents = Contents::default();
            }
        } else {
            let mut span = sections.debug_frame.clone();
            for part in [&sections.symtab, &sections.strtab] {
                if wants_symbols && !part.is_empty() {
                    let start = if span.is_empty() { part.start } else { span.start };
                    span = start.min(part.start)..span.end.max(part.end);
                }
            }
            contents = Contents::plain(span.start, elf::copy(read, &span)?);
        }
        let (frames, loaded_frames, symbols, index_error) = Default::default();
        Ok(Self { contents, sections, frames, loaded_frames, symbols, index_error })
    }

    /// Whether it leads to any CFI that the image's program headers do not.
    pub fn adds_to(&self, image: &Image) -> bool {
        let Sections { debug_frame, eh_frame, .. } = &self.sections;
        !debug_frame.is_empty() || (image.eh_frame_header == 0 && !eh_frame.is_empty())
    }

    /// The row of `.eh_frame` in the memory of a process that has loaded the file with that bias.
    pub fn loaded_row(
        &mut self,
        mut memory: &mut dyn Memory,
        bias: u64,
        address: u64,
    ) -> Result<Option<Row>, ReadError> {
        let Range { start, end } = self.sections.eh_frame;
        let (bytes, start) = ((end - start).min(u32::MAX.into()), start.wrapping_add(bias));
        if self.loaded_frames.is_none() {
            shortage::ask_for(bytes.min(16 * MAX_FUNCTIONS as u64) as usize)?;
            let functions = cfi::functions_in(&mut memory, start..start.saturating_add(bytes));
            let key =
                |(function, entry): (u64, u64)| function.wrapping_sub(bias) << 32 | (entry - start);
            self.loaded_frames = Some(sorted(functions.take(MAX_FUNCTIONS).map(key).collect()));
        }
        let index = self.loaded_frames.as_deref().unwrap_or_default();
        let entry = last_at_or_before(index, address.wrapping_sub(bias));
        Ok(entry.and_then(|entry| Row::in_entry(&mut memory, start + entry, address)))
    }

    pub fn code(&self) -> Range<u64> {
        self.sections.code.clone()
    }

    /// The first symbol is always a blank.
    pub fn has_several_symbols(&self) -> bool {
        self.sections.symtab.end - self.sections.symtab.start
            > 2 * self.sections.class.symbol_bytes() as u64
    }

    #[inline(never)]
    pub fn held_bytes(&self) -> usize {
        let words = |index: &Index| index.as_ref().map_or(0, Vec::capacity);
        size_of::<Self>()
            + self.contents.held_bytes()
            + 8 * (words(&self.frames) + words(&self.loaded_frames) + words(&self.symbols))
    }

    /// The addresses of a row's expressions are in here.
    pub(super) fn memory(&mut self) -> &mut dyn Memory {
        &mut self.contents
    }

    /// Eight bytes of a row's expression.
    pub fn aligned_word(&mut self, address: u64) -> Result<u64, ReadError> {
        self.contents.aligned_word(address).ok_or(self.contents.failure)
    }

    pub fn row(&mut self, address: u64) -> Result<Option<Row>, ReadError> {
        let Some(entry) = self.search(IndexedSection::Frames, address)? else { return Ok(None) };
        let section = (self.sections.debug_frame.start, self.sections.class.word_bytes() as u64);
        Row::in_debug_frame(&mut self.memory(), section, entry, address)
            .ok_or(self.contents.failure)
    }

    pub fn describes(&mut self, address: u64) -> Result<bool, ReadError> {
        Ok(self.place_of_name(address)?.is_some())
    }

    fn place_of_name(&mut self, address: u64) -> Result<Option<u64>, ReadError> {
        let Some(place) = self.search(IndexedSection::Symbols, address)? else { return Ok(None) };
        let record = &mut [0; LONGEST_SYMBOL][..self.sections.class.symbol_bytes()];
        self.contents.read(place, record)?;
        let symbol = self.sections.class.symbol(record);
        let holds = address.wrapping_sub(symbol.address) < symbol.bytes;
        Ok(holds.then(|| self.sections.strtab.start + symbol.name))
    }

    /// The name of the function that holds the address.
    pub fn symbol(&mut self, address: u64) -> Result<Option<Vec<u8>>, ReadError> {
        let Some(start) = self.place_of_name(address)? else { return Ok(None) };
        let mut name = Vec::new();
        for at in (start..self.sections.strtab.end).take(MAX_NAME_BYTES) {
            match self.memory().byte(at).ok_or(self.contents.failure)? {
                0 => return Ok(Some(name)),
                letter => name.push(letter),
            }
        }
        Err(Damaged)
    }

    /// The place of the last record that starts at or before the address.
    fn search(&mut self, table: IndexedSection, address: u64) -> Result<Option<u64>, ReadError> {
        let (index, section) = match table {
            IndexedSection::Frames => (&mut self.frames, &self.sections.debug_frame),
            IndexedSection::Symbols => (&mut self.symbols, &self.sections.symtab),
        };
        let index = index.get_or_insert_with(|| {
            let listed = table.list(self.sections.class, &mut self.contents, section);
            sorted(listed.map_err(|error| self.index_error = Some(error)).unwrap_or_default())
        });
        if let Some(error) = self.index_error.filter(|_| index.is_empty()) {
            return Err(error);
        }
        Ok(last_at_or_before(index, address).map(|place| section.start + place))
    }
}

/// The place of a record in its section.
fn last_at_or_before(index: &[u64], address: u64) -> Option<u64> {
    let earlier = &index[..index.partition_point(|key| key >> 32 <= address & 0xffff_ffff)];
    earlier.last().map(|key| key & 0xffff_ffff)
}

#[derive(Clone, Copy)]
enum IndexedSection {
    Frames,
    Symbols,
}

impl IndexedSection {
    fn list(
        self,
        class: ElfClass,
        contents: &mut Contents,
        section: &Range<u64>,
    ) -> Result<Vec<u64>, ReadError> {
        const COMMON_ENTRY: u64 = 0xffff_ffff;
        let (mut at, mut buffer, mut index) = (section.start, [0; LONGEST_SYMBOL], Vec::new());
        let record = match self {
            Self::Frames => &mut buffer[..8 + class.word_bytes()],
            Self::Symbols => &mut buffer[..class.symbol_bytes()],
        };
        while at + record.len() as u64 <= section.end {
            contents.read(at, record)?;
            let (bytes, is_function, address) = match self {
                Self::Frames => {
                    let address = field(record, 8, 8) & !u64::from(class == ElfClass::Elf32);
                    (4 + field(record, 0, 4), field(record, 4, 4) != COMMON_ENTRY, address)
                }
                Self::Symbols => {
                    let symbol = class.symbol(record);
                    (record.len() as u64, symbol.is_function && symbol.bytes != 0, symbol.address)
                }
            };
            // A linker leaves 0 for a function that it has dropped.
            if is_function && address != 0 {
                index.push(address << 32 | (at - section.start));
            }
            at += bytes;
            ensure!(index.len() <= MAX_FUNCTIONS && at <= section.end, Damaged);
        }
        Ok(index)
    }
}
