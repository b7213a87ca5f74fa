//! Names the method and line of a bytecode address, from a dex file where the runtime has mapped it:
//! in an APK, a vdex file or anonymous memory.

use std::ops::Range;

use super::Method;
use crate::runtime::outside::tables::debug_info::sorted;
use crate::unwind::{Cursor, Memory};

/// Bytecode refers to classes and methods by 16 bits.
const MAX_ITEMS: u64 = 1 << 16;
const MAX_NAME_BYTES: usize = 4096;
/// Far above any real method. It bounds the work that damaged data can cause.
const MAX_LINE_STEPS: usize = 1 << 18;
const NO_INDEX: u64 = u32::MAX as u64;

/// Where the header keeps each field. A table's length is just before its offset.
mod header {
    pub const FILE_SIZE: u64 = 0x20;
    pub const STRINGS: u64 = 0x3c;
    pub const TYPES: u64 = 0x44;
    pub const METHODS: u64 = 0x5c;
    pub const CLASSES: u64 = 0x64;
    pub const DATA_SIZE: u64 = 0x68;
    pub const DATA: u64 = 0x6c;
    // From version 41, several dex files share a container.
    pub const CONTAINER_SIZE: u64 = 0x70;
    pub const PLACE_IN_CONTAINER: u64 = 0x74;
    // CompactDex keeps the places of its line programs in a table.
    pub const COMPACT_LINE_BLOCKS: u64 = 0x74;
    pub const COMPACT_LINE_INDEX: u64 = 0x78;
    pub const COMPACT_LINE_BASE: u64 = 0x7c;
}

pub struct Dex {
    header: u64,
    /// What the offsets of the header's tables count from.
    tables: u64,
    /// Holds the bytecode, and other offsets count from its start. Dex files can share it.
    pub data: Range<u64>,
    is_compact: bool,
    /// Sorted. Each is a code item's offset, above the 16-bit indices of its class and method.
    index: Vec<u64>,
}

#[inline(never)]
fn number(memory: &mut impl Memory, address: u64, bytes: u32) -> Option<u64> {
    Cursor::new(memory, address).unsigned(bytes)
}

#[inline(never)]
fn uleb(cursor: &mut Cursor<impl Memory>) -> Option<u64> {
    cursor.uleb().filter(|&value| value <= NO_INDEX)
}

impl Dex {
    pub fn at(memory: &mut impl Memory, header: u64) -> Option<Self> {
        let magic = number(memory, header, 8)?.to_le_bytes();
        let mut field = |offset| number(memory, header + offset, 4);
        let (tables, data, bytes) = match &magic {
            [b'd', b'e', b'x', b'\n', b'0', b'3', b'5'..=b'9', 0] | b"dex\n040\0" => {
                (header, header, field(header::FILE_SIZE)?)
            }
            b"dex\n041\0" => {
                let container = header.checked_sub(field(header::PLACE_IN_CONTAINER)?)?;
                (container, container, field(header::CONTAINER_SIZE)?)
            }
            b"cdex001\0" => (header, header + field(header::DATA)?, field(header::DATA_SIZE)?),
            _ => return None,
        };
        let is_compact = magic[0] == b'c';
        Some(Self { header, tables, data: data..data + bytes, is_compact, index: Vec::new() })
    }

    pub fn held_bytes(&self) -> usize {
        self.index.capacity() * 8
    }

    /// Lists the methods, unless that is done. `None` if the file is damaged.
    pub fn prepare(&mut self, memory: &mut impl Memory) -> Option<()> {
        if !self.index.is_empty() {
            return Some(());
        }
        let mut index = Vec::new();
        let mut members = 0;
        for class in 0..self.length(memory, header::CLASSES).filter(|&n| n <= MAX_ITEMS)? {
            let definition = self.item(memory, header::CLASSES, class, 32)?;
            let offset = number(memory, definition + 24, 4)?;
            if offset == 0 {
                continue;
            }
            let cursor = &mut Cursor::new(memory, self.in_data(offset)?);
            let fields = uleb(cursor)? + uleb(cursor)?;
            let (direct, others) = (uleb(cursor)?, uleb(cursor)?);
            members += fields + direct + others;
            (members <= 2 * MAX_ITEMS).then_some(())?;
            (0..2 * fields).try_for_each(|_| uleb(cursor).map(drop))?;
            let mut method = 0;
            for position in 0..direct + others {
                // Each of the two lists holds differences.
                method = uleb(cursor)? + if position == direct { 0 } else { method };
                let (_access, code) = (uleb(cursor)?, uleb(cursor)?);
                if code != 0 && method < MAX_ITEMS {
                    index.push(code << 32 | class << 16 | method);
                }
            }
        }
        self.index = sorted(index);
        Some(())
    }

    /// Adds to `found` each method whose bytecode holds `pc`: equal methods may share theirs.
    /// `None` if the file is damaged.
    pub fn find(
        &self,
        memory: &mut impl Memory,
        pc: u64,
        found: &mut Option<Method>,
    ) -> Option<()> {
        let offset = pc.checked_sub(self.data.start)?;
        let earlier = &self.index[..self.index.partition_point(|key| key >> 32 <= offset)];
        let Some(code) = earlier.last().map(|key| key >> 32) else { return Some(()) };
        let bytecode = self.bytecode(memory, self.in_data(code)?)?;
        if !bytecode.contains(&pc) {
            return Some(());
        }
        for key in earlier.iter().rev().take_while(|&key| key >> 32 == code) {
            let mut method = self.describe(memory, key >> 16 & 0xffff, key & 0xffff)?;
            // The switch interpreter always reports a method's start, which says nothing of the line.
            if pc > bytecode.start {
                let program = self.line_program(memory, code, key & 0xffff)?;
                let unit = (pc - bytecode.start) / 2;
                if program != 0 {
                    method.line = line_at(Cursor::new(memory, self.in_data(program)?), unit)?;
                }
                // ART's own stack traces do this, and R8's mappings count on it.
                if method.line == 0 {
                    (method.line, method.file) = (unit as u32, Vec::new());
                }
            }
            Method::merge(found, method);
        }
        Some(())
    }

    fn in_data(&self, offset: u64) -> Option<u64> {
        Some(self.data.start + offset).filter(|address| *address < self.data.end)
    }

    fn length(&self, memory: &mut impl Memory, table: u64) -> Option<u64> {
        number(memory, self.header + table - 4, 4)
    }

    #[inline(never)]
    fn item(&self, memory: &mut impl Memory, table: u64, index: u64, bytes: u64) -> Option<u64> {
        (index < self.length(memory, table)?).then_some(())?;
        Some(self.tables + number(memory, self.header + table, 4)? + index * bytes)
    }

    fn bytecode(&self, memory: &mut impl Memory, code: u64) -> Option<Range<u64>> {
        /// The rest of a long method's length stands before its item, high half first.
        const IS_LONG: u64 = 1 << 4;
        let (start, units) = if self.is_compact {
            let packed = number(memory, code + 2, 2)?;
            let rest = if packed & IS_LONG == 0 { 0 } else { number(memory, code - 4, 4)? };
            (code + 4, (packed >> 5) + u64::from((rest as u32).rotate_left(16)))
        } else {
            (code + 16, number(memory, code + 12, 4)?)
        };
        Some(start..start + 2 * units).filter(|range| range.end <= self.data.end)
    }

    fn describe(&self, memory: &mut impl Memory, class: u64, method: u64) -> Option<Method> {
        let id = self.item(memory, header::METHODS, method, 8)?;
        let (owner, name) = (number(memory, id, 2)?, number(memory, id + 4, 4)?);
        let owner = self.item(memory, header::TYPES, owner, 4)?;
        let descriptor = number(memory, owner, 4)?;
        let mut descriptor = self.string(memory, descriptor)?;
        (descriptor.pop()? == b';' && descriptor.first() == Some(&b'L')).then_some(())?;
        descriptor.remove(0);
        let definition = self.item(memory, header::CLASSES, class, 32)?;
        let file = match number(memory, definition + 16, 4)? {
            NO_INDEX => Vec::new(),
            file => self.string(memory, file)?,
        };
        Some(Method { class: descriptor, name: self.string(memory, name)?, file, line: 0 })
    }

    #[inline(never)]
    fn string(&self, memory: &mut impl Memory, index: u64) -> Option<Vec<u8>> {
        let id = self.item(memory, header::STRINGS, index, 4)?;
        let start = self.in_data(number(memory, id, 4)?)?;
        let cursor = &mut Cursor::new(memory, start);
        let _characters = uleb(cursor)?;
        let mut text = Vec::new();
        while text.len() < MAX_NAME_BYTES {
            match cursor.u8()? {
                0 => return Some(text),
                byte => text.push(byte),
            }
        }
        None
    }

    /// Its offset, or 0 if the method has none.
    fn line_program(&self, memory: &mut impl Memory, code: u64, method: u64) -> Option<u64> {
        if !self.is_compact {
            return number(memory, self.data.start + code + 8, 4);
        }
        let mut field = |offset| number(memory, self.header + offset, 4);
        let blocks = self.data.start + field(header::COMPACT_LINE_BLOCKS)?;
        let (index, base) = (field(header::COMPACT_LINE_INDEX)?, field(header::COMPACT_LINE_BASE)?);
        // A block serves 16 methods: a mask of those that have a program, and then differences.
        let block = blocks + number(memory, blocks + index + method / 16 * 4, 4)?;
        let mask = (number(memory, block, 2)? as u16).swap_bytes() << (15 - method % 16);
        if mask & 0x8000 == 0 {
            return Some(0);
        }
        let cursor = &mut Cursor::new(memory, block + 2);
        // The sum wraps, since equal programs are stored once.
        let add = |offset: u64, _| Some((offset + uleb(cursor)?) & 0xffff_ffff);
        (0..mask.count_ones()).try_fold(base, add)
    }
}

/// Runs a `debug_info_item` up to the code unit. The line is 0 if it gives none.
fn line_at(mut cursor: Cursor<impl Memory>, unit: u64) -> Option<u32> {
    const FIRST_SPECIAL: u8 = 0x0a;
    let cursor = &mut cursor;
    let (mut line, mut address, mut found) = (uleb(cursor)? as u32, 0, 0);
    // The parameters' names come first.
    let mut ignored_operands = uleb(cursor).filter(|&count| count < 256)?;
    for _ in 0..MAX_LINE_STEPS {
        (0..std::mem::take(&mut ignored_operands)).try_for_each(|_| uleb(cursor).map(drop))?;
        match cursor.u8()? {
            0 => return Some(found),
            1 => address += uleb(cursor)?,
            2 => line = line.wrapping_add(cursor.sleb()? as u32),
            // The rest describe variables, prologues and files.
            3 => ignored_operands = 3,
            4 => ignored_operands = 4,
            5 | 6 | 9 => ignored_operands = 1,
            7 | 8 => {}
            special => {
                let step = special - FIRST_SPECIAL;
                address += u64::from(step / 15);
                line = line.wrapping_add(u32::from(step % 15)).wrapping_sub(4);
                if address > unit {
                    return Some(found);
                }
                found = line;
            }
        }
    }
    None
}
