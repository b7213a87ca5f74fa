//! Names a method and its line, from a dex file where the runtime has mapped it: in an APK, a vdex
//! file or anonymous memory. An interpreter gives the address of bytecode, and compiled code an index.

use std::ops::Range;

use stackbeat_sampler::ensure;
use stackbeat_sampler::unwind::{Cursor, Memory};

use super::JavaMethod;
use crate::tracee::ReadError::{self, Damaged};
use crate::tracee::debug_info::sorted;

/// Bytecode refers to classes and methods by 16 bits.
const MAX_ITEMS: u64 = 1 << 16;
const MAX_NAME_BYTES: usize = 4096;
const MAX_PARAMETERS: u64 = 255;
/// Far above any real method. It bounds the work that damaged data can cause.
const MAX_LINE_STEPS: usize = 1 << 18;
const NO_INDEX: u64 = u32::MAX as u64;

/// Where the header keeps each field. A table's length is just before its offset.
mod header {
    pub const FILE_SIZE: u64 = 0x20;
    pub const STRINGS: u64 = 0x3c;
    pub const TYPES: u64 = 0x44;
    pub const PROTOTYPES: u64 = 0x4c;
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
    /// Sorted. Each is the index of a class's type, above the 16-bit index of its definition.
    classes: Vec<u64>,
}

/// A method at one of its instructions.
pub struct Running {
    pub method: JavaMethod,
    /// How many registers its bytecode has, where that is plain to read.
    pub registers: Option<u32>,
    /// The class and name of the method that the instruction calls.
    pub calls: Option<JavaMethod>,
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
        let (index, classes) = Default::default();
        Some(Self { header, tables, data: data..data + bytes, is_compact, index, classes })
    }

    pub fn held_bytes(&self) -> usize {
        (self.index.capacity() + self.classes.capacity()) * 8
    }

    /// Lists the methods, unless that is done.
    pub fn prepare(&mut self, memory: &mut impl Memory) -> Result<(), ReadError> {
        if self.index.is_empty() {
            self.index = sorted(self.list_methods(memory).ok_or(Damaged)?);
        }
        Ok(())
    }

    fn list_methods(&self, memory: &mut impl Memory) -> Option<Vec<u64>> {
        let (mut index, mut members) = (Vec::new(), 0);
        for class in 0..self.class_count(memory)? {
            members += self.visit_methods(memory, class, &mut |method, code| {
                if code != 0 {
                    index.push(code << 32 | class << 16 | method);
                }
            })?;
            ensure!(members <= 2 * MAX_ITEMS);
        }
        Some(index)
    }

    fn class_count(&self, memory: &mut impl Memory) -> Option<u64> {
        self.length(memory, header::CLASSES).filter(|&count| count <= MAX_ITEMS)
    }

    /// Gives each method's index and the offset of its code, or 0. Returns the number of members.
    fn visit_methods(
        &self,
        memory: &mut impl Memory,
        class: u64,
        visit: &mut dyn FnMut(u64, u64),
    ) -> Option<u64> {
        let definition = self.item(memory, header::CLASSES, class, 32)?;
        let offset = number(memory, definition + 24, 4)?;
        if offset == 0 {
            return Some(0);
        }
        let cursor = &mut Cursor::new(memory, self.in_data(offset)?);
        let fields = uleb(cursor)? + uleb(cursor)?;
        let (direct, others) = (uleb(cursor)?, uleb(cursor)?);
        let members = Some(fields + direct + others).filter(|&count| count <= 2 * MAX_ITEMS)?;
        (0..2 * fields).try_for_each(|_| uleb(cursor).map(drop))?;
        let mut method = 0;
        for position in 0..direct + others {
            // Each of the two lists holds differences.
            method = uleb(cursor)? + if position == direct { 0 } else { method };
            let (_access, code) = (uleb(cursor)?, uleb(cursor)?);
            if method < MAX_ITEMS {
                visit(method, code);
            }
        }
        Some(members)
    }

    /// The index of the definition of the method's class, if that is in this file.
    fn class_of(&mut self, memory: &mut impl Memory, method: u64) -> Option<u64> {
        if self.classes.is_empty() {
            let keys = (0..self.class_count(memory)?).map(|class| {
                let definition = self.item(memory, header::CLASSES, class, 32)?;
                Some(number(memory, definition, 4)? << 16 | class)
            });
            self.classes = sorted(keys.collect::<Option<_>>()?);
        }
        let id = self.item(memory, header::METHODS, method, 8)?;
        let owner = number(memory, id, 2)?;
        let key = self.classes.get(self.classes.partition_point(|key| key >> 16 < owner))?;
        (key >> 16 == owner).then_some(key & 0xffff)
    }

    /// `None` if the file does not define that method, or the method has no such instruction.
    pub fn running(
        &mut self,
        memory: &mut impl Memory,
        index: u32,
        dex_pc: Option<u32>,
    ) -> Option<Running> {
        const HAS_MORE_REGISTERS: u64 = 3;
        let (index, mut found) = (u64::from(index), None);
        let class = self.class_of(memory, index)?;
        self.visit_methods(memory, class, &mut |method, code| {
            found = found.or((method == index).then_some(code));
        })?;
        let (code, mut method) = (found?, self.describe(memory, class, index)?);
        if code == 0 {
            return dex_pc.is_none().then_some(Running { method, registers: None, calls: None });
        }
        let (item, mut calls) = (self.in_data(code)?, None);
        let (sizes, flags) = (number(memory, item, 2)?, number(memory, item + 2, 2)?);
        let registers = match self.is_compact {
            true => (flags & HAS_MORE_REGISTERS == 0).then_some((sizes >> 12) + (sizes >> 8 & 0xf)),
            false => Some(sizes),
        };
        if let Some(unit) = dex_pc.map(u64::from) {
            let bytecode = self.bytecode(memory, item)?;
            let instruction = Some(bytecode.start + 2 * unit).filter(|at| bytecode.contains(at))?;
            method = self.with_line(memory, method, (code, index), unit)?;
            // The five kinds of `invoke`, each also with a range of registers.
            if let 0x6e..=0x72 | 0x74..=0x78 = memory.byte(instruction)? {
                let callee = number(memory, instruction + 2, 2)?;
                calls = self.name(memory, callee);
            }
        }
        Some(Running { method, registers: registers.map(|count| count as u32), calls })
    }

    /// `code` is the offset of the method's code item, and `index` the method's.
    fn with_line(
        &self,
        memory: &mut impl Memory,
        mut method: JavaMethod,
        (code, index): (u64, u64),
        unit: u64,
    ) -> Option<JavaMethod> {
        let program = self.line_program(memory, code, index)?;
        if program != 0 {
            method.line = line_at(Cursor::new(memory, self.in_data(program)?), unit)?;
        }
        // ART's own stack traces do this, and R8's mappings count on it.
        if method.line == 0 {
            (method.line, method.file) = (unit as u32, Vec::new());
        }
        Some(method)
    }

    /// Each method whose bytecode holds `pc`: equal methods may share theirs.
    /// `None` if the file is damaged.
    pub fn methods_at(
        &self,
        memory: &mut impl Memory,
        pc: u64,
        tells_line: bool,
    ) -> Option<Vec<JavaMethod>> {
        let mut found = Vec::new();
        let offset = pc.checked_sub(self.data.start)?;
        let earlier = &self.index[..self.index.partition_point(|key| key >> 32 <= offset)];
        let Some(code) = earlier.last().map(|key| key >> 32) else { return Some(found) };
        let bytecode = self.bytecode(memory, self.in_data(code)?)?;
        if !bytecode.contains(&pc) {
            return Some(found);
        }
        for key in earlier.iter().rev().take_while(|&key| key >> 32 == code) {
            let mut method = self.describe(memory, key >> 16 & 0xffff, key & 0xffff)?;
            if tells_line {
                let unit = (pc - bytecode.start) / 2;
                method = self.with_line(memory, method, (code, key & 0xffff), unit)?;
            }
            found.push(method);
        }
        Some(found)
    }

    fn in_data(&self, offset: u64) -> Option<u64> {
        Some(self.data.start + offset).filter(|address| *address < self.data.end)
    }

    fn length(&self, memory: &mut impl Memory, table: u64) -> Option<u64> {
        number(memory, self.header + table - 4, 4)
    }

    #[inline(never)]
    fn item(&self, memory: &mut impl Memory, table: u64, index: u64, bytes: u64) -> Option<u64> {
        ensure!(index < self.length(memory, table)?);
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

    /// The class and name of any method that the file refers to. An array's class has no name here.
    fn name(&self, memory: &mut impl Memory, method: u64) -> Option<JavaMethod> {
        let id = self.item(memory, header::METHODS, method, 8)?;
        let (owner, name) = (number(memory, id, 2)?, number(memory, id + 4, 4)?);
        let owner = self.type_descriptor(memory, owner)?;
        let class = owner.strip_prefix(b"L")?.strip_suffix(b";")?.into();
        Some(JavaMethod { class, name: self.string(memory, name)?, ..JavaMethod::default() })
    }

    fn describe(&self, memory: &mut impl Memory, class: u64, method: u64) -> Option<JavaMethod> {
        let definition = self.item(memory, header::CLASSES, class, 32)?;
        let file = match number(memory, definition + 16, 4)? {
            NO_INDEX => Vec::new(),
            file => self.string(memory, file)?,
        };
        let named = self.name(memory, method).filter(|named| !named.class.is_empty())?;
        let descriptor = self.method_descriptor(memory, method).unwrap_or_default();
        Some(JavaMethod { file, descriptor, ..named })
    }

    /// As a class file has it, such as `(Ljava/lang/String;I)V`.
    fn method_descriptor(&self, memory: &mut impl Memory, method: u64) -> Option<Vec<u8>> {
        let id = self.item(memory, header::METHODS, method, 8)?;
        let prototype = number(memory, id + 2, 2)?;
        let prototype = self.item(memory, header::PROTOTYPES, prototype, 12)?;
        let (result, list) = (number(memory, prototype + 4, 4)?, number(memory, prototype + 8, 4)?);
        let mut text = vec![b'('];
        if list != 0 {
            let list = self.in_data(list)?;
            for place in 0..number(memory, list, 4).filter(|&count| count <= MAX_PARAMETERS)? {
                let parameter = number(memory, list + 4 + 2 * place, 2)?;
                text.extend(self.type_descriptor(memory, parameter)?);
                ensure!(text.len() < MAX_NAME_BYTES);
            }
        }
        text.push(b')');
        text.extend(self.type_descriptor(memory, result)?);
        Some(text)
    }

    #[inline(never)]
    fn type_descriptor(&self, memory: &mut impl Memory, index: u64) -> Option<Vec<u8>> {
        let id = self.item(memory, header::TYPES, index, 4)?;
        let string = number(memory, id, 4)?;
        self.string(memory, string)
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
