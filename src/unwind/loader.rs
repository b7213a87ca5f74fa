//! Asks the dynamic loader what lies at an address, without taking its lock.

use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::Memory;
use super::image::{FileHeader, Image};
use super::isa::Isa;
use crate::arch::PAGE;

const WORD: u64 = Isa::HOST.word_bytes();
const DT_DEBUG: u64 = 21;
const DT_FLAGS_1: u64 = 0x6fff_fffb;
const NEVER_UNLOADED: u64 = 8;
/// How far above its bias a library can start.
const LARGEST_FIRST_ADDRESS: u64 = 4 << 20;
/// Bounds a walk of the loader's list, which may be changing.
const MAX_LINKS: usize = 8192;
/// glibc's link map has its program headers within this many words.
const LINK_MAP_WORDS: u64 = 160;

/// Offsets in `struct link_map`.
mod link {
    use super::WORD;

    pub const BIAS: u64 = 0;
    pub const NAME: u64 = WORD;
    pub const DYNAMIC: u64 = 2 * WORD;
    pub const NEXT: u64 = 3 * WORD;
}

/// What is learnt of the process before the first sample. 0 stands for none.
#[derive(Default)]
pub struct LoaderInfo<T> {
    /// `_dl_find_object`, which glibc has from 2.35.
    pub find_object: T,
    pub program_headers: T,
    pub program_header_count: T,
    pub interpreter: T,
    pub vdso: T,
    pub page_bytes: T,
    /// The stack pointer with which the process began.
    pub first_stack_pointer: T,
}

// SAFETY: these are all atomic integers.
static LOADER_INFO: LoaderInfo<AtomicU64> = unsafe { core::mem::zeroed() };

/// # Safety
/// `find_object` must be 0 or that function.
pub unsafe fn learn(facts: LoaderInfo<u64>) {
    LOADER_INFO.find_object.store(facts.find_object, Relaxed);
    LOADER_INFO.program_headers.store(facts.program_headers, Relaxed);
    LOADER_INFO.program_header_count.store(facts.program_header_count, Relaxed);
    LOADER_INFO.interpreter.store(facts.interpreter, Relaxed);
    LOADER_INFO.vdso.store(facts.vdso, Relaxed);
    LOADER_INFO.page_bytes.store(facts.page_bytes, Relaxed);
    LOADER_INFO.first_stack_pointer.store(facts.first_stack_pointer, Relaxed);
}

/// The size of the kernel's pages.
pub fn page_bytes() -> u64 {
    LOADER_INFO.page_bytes.load(Relaxed).max(PAGE)
}

/// The stack pointer with which the process began, or 0.
pub fn first_stack_pointer() -> u64 {
    LOADER_INFO.first_stack_pointer.load(Relaxed)
}

/// Whether the kernel's program is the loader itself, as after `ld.so ./app`.
pub(super) fn is_run_by_loader() -> bool {
    LOADER_INFO.interpreter.load(Relaxed) == 0
}

/// The address of the main program's program headers, and their number.
pub fn program_headers() -> [u64; 2] {
    [&LOADER_INFO.program_headers, &LOADER_INFO.program_header_count].map(|it| it.load(Relaxed))
}

/// Whether a frame with this stack pointer is the process's entry point.
pub(super) fn is_entry_frame(stack_pointer: u64) -> bool {
    LOADER_INFO.first_stack_pointer.load(Relaxed).abs_diff(stack_pointer) <= 16
}

#[derive(Clone, Copy)]
pub enum ModuleKind {
    Program,
    Vdso,
    Library { link_map: u64 },
}

pub struct LoadedModule {
    pub image: Image,
    pub kind: ModuleKind,
}

pub fn find(memory: &mut impl Memory, address: u64) -> Option<LoadedModule> {
    let library = match LOADER_INFO.find_object.load(Relaxed) {
        0 => program(memory).and_then(|program| search_links(memory, &program, address)),
        function => Some(ask_glibc(function, address)?),
    };
    let vdso = LOADER_INFO.vdso.load(Relaxed);
    let holding = |image: Option<Image>, kind| {
        image.filter(|image| image.holds(address)).map(|image| LoadedModule { image, kind })
    };
    if address.wrapping_sub(vdso) < 8 * PAGE
        && let Some(loaded) = holding(Image::at(memory, vdso), ModuleKind::Vdso)
    {
        return Some(loaded);
    }
    holding(program(memory), ModuleKind::Program).or_else(|| {
        let (header, link_map) = library?;
        holding(library_image(memory, header, link_map), ModuleKind::Library { link_map })
    })
}

/// Whether the image is a main program, which leads to the loader's list.
pub fn has_list(memory: &mut impl Memory, image: &Image) -> bool {
    image.dynamic_value(memory, DT_DEBUG).is_some_and(|debug| debug != 0)
}

/// Finds a library of any process, in the list that its main program leads to.
pub fn find_in_list(
    memory: &mut impl Memory,
    program: &Image,
    address: u64,
) -> Option<LoadedModule> {
    let (header, link_map) = search_links(memory, program, address)?;
    let image = library_image(memory, header, link_map)?;
    Some(LoadedModule { image, kind: ModuleKind::Library { link_map } })
}

/// patchelf and BOLT move the program headers to a new segment, whose address the file's header does
/// not tell. glibc's link map has it, in private fields: `l_phdr`, and then `l_entry` and `l_phnum`.
fn library_image(memory: &mut impl Memory, header: u64, link_map: u64) -> Option<Image> {
    let FileHeader { entry, table_offset, count, .. } = FileHeader::at(memory, header)?;
    let mut field = |index: u64| Isa::HOST.word(memory, link_map.wrapping_add(index * WORD));
    let bias = field(link::BIAS / WORD)?;
    let places = 0..if table_offset < PAGE { 0 } else { LINK_MAP_WORDS };
    let moved = places.into_iter().find_map(|index| {
        ensure!(
            field(index + 1)? == entry.wrapping_add(bias) && field(index + 2)? & 0xffff == count
        );
        field(index)
    });
    match moved {
        Some(table) => Image::with_bias(memory, (table, count), bias),
        None => Image::at(memory, header),
    }
}

fn program(memory: &mut impl Memory) -> Option<Image> {
    let [table, count] = program_headers();
    Image::with_table(memory, table, count)
}

/// The object's first address and its link map.
fn ask_glibc(function: u64, address: u64) -> Option<(u64, u64)> {
    #[repr(C)]
    #[derive(Default)]
    struct Found {
        flags: u64,
        start: usize,
        end: usize,
        link_map: usize,
        rest: [u64; 12],
    }
    type FindObject = unsafe extern "C" fn(*const c_void, *mut Found) -> c_int;
    let mut found = Found::default();
    // SAFETY: `learn` was promised this function. It is async-signal-safe, and fills at most that.
    let status = unsafe {
        let find_object = core::mem::transmute::<usize, FindObject>(function as usize);
        find_object(address as *const _, &mut found)
    };
    (status == 0).then_some((found.start as u64, found.link_map as u64))
}

/// Each link map with its bias and dynamic section, in the order of loading, as far as the list can
/// be read.
fn links(memory: &mut impl Memory, program: &Image) -> impl Iterator<Item = (u64, u64, u64)> {
    let mut next = program.dynamic_value(memory, DT_DEBUG).map(|debug| debug.wrapping_add(WORD));
    (0..MAX_LINKS).map_while(move |_| {
        let link_map = Isa::HOST.word(memory, next?)?;
        next = Some(link_map.wrapping_add(link::NEXT));
        let mut field = |offset| Isa::HOST.word(memory, link_map.wrapping_add(offset));
        Some((link_map, field(link::BIAS)?, field(link::DYNAMIC).unwrap_or(0)))
    })
}

/// The same as `ask_glibc`, from the list that debuggers read. bionic has only that.
///
/// A library starts at its bias, except that Android 7's own start higher up, so that their bias can
/// lie in a neighbour. These are told by their dynamic sections, which follow their code.
fn search_links(memory: &mut impl Memory, program: &Image, address: u64) -> Option<(u64, u64)> {
    let (mut by_bias, mut by_dynamic) = (None, None);
    for (link_map, bias, dynamic) in links(memory, program).filter(|&(_, bias, _)| bias <= address)
    {
        by_bias = by_bias.max(Some((bias, link_map)));
        if dynamic > address && by_dynamic.is_none_or(|(nearest, _, _)| dynamic < nearest) {
            by_dynamic = Some((dynamic, bias, link_map));
        }
    }
    let mut starts_at = |header, bias, link_map| {
        let image = library_image(memory, header, link_map);
        image.is_some_and(|image| image.bias == bias && image.holds(address))
    };
    by_bias.filter(|&(bias, link_map)| starts_at(bias, bias, link_map)).or_else(|| {
        let (_, bias, link_map) = by_dynamic?;
        let pages = 0..=(address - bias).min(LARGEST_FIRST_ADDRESS) / PAGE;
        let header = pages
            .map(|page| bias + page * PAGE)
            .find(|&header| starts_at(header, bias, link_map))?;
        Some((header, link_map))
    })
}

impl LoadedModule {
    /// Whether it can never be unloaded. What precedes the loader in its own list came at start-up.
    pub(super) fn is_permanent(&self, memory: &mut impl Memory) -> bool {
        let ModuleKind::Library { link_map: wanted } = self.kind else { return true };
        // bionic's linker comes second, but the libraries at the root of every stack have this flag.
        if cfg!(target_os = "android")
            && self.image.dynamic_value(memory, DT_FLAGS_1).unwrap_or(0) & NEVER_UNLOADED != 0
        {
            return true;
        }
        let interpreter = LOADER_INFO.interpreter.load(Relaxed);
        let Some(program) = program(memory) else { return false };
        let first = links(memory, &program)
            .find(|&(link_map, bias, _)| link_map == wanted || bias == interpreter);
        interpreter != 0 && first.is_some_and(|(link_map, ..)| link_map == wanted)
    }

    /// The name that it was loaded by, as far as that fits in `buffer`.
    pub fn name<'b>(&self, memory: &mut impl Memory, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        let name = match self.kind {
            ModuleKind::Program => return Some(b""),
            ModuleKind::Vdso => return Some(b"[vdso]"),
            ModuleKind::Library { link_map } => {
                Isa::HOST.word(memory, link_map.wrapping_add(link::NAME))?
            }
        };
        let mut length = 0;
        for byte in buffer.iter_mut() {
            *byte = memory.byte(name.wrapping_add(length as u64))?;
            if *byte == 0 {
                break;
            }
            length += 1;
        }
        buffer.get(..length)
    }
}
