//! The sections of an ELF file of either class: on disk, packed, or in the process's memory.

use std::ops::Range;

use miniz_oxide::inflate::decompress_slice_iter_to_slice;
use stackbeat_sampler::ensure;

use super::ReadError::{self, Damaged};
use super::shortage;

/// Fills the buffer from an offset or address, as things are at this moment.
pub type ReadAt<'a> = &'a mut dyn FnMut(u64, &mut [u8]) -> Result<(), ReadError>;

const MAX_SECTIONS: u64 = 1024;
/// The most that is copied out of one file.
const MAX_COPIED_BYTES: u64 = 16 << 20;
/// No real file is longer, and sums of offsets stay far from overflow.
const MAX_OFFSET: u64 = 1 << 40;

/// The size of a file's addresses, on which the layout of its tables depends.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ElfClass {
    Elf32,
    #[default]
    Elf64,
}

pub struct ElfSymbol {
    /// An offset in the table of strings.
    pub name: u64,
    pub address: u64,
    pub bytes: u64,
    pub is_function: bool,
    is_defined: bool,
}

impl ElfClass {
    pub fn word_bytes(self) -> usize {
        if self == Self::Elf32 { 4 } else { 8 }
    }

    pub fn symbol_bytes(self) -> usize {
        8 + 2 * self.word_bytes()
    }

    /// The word that follows `bytes` of fields of fixed size, and then that many other words.
    fn word(self, record: &[u8], bytes: usize, words: usize) -> u64 {
        field(record, bytes + words * self.word_bytes(), self.word_bytes())
    }

    pub fn symbol(self, record: &[u8]) -> ElfSymbol {
        const FUNCTION: u64 = 2;
        let (address_at, kind_at) = if self == Self::Elf32 { (4, 12) } else { (8, 4) };
        let is_function = field(record, kind_at, 1) & 0xf == FUNCTION;
        let thumb_bit = u64::from(is_function && self == Self::Elf32);
        ElfSymbol {
            name: field(record, 0, 4),
            address: self.word(record, address_at, 0) & !thumb_bit,
            bytes: self.word(record, address_at, 1),
            is_function,
            is_defined: field(record, kind_at + 2, 2) != 0,
        }
    }
}

/// The offsets of the sections that unwinding needs. One that is absent is empty.
#[derive(Clone, Default)]
pub struct Sections {
    pub class: ElfClass,
    /// The addresses of `.text`, which has no bytes in a file that only describes code.
    pub code: Range<u64>,
    /// The addresses of `.eh_frame`.
    pub eh_frame: Range<u64>,
    pub debug_frame: Range<u64>,
    pub compressed_debug_frame: Range<u64>,
    pub gnu_debugdata: Range<u64>,
    pub symtab: Range<u64>,
    pub strtab: Range<u64>,
    dynsym: Range<u64>,
    dynstr: Range<u64>,
}

/// The little-endian number at a place that the caller knows to be inside `bytes`.
#[inline(never)]
pub fn field(bytes: &[u8], at: usize, length: usize) -> u64 {
    bytes.iter().skip(at).take(length).rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

#[inline(never)]
pub fn copy(read: ReadAt, range: &Range<u64>) -> Result<Vec<u8>, ReadError> {
    let length = range.end.checked_sub(range.start).ok_or(Damaged)?;
    ensure!(length <= MAX_COPIED_BYTES, Damaged);
    // An index of the copy may take as much again.
    shortage::ask_for(2 * length as usize)?;
    let mut bytes = vec![0; length as usize];
    read(range.start, &mut bytes).map(|()| bytes)
}

/// The contents of a section that `-gz` has compressed. Those of another method than zlib are empty.
pub fn decompress(class: ElfClass, section: &[u8]) -> Result<Vec<u8>, ReadError> {
    const ZLIB: u64 = 1;
    let stream = section.get(3 * class.word_bytes()..).ok_or(Damaged)?;
    let length = class.word(section, 0, 1);
    if field(section, 0, 4) != ZLIB {
        return Ok(Vec::new());
    }
    ensure!(length <= MAX_COPIED_BYTES, Damaged);
    shortage::ask_for(2 * length as usize)?;
    let mut bytes = vec![0; length as usize];
    let filled = decompress_slice_iter_to_slice(&mut bytes, std::iter::once(stream), true, false);
    (filled == Ok(bytes.len())).then_some(bytes).ok_or(Damaged)
}

fn offsets(class: ElfClass, section: &[u8]) -> Result<Range<u64>, ReadError> {
    let (start, bytes) = (class.word(section, 8, 2), class.word(section, 8, 3));
    (start | bytes < MAX_OFFSET).then(|| start..start + bytes).ok_or(Damaged)
}

#[inline(never)]
fn is_named(strings: &[u8], offset: u64, name: &[u8]) -> bool {
    let rest = strings.get(offset as usize..).and_then(|text| text.strip_prefix(name));
    rest.is_some_and(|rest| rest.first() == Some(&0))
}

impl Sections {
    pub fn read(read: ReadAt) -> Result<Self, ReadError> {
        const NO_BITS: u64 = 8;
        const IS_COMPRESSED: u64 = 0x800;
        let header = copy(read, &(0..64))?;
        let class = match header.first_chunk().ok_or(Damaged)? {
            b"\x7fELF\x01\x01" => ElfClass::Elf32,
            b"\x7fELF\x02\x01" => ElfClass::Elf64,
            _ => return Err(Damaged),
        };
        let (count_at, header_bytes) = (36 + 3 * class.word_bytes(), 16 + 6 * class.word_bytes());
        let (start, count) = (class.word(&header, 24, 2), field(&header, count_at, 2));
        ensure!(count <= MAX_SECTIONS && start < MAX_OFFSET, Damaged);
        let mut found = Self { class, ..Self::default() };
        if count == 0 {
            return Ok(found);
        }
        let table = copy(read, &(start..start + count * header_bytes as u64))?;
        let sections = table.chunks_exact(header_bytes);
        let names = sections.clone().nth(field(&header, count_at + 2, 2) as usize);
        let names = copy(read, &offsets(class, names.ok_or(Damaged)?)?)?;
        for section in sections {
            let is = |name: &str| is_named(&names, field(section, 0, 4), name.as_bytes());
            let (address, bytes) = (class.word(section, 8, 1), class.word(section, 8, 3));
            for (name, range) in [(".text", &mut found.code), (".eh_frame", &mut found.eh_frame)] {
                if is(name) {
                    *range = address..address.checked_add(bytes).ok_or(Damaged)?;
                }
            }
            let is_compressed = class.word(section, 8, 0) & IS_COMPRESSED != 0;
            if is_compressed && is(".debug_frame") {
                found.compressed_debug_frame = offsets(class, section)?;
            }
            if field(section, 4, 4) == NO_BITS || is_compressed {
                continue;
            }
            let wanted = &mut [
                (".debug_frame", &mut found.debug_frame),
                (".gnu_debugdata", &mut found.gnu_debugdata),
                (".symtab", &mut found.symtab),
                (".strtab", &mut found.strtab),
                (".dynsym", &mut found.dynsym),
                (".dynstr", &mut found.dynstr),
            ];
            if let Some((_, range)) = wanted.iter_mut().find(|(name, _)| is(name)) {
                **range = offsets(class, section)?;
            }
        }
        Ok(found)
    }

    /// The address, as linked, of a symbol that the file exports.
    pub fn export(&self, read: ReadAt, name: &str) -> Result<u64, ReadError> {
        let (symbols, strings) = (copy(read, &self.dynsym)?, copy(read, &self.dynstr)?);
        let records = symbols.chunks_exact(self.class.symbol_bytes());
        let is_wanted =
            |it: &ElfSymbol| it.is_defined && is_named(&strings, it.name, name.as_bytes());
        Ok(records.map(|record| self.class.symbol(record)).find(is_wanted).ok_or(Damaged)?.address)
    }
}
