//! Names a Java frame while it is on the stack, so that unloading its class later changes nothing.

use super::code_cache::Jvm;
use super::fields::Fields;
use super::name_cache::NameKey;
use crate::sys;
use crate::unwind::Memory;

const HAS_LINE_TABLE: u64 = 1;

/// The parts of a `Method` that tell which it is.
#[derive(Clone, Copy)]
pub struct MethodFields {
    constant: u64,
    pool: u64,
    class: u64,
    class_name: u64,
    name_index: u64,
    bytecodes: u64,
    pub bytecode_count: u64,
}

impl MethodFields {
    /// The index of the bytecode at that address, if it is one of this method's.
    #[inline]
    pub fn index_of(&self, address: u64) -> Option<u64> {
        Some(address.wrapping_sub(self.bytecodes)).filter(|&index| index < self.bytecode_count)
    }

    #[inline]
    pub fn is_native(&self) -> bool {
        self.bytecode_count == 0
    }
}

impl Jvm<'_> {
    /// `None` if `address` is plainly not that of a method.
    pub fn method(&mut self, address: u64) -> Option<MethodFields> {
        let layout = self.layout;
        let constant = self.pointer(address, layout.method_constant)?;
        let pool = self.pointer(constant, layout.constant_pool)?;
        let class = self.pointer(pool, layout.pool_holder)?;
        Some(MethodFields {
            constant,
            pool,
            class,
            class_name: self.pointer(class, layout.class_name)?,
            name_index: self.number(constant, layout.constant_name_index, 2)?,
            bytecodes: constant.wrapping_add(layout.constant_bytes),
            bytecode_count: self.number(constant, layout.constant_code_size, 2)?,
        })
    }

    /// The frame of an interpreted method. Another class may come to lie at the same addresses, so
    /// the key has the random hash that starts the class's name too.
    pub fn cached_frame(&mut self, method: &MethodFields, index: Option<u64>) -> Option<u64> {
        let reference_count = if self.layout.symbol_length == 0 { 0xffff_0000 } else { 0xffff };
        let name = self.word(method.class_name)? & !reference_count;
        let shape = method.name_index << 16 | method.bytecode_count;
        let (process, place) = (self.process.0.into(), index.unwrap_or(u64::MAX));
        let key = NameKey::of([process, method.constant, method.class_name, name, shape, place]);
        key.get().or_else(|| Some(key.put(self.frame(method, index)?)))
    }

    /// `index` is that of the current bytecode.
    #[inline(never)]
    pub fn frame(&mut self, method: &MethodFields, index: Option<u64>) -> Option<u64> {
        let layout = self.layout;
        let source_index = match (layout.pool_source_index, layout.class_source_index) {
            (Some(field), _) => self.number(method.pool, field.get(), 2)?,
            (_, field) => self.number(method.class, field?.get(), 2)?,
        };
        let [mut class, mut name, mut file] = [[0; 1024]; 3];
        let class = self.symbol(method.class_name, &mut class)?;
        let name = self.name_and_descriptor(method, &mut name)?;
        let file = self.pool_symbol(method.pool, source_index, &mut file).unwrap_or_default();
        let line = index.and_then(|index| self.line(method, index));
        Some(self.registry.java_frame([class, name, file], line.unwrap_or(0)))
    }

    /// `name;descriptor`, or the name alone if the two do not fit.
    fn name_and_descriptor<'b>(
        &mut self,
        method: &MethodFields,
        buffer: &'b mut [u8],
    ) -> Option<&'b [u8]> {
        let name = self.pool_symbol(method.pool, method.name_index, buffer)?.len();
        let index = self.number(method.constant, self.layout.constant_descriptor_index, 2)?;
        let mut length = name;
        if let Some([separator, rest @ ..]) = buffer.get_mut(name..) {
            let (room, descriptor) = (rest.len(), self.pool_symbol(method.pool, index, rest)?);
            if descriptor.len() < room {
                (*separator, length) = (b';', name + 1 + descriptor.len());
            }
        }
        buffer.get(..length)
    }

    /// The table follows the bytecodes, as steps of index and line in no certain order.
    fn line(&mut self, method: &MethodFields, wanted: u64) -> Option<u32> {
        const LONG_STEP: u8 = 0xff;
        let flags = self.number(method.constant, self.layout.constant_flags, 2)?;
        ensure!(flags & HAS_LINE_TABLE != 0);
        let mut at = method.bytecodes.wrapping_add(method.bytecode_count);
        let (mut index, mut line, mut best) = (0_u32, 0_u32, None);
        for _ in 0..u16::MAX {
            let byte = self.byte(at)?;
            at = at.wrapping_add(1);
            let mut signed = || self.compressed(&mut at).map(|n| n >> 1 ^ (n & 1).wrapping_neg());
            let step = match byte {
                0 => break,
                LONG_STEP => (signed()?, signed()?),
                _ => (u32::from(byte >> 3), u32::from(byte & 7)),
            };
            (index, line) = (index.wrapping_add(step.0), line.wrapping_add(step.1));
            if u64::from(index) <= wanted && best.is_none_or(|(start, _)| index >= start) {
                best = Some((index, line));
            }
        }
        best.map(|(_, line)| line)
    }

    /// A frame such as `[vtable chunks]`.
    pub fn stub_frame(&mut self, name: u64) -> u64 {
        let key = NameKey::of([self.process.0.into(), name]);
        key.get().unwrap_or_else(|| {
            let mut buffer = [0; 80];
            let mut text = sys::text::Text::new(&mut buffer);
            text.push(b"[");
            let letters =
                (0..64).map_while(|at| self.byte(name.wrapping_add(at)).filter(|&byte| byte != 0));
            letters.for_each(|letter| _ = text.push(&[letter]));
            key.put(self.registry.java_frame([b"", text.push(b"]").as_bytes(), b""], 0))
        })
    }
}
