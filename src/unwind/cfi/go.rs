//! Reads Go's own table of functions, `.gopclntab`, as rows of CFI. Go's linker writes no `.eh_frame`.
//!
//! The layouts are those of Go 1.18 and later, in `runtime/symtab.go`.

use super::go_layout::{MAGIC_1_18, MAGIC_1_20, module};
use super::{Row, Saved};
use crate::unwind::cursor::Cursor;
use crate::unwind::isa::Isa;
use crate::unwind::{Image, Memory};

/// How much of a module's variables is searched, if it has Go's build id and if not. That id can be
/// left out, but a module with no Go in it should cost a handler little.
const LONG_SEARCH: u64 = 16 << 20;
const SHORT_SEARCH: u64 = 256 << 10;
/// The table's header is no longer, and the names follow it.
const LONGEST_HEADER: u64 = 256;
/// It bounds the work that damaged data can cause.
const MOST_STEPS: usize = 1 << 16;

/// Offsets in `runtime._func`, and the bits of its flags.
mod function {
    pub const NAME: u64 = 4;
    pub const FRAME_SIZES: u64 = 16;
    pub const FLAGS_1_18: u64 = 37;
    pub const FLAGS_1_20: u64 = 41;
    pub const IS_ROOT: u8 = 1;
    pub const SETS_STACK_POINTER: u8 = 2;
}

/// The address of a module's `runtime.moduledata`. 0 stands for none.
#[derive(Clone, Copy, Default)]
pub struct GoTables(pub u64);

fn number(memory: &mut impl Memory, address: u64) -> Option<u64> {
    Cursor::new(memory, address).unsigned(4)
}

impl GoTables {
    /// No symbol or section need lead to it, so it is known by the pointers that it starts with.
    #[inline(never)]
    pub fn find(isa: Isa, memory: &mut impl Memory, image: &Image) -> Self {
        let variables = if isa == Isa::Arm { 0..0 } else { image.variables(memory) };
        let start = variables.start & !7;
        let longest = if image.has_go_build_id(memory) { LONG_SEARCH } else { SHORT_SEARCH };
        let mut header = 0;
        for address in (start..variables.end.min(start.wrapping_add(longest))).step_by(8) {
            let Some(names) = memory.aligned_word(address) else { break };
            let tables = Self(address.wrapping_sub(8 * module::NAMES));
            let could_be = image.holds(header) && names.wrapping_sub(header) <= LONGEST_HEADER;
            if could_be && tables.is_sound(memory) == Some(true) {
                return tables;
            }
            header = names;
        }
        Self(0)
    }

    fn field(self, memory: &mut impl Memory, index: u64) -> Option<u64> {
        memory.aligned_word(self.0.wrapping_add(8 * index))
    }

    fn magic(self, memory: &mut impl Memory) -> Option<u32> {
        let header = self.field(memory, module::HEADER)?;
        let magic = number(memory, header)? as u32;
        matches!(magic, MAGIC_1_18 | MAGIC_1_20).then_some(magic)
    }

    /// The index's last entry marks the end of the code, unless that is in several sections.
    fn is_sound(self, memory: &mut impl Memory) -> Option<bool> {
        self.magic(memory)?;
        let last = self.field(memory, module::INDEX_LENGTH)?.checked_sub(1)?;
        Some(self.entry(memory, last)?.0 == self.field(memory, module::TEXT_END)?)
    }

    /// A function's first address, and that of its record.
    fn entry(self, memory: &mut impl Memory, index: u64) -> Option<(u64, u64)> {
        let place = self.field(memory, module::INDEX)?.wrapping_add(index.wrapping_mul(8));
        let offsets = memory.word(place)?;
        let start = self.field(memory, module::TEXT)?.wrapping_add(offsets & 0xffff_ffff);
        Some((start, self.field(memory, module::FUNCTIONS)?.wrapping_add(offsets >> 32)))
    }

    fn function_at(self, memory: &mut impl Memory, address: u64) -> Option<(u64, u64)> {
        ensure!(self.0 != 0 && address < self.field(memory, module::TEXT_END)?);
        let (mut low, mut high) = (0, self.field(memory, module::INDEX_LENGTH)?);
        while low < high {
            let middle = low.midpoint(high);
            if self.entry(memory, middle)?.0 <= address { low = middle + 1 } else { high = middle }
        }
        self.entry(memory, low.checked_sub(1)?)
    }

    /// How far the function has lowered the stack pointer, so many instruction units into it.
    fn frame_bytes(self, memory: &mut impl Memory, record: u64, mut units: u64) -> Option<i64> {
        let offset = number(memory, record.wrapping_add(function::FRAME_SIZES))?;
        ensure!(offset != 0);
        let start = self.field(memory, module::PC_VALUES)?.wrapping_add(offset);
        let (mut cursor, mut bytes) = (Cursor::new(memory, start), -1_i64);
        for _ in 0..MOST_STEPS {
            let change = cursor.uleb().filter(|&change| change != 0)?;
            bytes = bytes.wrapping_add((change >> 1) as i64 ^ -((change & 1) as i64));
            match units.checked_sub(cursor.uleb()?) {
                Some(rest) => units = rest,
                None => return (bytes >= 0).then_some(bytes),
            }
        }
        None
    }

    /// `None` outside Go's code.
    #[inline(never)]
    pub fn row(self, isa: Isa, memory: &mut impl Memory, address: u64) -> Option<Row> {
        let (start, record) = self.function_at(memory, address)?;
        let link = isa.link_register();
        let units = address.wrapping_sub(start) / if link.is_some() { 4 } else { 1 };
        let bytes = self.frame_bytes(memory, record, units)?;
        let is_old = self.magic(memory)? == MAGIC_1_18;
        let flags_at = if is_old { function::FLAGS_1_18 } else { function::FLAGS_1_20 };
        let flags = memory.byte(record.wrapping_add(flags_at))?;
        let name = number(memory, record.wrapping_add(function::NAME))?;
        let name = self.field(memory, module::NAMES)?.wrapping_add(name);
        let name = memory.bytes::<24>(name)?;
        let is = |wanted: &[u8]| name.iter().zip(wanted).all(|(a, b)| a == b);

        // With a link register, a frame has the return address at its bottom and a record below that.
        let (cfa, return_address, record) = match link {
            None => (bytes.wrapping_add(8), Saved::At(-8), Saved::At(-16)),
            Some(_) if bytes == 0 => (0, Saved::Unchanged, Saved::Unchanged),
            Some(_) => (bytes, Saved::At(-bytes), Saved::At((-bytes).wrapping_sub(8))),
        };
        let column = link.unwrap_or(isa.program_counter());
        let mut row = Row::new(start, (isa.stack_pointer() as u64, cfa), column as u64);
        if bytes > 0 {
            *row.registers.get_mut(isa.frame_pointer())? = record;
        }
        // `mcall` runs the scheduler. The goroutine that called it may be on another thread by now.
        let is_root = flags & function::IS_ROOT != 0 || is(b"runtime.mcall\0");
        *row.registers.get_mut(column)? = if is_root { Saved::Undefined } else { return_address };
        // A signal handler made up the calls of these two. With a link register it also made a frame
        // that no table describes, and the check of a change of stacks will end the walk there.
        let is_injected = is(b"runtime.asyncPreempt\0") || is(b"runtime.sigpanic\0");
        row.is_signal_frame = is_injected && link.is_none();
        // `cgocallback` leaves a frame on either stack that its table describes.
        row.may_change_stacks = (is_injected && link.is_some())
            || (flags & function::SETS_STACK_POINTER != 0 && !is(b"runtime.cgocallback\0"));
        Some(row)
    }
}
