//! What the program headers of a loaded ELF file say.

use super::Memory;
use super::cursor::Cursor;
use crate::arch::PAGE;

const PROGRAM_HEADER_BYTES: u64 = 56;
const MAX_PROGRAM_HEADERS: u64 = 256;
const NOTE_BUILD_ID: u64 = 3;

/// All addresses are the process's, and 0 stands for none.
#[derive(Clone, Copy, Default)]
pub struct Image {
    pub start: u64,
    pub end: u64,
    pub bias: u64,
    /// Where the first segment's part of the file ends.
    pub first_segment_end: u64,
    pub eh_frame_header: u64,
    pub dynamic: u64,
    pub build_id: u64,
    pub build_id_length: u64,
}

struct Segment {
    kind: u32,
    address: u64,
    file_bytes: u64,
    bytes: u64,
    alignment: u64,
}

fn segment(memory: &mut impl Memory, table: u64, index: u64) -> Option<Segment> {
    let mut field = |offset| memory.word(table.wrapping_add(index * PROGRAM_HEADER_BYTES + offset));
    Some(Segment {
        kind: field(0)? as u32,
        address: field(16)?,
        file_bytes: field(32)?,
        bytes: field(40)?,
        alignment: field(48)?,
    })
}

impl Image {
    /// The image whose ELF header is at `header`.
    pub fn at(memory: &mut impl Memory, header: u64) -> Option<Self> {
        (memory.bytes(header)? == *b"\x7fELF\x02").then_some(())?;
        let table = header.wrapping_add(memory.word(header.wrapping_add(32))?);
        let count = Cursor::new(memory, header).skip(56).unsigned(2)?;
        Self::read(memory, table, count, header)
    }

    /// The main program, of which the kernel tells only where the program headers are.
    pub fn with_table(memory: &mut impl Memory, table: u64, count: u64) -> Option<Self> {
        Self::read(memory, table, count, table & !(PAGE - 1))
    }

    fn read(memory: &mut impl Memory, table: u64, count: u64, header: u64) -> Option<Self> {
        let segments = 0..count.min(MAX_PROGRAM_HEADERS);
        // An entry for the table itself, if there is one, comes before the first loaded segment.
        let bias = segments.clone().find_map(|index| match segment(memory, table, index)? {
            Segment { kind: libc::PT_PHDR, address, .. } => Some(table.wrapping_sub(address)),
            Segment { kind: libc::PT_LOAD, address, .. } => {
                Some(header.wrapping_sub(address & !(PAGE - 1)))
            }
            _ => None,
        })?;
        let mut image = Self { bias, ..Self::default() };
        for index in segments {
            let segment = segment(memory, table, index)?;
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
                libc::PT_DYNAMIC => image.dynamic = address,
                libc::PT_NOTE if image.build_id == 0 => {
                    let found = find_build_id(Cursor::new(memory, address), &segment);
                    (image.build_id, image.build_id_length) = found.unwrap_or_default();
                }
                _ => {}
            }
        }
        Some(image)
    }

    pub fn holds(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }

    /// The value of the dynamic section's entry with `tag`.
    pub fn dynamic_value(&self, memory: &mut impl Memory, tag: u64) -> Option<u64> {
        let mut cursor = Cursor::new(memory, self.dynamic);
        loop {
            match (cursor.unsigned(8)?, cursor.unsigned(8)?) {
                (0, _) => return None,
                (found, value) if found == tag => return Some(value),
                _ => {}
            }
        }
    }
}

/// Its address and length.
fn find_build_id(mut cursor: Cursor<impl Memory>, notes: &Segment) -> Option<(u64, u64)> {
    let end = cursor.at.checked_add(notes.bytes.min(1 << 16))?;
    let mask = if notes.alignment == 8 { 7 } else { 3 };
    while cursor.at < end {
        let (name_bytes, bytes, kind) =
            (cursor.unsigned(4)?, cursor.unsigned(4)?, cursor.unsigned(4)?);
        let is_gnu = name_bytes == 4 && cursor.memory.bytes(cursor.at)? == *b"GNU\0";
        let contents = cursor.skip(name_bytes + mask).at & !mask;
        if is_gnu && kind == NOTE_BUILD_ID {
            return Some((contents, bytes));
        }
        cursor.at = contents.checked_add(bytes + mask)? & !mask;
    }
    None
}
