//! The sections of a 64-bit ELF file: on disk, packed, or in the process's memory.

use std::ops::Range;

/// Fills the buffer from an offset or address, as things are at this moment.
pub type Reader<'a> = &'a mut dyn FnMut(u64, &mut [u8]) -> Option<()>;

pub const SYMBOL_BYTES: u64 = 24;
const SECTION_HEADER_BYTES: usize = 64;
const MAX_SECTIONS: u64 = 1024;
/// The most that is copied out of one file.
const MAX_COPIED_BYTES: u64 = 16 << 20;
/// No real file is longer, and sums of offsets stay far from overflow.
const MAX_OFFSET: u64 = 1 << 40;

/// The offsets of the sections that unwinding needs. One that is absent is empty.
#[derive(Clone, Default)]
pub struct Sections {
    /// The addresses of `.text`, which has no bytes in a file that only describes code.
    pub code: Range<u64>,
    pub debug_frame: Range<u64>,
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
pub fn copy(read: Reader, range: &Range<u64>) -> Option<Vec<u8>> {
    let length = range.end.checked_sub(range.start).filter(|&bytes| bytes <= MAX_COPIED_BYTES)?;
    let mut bytes = vec![0; length as usize];
    read(range.start, &mut bytes).map(|()| bytes)
}

fn offsets(section: &[u8]) -> Option<Range<u64>> {
    let (start, bytes) = (field(section, 24, 8), field(section, 32, 8));
    (start | bytes < MAX_OFFSET).then(|| start..start + bytes)
}

#[inline(never)]
fn is_named(strings: &[u8], offset: u64, name: &[u8]) -> bool {
    let rest = strings.get(offset as usize..).and_then(|text| text.strip_prefix(name));
    rest.is_some_and(|rest| rest.first() == Some(&0))
}

impl Sections {
    pub fn read(read: Reader) -> Option<Self> {
        const NO_BITS: u64 = 8;
        const IS_COMPRESSED: u64 = 0x800;
        let header = copy(read, &(0..64))?;
        let (start, count) = (field(&header, 40, 8), field(&header, 60, 2));
        let is_sound = header.starts_with(b"\x7fELF\x02\x01") && count <= MAX_SECTIONS;
        (is_sound && start < MAX_OFFSET).then_some(())?;
        let mut found = Self::default();
        if count == 0 {
            return Some(found);
        }
        let table = copy(read, &(start..start + count * SECTION_HEADER_BYTES as u64))?;
        let sections = table.chunks_exact(SECTION_HEADER_BYTES);
        let names = copy(read, &offsets(sections.clone().nth(field(&header, 62, 2) as usize)?)?)?;
        for section in sections {
            let is = |name: &str| is_named(&names, field(section, 0, 4), name.as_bytes());
            if is(".text") {
                let address = field(section, 16, 8);
                found.code = address..address.checked_add(field(section, 32, 8))?;
            }
            if field(section, 4, 4) == NO_BITS || field(section, 8, 8) & IS_COMPRESSED != 0 {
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
                **range = offsets(section)?;
            }
        }
        Some(found)
    }

    /// The address, as linked, of a symbol that the file exports.
    pub fn export(&self, read: Reader, name: &str) -> Option<u64> {
        let (symbols, strings) = (copy(read, &self.dynsym)?, copy(read, &self.dynstr)?);
        let symbol = symbols.chunks_exact(SYMBOL_BYTES as usize).find(|symbol| {
            is_named(&strings, field(symbol, 0, 4), name.as_bytes()) && field(symbol, 6, 2) != 0
        })?;
        Some(field(symbol, 8, 8))
    }
}
