//! Finds the entry of `.eh_frame` that describes an address, and reads those of `.debug_frame`.

use core::ops::Range;

use crate::unwind::Memory;
use crate::unwind::cursor::{Cursor, OMITTED};

/// Four signed bytes, relative to the header: the only table that linkers write.
const TABLE_ENCODING: u8 = 0x3b;
/// Four unsigned bytes, which are the address itself.
const FOUR_BYTES: u8 = 0x03;

/// A common information entry: what the FDEs of many functions share.
#[derive(Default)]
pub struct Cie {
    pub code_factor: u64,
    pub data_factor: i64,
    pub return_column: u64,
    pub pointer_encoding: u8,
    pub is_signal_frame: bool,
    has_augmentation_data: bool,
    pub instructions: Range<u64>,
}

/// A frame description entry: the CFI of one function.
pub struct Fde {
    pub cie: Cie,
    pub first_address: u64,
    pub code_bytes: u64,
    pub instructions: Range<u64>,
}

/// `header` is the address of the module's `.eh_frame_hdr`.
pub fn find(memory: &mut impl Memory, header: u64, address: u64) -> Option<Fde> {
    let at = search(memory, header, address)?;
    read(memory, at, None).filter(|entry| entry.holds(address))
}

/// As `find`, where the linker has left the header's table out, or empty. It reads every entry.
pub fn scan(memory: &mut impl Memory, header: u64, address: u64) -> Option<Fde> {
    const MOST_RECORDS: usize = 1 << 16;
    let [1, section_encoding, count_encoding, table_encoding] = memory.bytes(header)? else {
        return None;
    };
    let mut cursor = Cursor::new(memory, header);
    let start = cursor.skip(4).pointer(section_encoding)?;
    ensure!(table_encoding == OMITTED || cursor.encoded_number(count_encoding)? == 0);
    let mut entries = entries(memory, start..u64::MAX).take(MOST_RECORDS).filter_map(|it| it.1);
    entries.find(|entry| entry.holds(address))
}

/// For each function that the `.eh_frame` at these addresses describes: its own, and its entry's.
pub fn functions_in(
    memory: &mut impl Memory,
    section: Range<u64>,
) -> impl Iterator<Item = (u64, u64)> {
    let described = entries(memory, section).filter_map(|(at, entry)| Some((at, entry?)));
    described.filter(|(_, entry)| entry.code_bytes > 0).map(|(at, entry)| (entry.first_address, at))
}

/// The address of each record, and the record if it is a sound FDE.
fn entries(
    memory: &mut impl Memory,
    mut section: Range<u64>,
) -> impl Iterator<Item = (u64, Option<Fde>)> {
    core::iter::from_fn(move || {
        let (at, mut cursor) = (section.clone().next()?, Cursor::new(memory, section.start));
        section.start = record_end(&mut cursor)?;
        let is_cie = cursor.unsigned(4)? == 0;
        Some((at, if is_cie { None } else { read(memory, at, None) }))
    })
}

impl Fde {
    pub fn holds(&self, address: u64) -> bool {
        address.checked_sub(self.first_address).is_some_and(|offset| offset < self.code_bytes)
    }
}

/// `debug_frame` is the start of that section and the size of its addresses, if the entry is in it.
#[inline(never)]
pub fn read(memory: &mut impl Memory, at: u64, debug_frame: Option<(u64, u64)>) -> Option<Fde> {
    let mut cursor = Cursor::new(memory, at);
    let end = record_end(&mut cursor)?;
    let (here, distance) = (cursor.at, cursor.unsigned(4)?);
    let cie_at =
        debug_frame.map_or(here.wrapping_sub(distance), |(at, _)| at.wrapping_add(distance));
    let address_bytes = debug_frame.map_or(8, |(_, bytes)| bytes);
    let cie = read_cie(Cursor::new(cursor.memory, cie_at), address_bytes)?;
    // An address of Thumb code may have its lowest bit set.
    let first_address = cursor.pointer(cie.pointer_encoding)? & !u64::from(address_bytes == 4);
    let code_bytes = cursor.encoded_number(cie.pointer_encoding)?;
    if cie.has_augmentation_data {
        cursor.block()?;
    }
    Some(Fde { cie, first_address, code_bytes, instructions: cursor.at..end })
}

/// The last entry that starts at or before `address`.
fn search(memory: &mut impl Memory, header: u64, address: u64) -> Option<u64> {
    let mut cursor = Cursor::new(memory, header);
    let [1, section_encoding, count_encoding, TABLE_ENCODING] = cursor.memory.bytes(header)? else {
        return None;
    };
    cursor.skip(4).encoded_number(section_encoding)?;
    let count = cursor.encoded_number(count_encoding)?;
    let table = cursor.at;
    let mut field = |row: u64, offset: u64| {
        cursor.at = table.wrapping_add(row.wrapping_mul(8)).wrapping_add(offset);
        Some(header.wrapping_add_signed(cursor.signed(4)?))
    };
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low.midpoint(high);
        if field(middle, 0)? <= address { low = middle + 1 } else { high = middle }
    }
    field(low.checked_sub(1)?, 4)
}

fn record_end(cursor: &mut Cursor<impl Memory>) -> Option<u64> {
    /// Far above any real record. It bounds the work that damaged data can cause.
    const LONGEST: u64 = 1 << 20;
    let length = cursor.unsigned(4)?;
    (1..=LONGEST).contains(&length).then(|| cursor.at.wrapping_add(length))
}

fn read_cie(mut cursor: Cursor<impl Memory>, address_bytes: u64) -> Option<Cie> {
    let end = record_end(&mut cursor)?;
    // A CIE's id is 0 in `.eh_frame`, and all ones in `.debug_frame`.
    let (0 | 0xffff_ffff, version @ (1 | 3 | 4)) = (cursor.unsigned(4)?, cursor.u8()?) else {
        return None;
    };
    let mut augmentation = [0; 8];
    for letter in &mut augmentation {
        *letter = cursor.u8()?;
        if *letter == 0 {
            break;
        }
    }
    // The sizes of an address and of a segment selector.
    if version == 4 && (cursor.u8()?, cursor.u8()?) != (address_bytes as u8, 0) {
        return None;
    }
    let mut cie = Cie {
        code_factor: cursor.uleb()?,
        data_factor: cursor.sleb()?,
        return_column: if version == 1 { cursor.u8()?.into() } else { cursor.uleb()? },
        pointer_encoding: if address_bytes == 4 { FOUR_BYTES } else { 0 },
        ..Cie::default()
    };
    match augmentation {
        [0, ..] => {}
        [b'z', letters @ .., 0] => {
            cie.has_augmentation_data = true;
            let length = cursor.uleb()?;
            let data_end = cursor.at.wrapping_add(length);
            for letter in letters {
                match letter {
                    b'R' => cie.pointer_encoding = cursor.u8()?,
                    b'S' => cie.is_signal_frame = true,
                    // arm64's second signing key, and tagged stacks.
                    b'B' | b'G' => {}
                    b'L' => _ = cursor.u8()?,
                    b'P' => match cursor.u8()? {
                        OMITTED => {}
                        encoding => _ = cursor.encoded_number(encoding)?,
                    },
                    _ => break,
                }
            }
            cursor.at = data_end;
        }
        _ => return None,
    }
    cie.instructions = cursor.at..end;
    Some(cie)
}
