//! What ART's compiler records of a method's machine code, in a `CodeInfo`: the frame's size, and for
//! each safepoint a stack map, which gives the dex pc and the methods that are inlined there.

use std::ops::Range;

use stackbeat_sampler::ensure;
use stackbeat_sampler::unwind::isa::Isa;
use stackbeat_sampler::unwind::{Cursor, Memory};

use super::bit_table::{BitAddress, BitTable};
use super::version::{ArtLayout, MethodHeader};

const STACK_ALIGNMENT: u64 = 16;
/// These are above what ART's compiler accepts or makes.
pub const MAX_CODE_BYTES: u64 = 1 << 20;
const MAX_FRAME_BYTES: u64 = 1 << 20;
const MAX_INLINING_DEPTH: u32 = 64;
/// The flags of all known releases.
const ALL_FLAGS: u32 = 0xf;
const TABLE_COUNT: u32 = 8;
/// The kind of a loop's safepoint at which a running method can also move into this code.
const ENTRY_FROM_INTERPRETER: u32 = 1;

mod stack_map {
    pub const KIND: usize = 0;
    pub const NATIVE_PC: usize = 1;
    pub const DEX_PC: usize = 2;
    pub const INLINE_INFO: usize = 5;
}

mod inline_info {
    /// It has no value in the innermost method's row.
    pub const HAS_MORE: usize = 0;
    pub const DEX_PC: usize = 1;
    pub const METHOD_INFO: usize = 2;
    pub const ART_METHOD_HIGH: usize = 3;
    pub const ART_METHOD_LOW: usize = 4;
}

mod method_info {
    pub const METHOD: usize = 0;
    /// It has a value if the file is on the boot class path.
    pub const IS_BOOT: usize = 1;
    pub const DEX_FILE: usize = 2;
}

/// One method's machine code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CodeInfo {
    pub isa: Isa,
    pub start: u64,
    pub end: u64,
    /// With the return address. 0 if the method makes no frame.
    pub frame_bytes: u64,
    /// A bit for each general register that the frame saves, by ART's numbers.
    pub saved_registers: u32,
    /// How many registers the bytecode has.
    pub dex_registers: u32,
    stack_maps: BitTable,
    inline_infos: BitTable,
    method_infos: BitTable,
}

/// A place at which ART can stop the code.
#[derive(Clone, Copy)]
pub struct Safepoint {
    /// The address after the call or load.
    pub address: u64,
    row: u32,
}

/// How compiled code refers to a method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MethodRef {
    /// The one whose frame it is.
    Compiled,
    /// The address of an `ArtMethod`, as the JIT gives it.
    Runtime(u64),
    /// By its index in the compiled method's dex file.
    SameFile(u32),
    /// By its index in another dex file of the same APK.
    SiblingFile(u32),
    /// By its index in the file that has this place on the boot class path.
    BootFile { file: u32, method: u32 },
}

/// A method that is running, in its own frame or inlined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scope {
    pub method: MethodRef,
    pub dex_pc: Option<u32>,
}

/// The registers that a frame may save. The highest stands for the return address.
fn callee_saved(isa: Isa) -> u32 {
    match isa {
        Isa::X86_64 => 0x1_f028,
        Isa::Aarch64 => 0x7ff8_0000,
        Isa::Arm => 0x4ff0,
    }
}

pub fn instruction_alignment(isa: Isa) -> u64 {
    match isa {
        Isa::X86_64 => 1,
        Isa::Aarch64 => 4,
        Isa::Arm => 2,
    }
}

/// Where a piece of compiled code may have its parts.
#[derive(Clone)]
pub struct Bounds {
    pub layout: ArtLayout,
    pub isa: Isa,
    /// Holds every `CodeInfo`. The code comes after it.
    pub data: Range<u64>,
}

impl CodeInfo {
    /// That of the code that begins at `start`. `None` if none does, or it is damaged.
    #[inline(never)]
    pub fn at(memory: &mut dyn Memory, bounds: &Bounds, start: u64) -> Option<Self> {
        const HAS_CODE_INFO: u64 = 1 << 30;
        const NEEDS_DEOPTIMIZING: u64 = 1 << 31;
        let mut before = |bytes| Cursor::new(&mut &mut *memory, start - bytes).unsigned(4);
        let last = before(4)?;
        let (offset, size_in_header) = match bounds.layout.method_header {
            MethodHeader::OffsetAndSize => (before(8)?, Some(last & !NEEDS_DEOPTIMIZING)),
            MethodHeader::FlaggedOffset => ((last & !NEEDS_DEOPTIMIZING) ^ HAS_CODE_INFO, None),
            MethodHeader::Offset => (last, None),
        };
        let address = start.checked_sub(offset).filter(|address| bounds.data.contains(address))?;

        let (mut at, mut numbers) = (BitAddress::of_byte(address), [0; 7]);
        if let Some(size) = size_in_header {
            at.take_numbers(memory, &mut numbers[1..]).ok()?;
            (numbers[0], numbers[1]) = (numbers[1], size as u32);
        } else {
            at.take_numbers(memory, &mut numbers).ok()?;
        }
        let [flags, size, frame, saved_registers, _saved_floats, dex_registers, tables] = numbers;
        let frame_bytes = u64::from(frame) * STACK_ALIGNMENT;
        let allowed = callee_saved(bounds.isa);
        let is_sound = flags <= ALL_FLAGS
            && (1..=MAX_CODE_BYTES).contains(&size.into())
            && frame_bytes <= MAX_FRAME_BYTES
            && saved_registers & !allowed == 0
            && (frame_bytes == 0 || saved_registers >> allowed.ilog2() == 1)
            && dex_registers <= u16::MAX.into()
            && tables >> TABLE_COUNT & !tables == 0
            && (frame_bytes != 0 || tables == 0);
        ensure!(is_sound);

        let method_columns = if bounds.layout.inlines_across_files { 3 } else { 1 };
        let mut found = [BitTable::default(); 5];
        for (index, columns) in [8, 2, 1, 6, method_columns].into_iter().enumerate() {
            if tables >> index & 1 == 0 {
                continue;
            }
            // A table that an earlier method has too is only referred to.
            let (mut shared, mut distance) = (at, [0]);
            let is_shared = tables >> TABLE_COUNT >> index & 1 == 1;
            if is_shared {
                at.take_numbers(memory, &mut distance).ok()?;
                shared.0 = shared.0.checked_sub(distance[0].into())?;
                ensure!(bounds.data.contains(&(shared.0 / 8)));
            }
            let place = if is_shared { &mut shared } else { &mut at };
            found[index] = BitTable::take(memory, place, columns)?;
            ensure!(place.0 / 8 <= bounds.data.end);
        }
        let [stack_maps, _, _, inline_infos, method_infos] = found;
        let info = Self {
            isa: bounds.isa,
            start,
            end: start + u64::from(size),
            frame_bytes,
            saved_registers,
            dex_registers,
            stack_maps,
            inline_infos,
            method_infos,
        };
        let last_row = stack_maps.rows.checked_sub(1);
        last_row.is_none_or(|row| info.address_in(memory, row).is_some()).then_some(info)
    }

    /// Only such a method can be stopped, and so only its frame is sure to name it.
    pub fn has_safepoints(&self) -> bool {
        self.stack_maps.rows != 0
    }

    /// A stub that calls a native method has a frame, and no bytecode.
    pub fn is_jni_stub(&self) -> bool {
        !self.has_safepoints() && self.frame_bytes != 0 && self.dex_registers == 0
    }

    /// Whether it was compiled to take over from the interpreter in the middle of a loop.
    pub fn takes_over(&self, memory: &mut dyn Memory) -> bool {
        let mut kinds =
            (0..self.stack_maps.rows).map(|row| self.stack_maps.cell(memory, row, stack_map::KIND));
        kinds.any(|kind| kind == Some(Some(ENTRY_FROM_INTERPRETER)))
    }

    fn address_in(&self, memory: &mut dyn Memory, row: u32) -> Option<u64> {
        let units = self.stack_maps.cell(memory, row, stack_map::NATIVE_PC)??;
        let address = self.start + u64::from(units) * instruction_alignment(self.isa);
        (address <= self.end).then_some(address)
    }

    /// The last safepoint before the address, and the first at or after it. `None` for damage.
    #[inline(never)]
    pub fn safepoints_around(
        &self,
        memory: &mut dyn Memory,
        address: u64,
    ) -> Option<[Option<Safepoint>; 2]> {
        let mut earlier = None;
        for row in 0..self.stack_maps.rows {
            // Other kinds mark a catch block, or serve a debugger.
            if let None | Some(ENTRY_FROM_INTERPRETER) =
                self.stack_maps.cell(memory, row, stack_map::KIND)?
            {
                let safepoint = Safepoint { address: self.address_in(memory, row)?, row };
                if safepoint.address >= address {
                    return Some([earlier, Some(safepoint)]);
                }
                earlier = Some(safepoint);
            }
        }
        Some([earlier, None])
    }

    /// The methods that are running there, the outermost first. `None` for damage.
    pub fn scopes(&self, memory: &mut dyn Memory, safepoint: Safepoint) -> Option<Vec<Scope>> {
        let dex_pc = self.stack_maps.cell(memory, safepoint.row, stack_map::DEX_PC)?;
        let mut scopes = vec![Scope { method: MethodRef::Compiled, dex_pc }];
        let Some(first) = self.stack_maps.cell(memory, safepoint.row, stack_map::INLINE_INFO)?
        else {
            return Some(scopes);
        };
        for row in first..first.checked_add(MAX_INLINING_DEPTH)? {
            // Only `String.charAt` has none, where it throws, and its reference is of no use.
            let dex_pc @ Some(_) = self.inline_infos.cell(memory, row, inline_info::DEX_PC)? else {
                return Some(scopes);
            };
            scopes.push(Scope { method: self.inlined_method(memory, row)?, dex_pc });
            if self.inline_infos.cell(memory, row, inline_info::HAS_MORE)?.is_none() {
                return Some(scopes);
            }
        }
        None
    }

    fn inlined_method(&self, memory: &mut dyn Memory, row: u32) -> Option<MethodRef> {
        if let Some(low) = self.inline_infos.cell(memory, row, inline_info::ART_METHOD_LOW)? {
            let high = self.inline_infos.cell(memory, row, inline_info::ART_METHOD_HIGH)??;
            return Some(MethodRef::Runtime(u64::from(high) << 32 | u64::from(low)));
        }
        let row = self.inline_infos.cell(memory, row, inline_info::METHOD_INFO)??;
        let mut cell = |column| self.method_infos.cell(memory, row, column);
        let method = cell(method_info::METHOD)??;
        Some(match (cell(method_info::IS_BOOT)?, cell(method_info::DEX_FILE)?) {
            (_, None) => MethodRef::SameFile(method),
            (None, Some(_)) => MethodRef::SiblingFile(method),
            (Some(_), Some(file)) => MethodRef::BootFile { file, method },
        })
    }
}
