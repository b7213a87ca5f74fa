//! What the program headers of a loaded ELF file say.

use core::ops::Range;

use super::Memory;
use super::cfi::Exidx;
use super::cursor::Cursor;
use super::isa::Isa;
use crate::arch::PAGE;

const PT_ARM_EXIDX: u32 = 0x7000_0001;
const WRITABLE: u32 = 2;
const MAX_PROGRAM_HEADERS: u64 = 256;
/// A note's owner and kind.
type NoteType = ([u8; 4], u64);
const BUILD_ID: NoteType = (*b"GNU\0", 3);
const GO_BUILD_ID: NoteType = (*b"Go\0\0", 4);

/// All addresses are the process's, and 0 stands for none.
#[derive(Clone, Copy, Default)]
pub struct Image {
    pub start: u64,
    pub end: u64,
    pub bias: u64,
    /// Where the first segment's part of the file ends.
    pub first_segment_end: u64,
    pub eh_frame_header: u64,
    pub exidx: Exidx,
    pub dynamic: u64,
    pub build_id: u64,
    pub build_id_length: u64,
    /// 4 or 8, as the file's class has it.
    word_bytes: u32,
    /// The address of the program headers, and their number.
    table: (u64, u64),
}

struct ProgramHeader {
    kind: u32,
    flags: u32,
    offset: u64,
    address: u64,
    file_bytes: u64,
    bytes: u64,
    alignment: u64,
}

impl ProgramHeader {
    /// The addresses that the file fills.
    fn filled(&self, bias: u64) -> Range<u64> {
        let start = self.address.wrapping_add(bias);
        start..start.wrapping_add(self.file_bytes)
    }
}

fn segment(
    memory: &mut impl Memory,
    table: u64,
    word_bytes: u32,
    index: u64,
) -> Option<ProgramHeader> {
    // The classes differ in the size of a word, and in the place of the flags.
    let (words, alignment) = if word_bytes == 4 { (8, 7) } else { (7, 6) };
    let mut field = |place: u64| {
        let address = table.wrapping_add((index * words + place) * u64::from(word_bytes));
        if word_bytes == 4 { Isa::Arm.word(memory, address) } else { memory.word(address) }
    };
    Some(ProgramHeader {
        kind: field(0)? as u32,
        flags: if word_bytes == 4 { field(6)? } else { field(0)? >> 32 } as u32,
        offset: field(1)?,
        address: field(2)?,
        file_bytes: field(4)?,
        bytes: field(5)?,
        alignment: field(alignment)?,
    })
}

/// What a file's first bytes say of it.
pub(super) struct FileHeader {
    word_bytes: u32,
    /// As linked.
    pub entry: u64,
    /// The offset of the program headers in the file.
    pub table_offset: u64,
    pub count: u64,
}

impl FileHeader {
    pub fn at(memory: &mut impl Memory, header: u64) -> Option<Self> {
        let word_bytes = match &memory.bytes(header)? {
            b"\x7fELF\x01" => 4,
            b"\x7fELF\x02" => 8,
            _ => return None,
        };
        let mut cursor = Cursor::new(memory, header);
        let entry = cursor.skip(24).unsigned(word_bytes)?;
        let table_offset = cursor.unsigned(word_bytes)?;
        let count = cursor.skip(u64::from(word_bytes) + 8).unsigned(2)?;
        Some(Self { word_bytes, entry, table_offset, count })
    }
}

impl Image {
    /// The image whose ELF header is at `header`, with its program headers in the same segment.
    pub fn at(memory: &mut impl Memory, header: u64) -> Option<Self> {
        let FileHeader { word_bytes, table_offset, count, .. } = FileHeader::at(memory, header)?;
        Self::placed(memory, (header.wrapping_add(table_offset), count), word_bytes, header)
    }

    /// The main program, of which the kernel tells only where the program headers are.
    pub fn with_table(memory: &mut impl Memory, table: u64, count: u64) -> Option<Self> {
        Self::placed(memory, (table, count), usize::BITS / 8, table & !(PAGE - 1))
    }

    /// A library whose program headers may lie anywhere, even outside it.
    pub(super) fn with_bias(
        memory: &mut impl Memory,
        table: (u64, u64),
        bias: u64,
    ) -> Option<Self> {
        Self::read(memory, table, usize::BITS / 8, bias)
    }

    fn placed(
        memory: &mut impl Memory,
        (table, count): (u64, u64),
        word_bytes: u32,
        header: u64,
    ) -> Option<Self> {
        // An entry for the table itself, if there is one, comes before the first loaded segment.
        let bias = (0..count.min(MAX_PROGRAM_HEADERS)).find_map(|index| {
            let ProgramHeader { kind, address, .. } = segment(memory, table, word_bytes, index)?;
            match kind {
                libc::PT_PHDR => Some(table.wrapping_sub(address)),
                libc::PT_LOAD => Some(header.wrapping_sub(address & !(PAGE - 1))),
                _ => None,
            }
        })?;
        Self::read(memory, (table, count), word_bytes, bias)
    }

    fn read(
        memory: &mut impl Memory,
        (table, count): (u64, u64),
        word_bytes: u32,
        bias: u64,
    ) -> Option<Self> {
        let count = count.min(MAX_PROGRAM_HEADERS);
        let mut image = Self { bias, word_bytes, table: (table, count), ..Self::default() };
        for index in 0..count {
            let segment = segment(memory, table, word_bytes, index)?;
            let address = segment.address.wrapping_add(bias);
            match segment.kind {
                libc::PT_LOAD => {
                    if image.end == 0 {
                        image.start = address & !(PAGE - 1);
                        image.first_segment_end = address.wrapping_add(segment.file_bytes);
                    }
                    image.end = image.end.max(address.wrapping_add(segment.bytes));
                }
                libc::PT_GNU_EH_FRAME => image.eh_frame_header = address,
                PT_ARM_EXIDX if word_bytes == 4 => image.exidx = Exidx::new(address, segment.bytes),
                libc::PT_DYNAMIC => image.dynamic = address,
                libc::PT_NOTE if image.build_id == 0 => {
                    let found = find_note(Cursor::new(memory, address), &segment, BUILD_ID);
                    (image.build_id, image.build_id_length) = found.unwrap_or_default();
                }
                _ => {}
            }
        }
        Some(image)
    }

    fn segments(&self, memory: &mut impl Memory) -> impl Iterator<Item = ProgramHeader> {
        let Self { table: (table, count), word_bytes, .. } = *self;
        (0..count).map_while(move |index| segment(memory, table, word_bytes, index))
    }

    /// The address of the byte at that offset of the file, and those of the segment that holds it.
    pub fn place_of(&self, memory: &mut impl Memory, offset: u64) -> Option<(u64, Range<u64>)> {
        let mut loaded = self.segments(memory).filter(|it| it.kind == libc::PT_LOAD);
        let segment = loaded.find(|it| offset.wrapping_sub(it.offset) < it.file_bytes)?;
        let addresses = segment.filled(self.bias);
        Some((addresses.start.wrapping_add(offset.wrapping_sub(segment.offset)), addresses))
    }

    pub(super) fn has_go_build_id(&self, memory: &mut impl Memory) -> bool {
        (0..self.table.1).any(|index| {
            let notes = segment(memory, self.table.0, self.word_bytes, index);
            notes.filter(|it| it.kind == libc::PT_NOTE).is_some_and(|notes| {
                let cursor = Cursor::new(memory, notes.address.wrapping_add(self.bias));
                find_note(cursor, &notes, GO_BUILD_ID).is_some()
            })
        })
    }

    /// The addresses of its initialised variables.
    pub(super) fn variables(&self, memory: &mut impl Memory) -> Range<u64> {
        let constants = self.segments(memory).find(|it| it.kind == libc::PT_GNU_RELRO);
        let constants = constants.map_or(0..0, |it| it.filled(self.bias));
        let is_writable = |it: &ProgramHeader| it.kind == libc::PT_LOAD && it.flags & WRITABLE != 0;
        let parts = self.segments(memory).filter(is_writable).map(|segment| {
            let Range { start, end } = segment.filled(self.bias);
            if constants.contains(&start) { constants.end..end } else { start..end }
        });
        parts.max_by_key(|part| part.end.saturating_sub(part.start)).unwrap_or(0..0)
    }

    /// What a handler unwinds this process's image by: `exidx` on 32-bit Arm, or `eh_frame_header`.
    pub(super) fn unwind_table(&self) -> u64 {
        if Isa::HOST == Isa::Arm { self.exidx.0 } else { self.eh_frame_header }
    }

    pub fn holds(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }

    /// The value of the dynamic section's entry with `tag`.
    pub fn dynamic_value(&self, memory: &mut impl Memory, tag: u64) -> Option<u64> {
        let mut cursor = Cursor::new(memory, self.dynamic);
        loop {
            match (cursor.unsigned(self.word_bytes)?, cursor.unsigned(self.word_bytes)?) {
                (0, _) => return None,
                (found, value) if found == tag => return Some(value),
                _ => {}
            }
        }
    }
}

/// Its address and length.
fn find_note(
    mut cursor: Cursor<impl Memory>,
    notes: &ProgramHeader,
    wanted: NoteType,
) -> Option<(u64, u64)> {
    let end = cursor.at.checked_add(notes.bytes.min(1 << 16))?;
    let mask = if notes.alignment == 8 { 7 } else { 3 };
    while cursor.at < end {
        let (name_bytes, bytes, kind) =
            (cursor.unsigned(4)?, cursor.unsigned(4)?, cursor.unsigned(4)?);
        let is_wanted = name_bytes == 4 && (cursor.memory.bytes(cursor.at)?, kind) == wanted;
        let contents = cursor.skip(name_bytes + mask).at & !mask;
        if is_wanted {
            return Some((contents, bytes));
        }
        cursor.at = contents.checked_add(bytes + mask)? & !mask;
    }
    None
}
