//! Reads Java objects.
//!
//! A collector may move an object at any time, so a reference may lead to anything. Each field is
//! therefore read only from an object whose header names the field's class.

use super::fields::Fields;
use super::layout::{HeapLayout, Layout};
use super::machine::IS_ARM64;
use super::name_cache::NameKey;
use crate::units::ProcessId;
use crate::unwind::Memory;

/// Far deeper than any class of threads or continuations lies.
const DEEPEST_CLASS: usize = 32;
/// More than any class that is read here declares.
const MOST_FIELDS: u64 = 256;

/// An instance field, by its own name and that of the class that declares it.
pub struct JavaField {
    pub class: &'static str,
    pub name: &'static str,
}

pub struct Heap<'m> {
    pub layout: &'m Layout,
    pub process: ProcessId,
    pub memory: &'m mut dyn Memory,
}

impl Memory for Heap<'_> {
    #[inline]
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        self.memory.aligned_word(address)
    }
}

impl Fields for Heap<'_> {
    #[inline]
    fn layout(&self) -> &Layout {
        self.layout
    }
}

impl Heap<'_> {
    /// A static variable of up to 4 bytes, or 0 if this JVM has none such.
    fn variable(&mut self, address: u64, bytes: u32) -> u64 {
        let word = (address != 0).then(|| self.memory.mapped_word(address & !7)).flatten();
        word.unwrap_or(0) >> ((address & 7) * 8) & ((1 << (bytes * 8)) - 1)
    }

    fn is_on(&mut self, option: u64) -> bool {
        self.variable(option, 1) != 0
    }

    fn expanded(&mut self, narrow: u64, [base, shift]: [u64; 2]) -> Option<u64> {
        ensure!(narrow != 0);
        let offset = narrow.wrapping_shl(self.variable(shift, 4) as u32);
        Some(self.memory.mapped_word(base)?.wrapping_add(offset))
    }

    /// Only then are the colours below a reference's address, and no part of it.
    fn is_generational_z(&mut self) -> bool {
        let layout = &self.layout.heap;
        self.is_on(layout.uses_z)
            && (self.layout.version >= 24 || self.is_on(layout.z_is_generational))
    }

    /// Whether ZGC has coloured the reference in that field as up to date.
    pub fn has_good_colour(&mut self, object: u64, field: &'static JavaField) -> Option<bool> {
        let layout = &self.layout.heap;
        let variable = layout.z_bad_colours[usize::from(self.is_generational_z())];
        ensure!(self.is_on(layout.uses_z) && variable != 0);
        let address = self.address_of(object, field)?;
        Some(self.word(address)? & self.memory.mapped_word(variable)? == 0)
    }

    /// The object that a whole word refers to; `None` for null.
    pub fn root(&mut self, address: u64) -> Option<u64> {
        let word = self.word(address)?;
        // On x86_64 the one bit of colour that is set among these four also tells the shift.
        let shift = match (self.is_generational_z(), IS_ARM64) {
            (false, _) => 0,
            (true, true) => 16,
            (true, false) => 13 + (word >> 12 & 0xf | 0x10).trailing_zeros(),
        };
        Some(word >> shift).filter(|&object| object != 0)
    }

    fn class_of(&mut self, object: u64) -> Option<u64> {
        const COMPACT_CLASS_SHIFT: u32 = 42;
        let layout = &self.layout.heap;
        let narrow = if self.is_on(layout.compact_headers) {
            self.word(object)? >> COMPACT_CLASS_SHIFT
        } else if self.is_on(layout.narrow_classes) {
            self.number(object, 8, 4)?
        } else {
            return self.pointer(object, 8);
        };
        self.expanded(narrow, layout.class_encoding)
    }

    fn is_named(&mut self, class: u64, wanted: &str) -> bool {
        let (symbol, mut buffer) = (self.pointer(class, self.layout.class_name), [0; 48]);
        symbol.and_then(|symbol| self.symbol(symbol, &mut buffer)) == Some(wanted.as_bytes())
    }

    /// `None` if the object is not of the field's class.
    fn address_of(&mut self, object: u64, field: &'static JavaField) -> Option<u64> {
        let class = self.class_of(object)?;
        let key = NameKey::of([self.process.0.into(), class, core::ptr::from_ref(field) as u64]);
        let offset = key.get().or_else(|| Some(key.put(self.find_offset(class, field)?)))?;
        (offset != 0).then_some(object.wrapping_add(offset))
    }

    /// 0 for a class that lacks the field.
    #[cold]
    fn find_offset(&mut self, mut class: u64, field: &JavaField) -> Option<u64> {
        for _ in 0..DEEPEST_CLASS {
            if class == 0 {
                return Some(0);
            } else if self.is_named(class, field.class) {
                return self.declared_offset(class, field.name);
            }
            class = self.pointer(class, self.layout.heap.class_super)?;
        }
        None
    }

    fn declared_offset(&mut self, class: u64, name: &str) -> Option<u64> {
        const AFTER_LENGTH: u64 = 4;
        let HeapLayout { class_pool, class_fields, class_field_count, .. } = self.layout.heap;
        let pool = self.pointer(class, class_pool)?;
        let mut at = self.pointer(class, class_fields)?.wrapping_add(AFTER_LENGTH);
        let (declared, added) = match class_field_count {
            Some(field) => (self.number(class, field.get(), 2)?, 0),
            None => (self.compressed(&mut at)?.into(), self.compressed(&mut at)?.into()),
        };
        (0..MOST_FIELDS.min(declared + added)).find_map(|position| {
            let (index, offset) = match class_field_count {
                Some(_) => self.next_in_array(&mut at)?,
                None => self.next_in_stream(&mut at)?,
            };
            let buffer = &mut [0; 32];
            let text = if position < declared {
                self.pool_symbol(pool, index, buffer)?
            } else {
                let symbol = self.pointer(self.layout.heap.own_symbols, index * 8)?;
                self.symbol(symbol, buffer)?
            };
            (text == name.as_bytes()).then_some(offset)
        })
    }

    /// The index of a field's name, and its offset. Up to JDK 20 a field is six numbers of 16 bits,
    /// and the last two hold the offset above a tag.
    fn next_in_array(&mut self, at: &mut u64) -> Option<(u64, u64)> {
        let start = core::mem::replace(at, at.wrapping_add(12));
        let packed = self.number(start, 8, 2)? | self.number(start, 10, 2)? << 16;
        Some((self.number(start, 2, 2)?, packed >> 2))
    }

    /// Later it is five compressed numbers, and one more for each of some of its flags.
    fn next_in_stream(&mut self, at: &mut u64) -> Option<(u64, u64)> {
        const FLAGS_WITH_NUMBERS: u32 = 0b10101;
        let mut next = || self.compressed(at);
        let (name, _signature, offset, _access, flags) =
            (next()?, next()?, next()?, next()?, next()?);
        for _ in 0..(flags & FLAGS_WITH_NUMBERS).count_ones() {
            next()?;
        }
        Some((name.into(), offset.into()))
    }

    /// The outer `None` is for an object that is not of the field's class, and the inner for null.
    pub fn reference(&mut self, object: u64, field: &'static JavaField) -> Option<Option<u64>> {
        let (layout, address) = (&self.layout.heap, self.address_of(object, field)?);
        if !self.is_on(layout.narrow_references) {
            return Some(self.root(address));
        }
        let narrow = self.number(address, 0, 4)?;
        Some(self.expanded(narrow, layout.reference_encoding))
    }

    pub fn int(&mut self, object: u64, field: &'static JavaField) -> Option<u64> {
        let address = self.address_of(object, field)?;
        self.number(address, 0, 4)
    }

    pub fn long(&mut self, object: u64, field: &'static JavaField) -> Option<u64> {
        let address = self.address_of(object, field)?;
        self.word(address)
    }

    /// Where the object's fields end.
    pub fn end_of_fields(&mut self, object: u64) -> Option<u64> {
        let class = self.class_of(object)?;
        Some(object.wrapping_add(self.number(class, self.layout.heap.class_size, 4)? & !7))
    }

    /// A `String` as UTF-8, or as many of its characters as fit.
    pub fn string<'b>(&mut self, string: u64, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        static VALUE: JavaField = JavaField { class: "java/lang/String", name: "value" };
        static CODER: JavaField = JavaField { class: "java/lang/String", name: "coder" };
        let (layout, array) = (&self.layout.heap, self.reference(string, &VALUE)??);
        let length_offset = match self.is_on(layout.compact_headers) {
            true => 8,
            false if self.is_on(layout.narrow_classes) => 12,
            false => 16,
        };
        let alignment = if self.layout.version >= 23 { 3 } else { 7 };
        let start = array.wrapping_add((length_offset + 4 + alignment) & !alignment);
        let length = self.number(array, length_offset, 4)?;
        // JDK 8 has an array of characters, and the others one of bytes.
        let (count, is_wide) = if self.layout.version == 8 {
            (length, true)
        } else {
            let coder = self.address_of(string, &CODER)?;
            let is_wide = self.byte(coder)? != 0;
            (length >> u32::from(is_wide), is_wide)
        };
        let mut is_readable = true;
        let units = (0..count).map_while(|index| {
            let unit = self.number(start, index << u32::from(is_wide), 1 << u32::from(is_wide));
            is_readable = unit.is_some();
            Some(unit? as u16)
        });
        let mut used = 0;
        for character in char::decode_utf16(units) {
            let character = character.ok().filter(|&character| character != '\0');
            let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
            let mut bytes = [0; 4];
            let bytes = character.encode_utf8(&mut bytes).as_bytes();
            let Some(room) = buffer.get_mut(used..used + bytes.len()) else { break };
            room.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
            used += bytes.len();
        }
        buffer.get(..used).filter(|_| is_readable)
    }

    /// Equal before and after some reads if no collector has left their references out of date.
    /// `None` during a pause, and under ZGC, which reuses memory while references still lead there.
    pub fn epoch(&mut self) -> Option<u64> {
        let layout = &self.layout.heap;
        ensure!(!self.is_on(layout.uses_z));
        let heap = self.memory.mapped_word(layout.collected_heap).filter(|&heap| heap != 0)?;
        ensure!(!self.is_on(heap.wrapping_add(layout.is_collecting)));
        Some(self.variable(heap.wrapping_add(layout.collections), 4))
    }
}
