//! Redirects the calls that a loaded library makes to a function of another.
//!
//! Such calls go through the library's table of PLT slots, which Android's loader fills at once and
//! makes read-only. A slot is known by the address that it holds. So no symbol is read, and a slot
//! that other code has redirected is left as it is. So are pointers to the function, which their
//! library may compare, or use to find libc.
//!
//! glibc fills a slot only at its first call, so there a slot is known by its relocation's symbol.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use stackbeat_engine::is_art_library;
use stackbeat_sampler::arch::guarded_store;
use stackbeat_sampler::sys;
use stackbeat_sampler::unwind::loader;

const DT_PLTRELSZ: usize = 2;
const DT_PLTGOT: usize = 3;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
/// The kinds of relocation that fill a slot: `GLOB_DAT` and `JUMP_SLOT`.
const SLOT_KINDS: [u64; 2] = if cfg!(target_arch = "x86_64") { [6, 7] } else { [1025, 1026] };
const PT_GNU_RELRO: u32 = 0x6474_e552;
const READ_AND_WRITE: u32 = 6;
const WORD_BYTES: usize = size_of::<usize>();
/// The table starts with words that the loader keeps for itself.
const RESERVED_SLOTS: usize = 3;
/// Only the 64-bit ABIs have an addend in a relocation.
const RELOCATION_BYTES: usize = if WORD_BYTES == 8 { 24 } else { 8 };

#[cfg(target_pointer_width = "64")]
type Segment = libc::Elf64_Phdr;
#[cfg(target_pointer_width = "32")]
type Segment = libc::Elf32_Phdr;

/// `Elf64_Sym`, which the libc crate lacks for Android.
#[repr(C)]
struct Symbol {
    name: u32,
    _kind_and_visibility: [u8; 2],
    section: u16,
    _address_and_size: [u64; 2],
}

/// The start of `dl_phdr_info`. Before Android 11 that is all of it, and on 32 bits less aligned.
#[repr(C)]
struct LibraryInfo {
    bias: usize,
    path: *const c_char,
    segments: *const Segment,
    count: u16,
}

/// Why a library's threads cannot be followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It does not import the function.
    NoImport,
    /// Its imports cannot be written.
    Protected,
    /// The process has no pthread key left.
    NoThreadKey,
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::NoImport => "the runtime's import of pthread_create is hooked or absent",
            Self::Protected => "the runtime's import of pthread_create cannot be changed",
            Self::NoThreadKey => "the process has no pthread key left",
        })
    }
}

/// A library that cannot be unloaded while this exists.
pub(crate) struct LoadedLibrary<'a> {
    path: &'a [u8],
    bias: usize,
    segments: &'a [Segment],
}

fn page_bytes() -> usize {
    loader::page_bytes() as usize
}

/// Some libraries hide their own headers from the process.
fn is_readable(range: &Range<usize>) -> bool {
    let pages = range.start / page_bytes()..range.end.div_ceil(page_bytes());
    pages.into_iter().all(|page| page != 0 && sys::is_readable((page * page_bytes()) as u64))
}

fn is_writable(slot: &AtomicUsize) -> bool {
    const OR_WITH_ZERO: usize = 2 << 28;
    let (word, operation) =
        (slot.as_ptr() as usize, libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG);
    let arguments = [word, operation as usize, 0, 0, word, OR_WITH_ZERO];
    // SAFETY: the kernel's atomic operation changes no bit, and nobody waits on a slot.
    unsafe { sys::call(libc::SYS_futex, arguments) }.is_ok()
}

impl LoadedLibrary<'_> {
    /// Visits the libraries of every linker namespace. The loader's lock is held meanwhile, so
    /// visits never overlap, and `visit` must not allocate: an allocator may want that lock.
    pub(crate) fn each<F: FnMut(&LoadedLibrary)>(mut visit: F) {
        unsafe extern "C" fn call<F: FnMut(&LoadedLibrary)>(
            info: *mut libc::dl_phdr_info,
            _: usize,
            visit: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes a library that stays until this returns, with a
            // terminated name or none. `each` passes its closure.
            unsafe {
                let LibraryInfo { bias, path, segments, count } = *info.cast();
                let (start, count) = (segments as usize, usize::from(count));
                if count != 0 && is_readable(&(start..start + count * size_of::<Segment>())) {
                    let path = if path.is_null() { c"" } else { CStr::from_ptr(path) };
                    (*visit.cast::<F>())(&LoadedLibrary {
                        path: path.to_bytes(),
                        bias,
                        segments: std::slice::from_raw_parts(segments, count),
                    });
                }
            }
            0
        }
        // SAFETY: `call` takes a closure of this type.
        unsafe { libc::dl_iterate_phdr(Some(call::<F>), (&raw mut visit).cast()) };
    }

    pub(crate) fn is_art(&self) -> bool {
        is_art_library(self.path)
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = (&Segment, Range<usize>)> {
        self.segments.iter().filter(move |segment| segment.p_type == kind).map(|segment| {
            let start = self.bias.wrapping_add(segment.p_vaddr as usize);
            (segment, start..start.wrapping_add(segment.p_memsz as usize))
        })
    }

    pub(crate) fn holds(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|(_, range)| range.contains(&address))
    }

    fn words(&self, range: Range<usize>) -> Option<&[AtomicUsize]> {
        let (start, count) = (range.start as *const AtomicUsize, range.len() / WORD_BYTES);
        let is_sound = count != 0 && start.is_aligned() && is_readable(&range);
        // SAFETY: the words are readable and stay mapped. Relaxed loads of a word's size are
        // allowed on read-only memory.
        is_sound.then(|| unsafe { std::slice::from_raw_parts(start, count) })
    }

    fn dynamic_value(&self, wanted: usize) -> Option<usize> {
        let (entries, _) = self.words(self.segments(libc::PT_DYNAMIC).next()?.1)?.as_chunks();
        let entries = entries.iter().map(|[tag, value]| (tag.load(Relaxed), value.load(Relaxed)));
        Some(entries.take_while(|&(tag, _)| tag != 0).find(|&(tag, _)| tag == wanted)?.1)
    }

    fn dynamic_address(&self, wanted: usize) -> Option<usize> {
        let value = self.dynamic_value(wanted)?;
        // glibc adds the bias in place, and bionic does not.
        Some(if self.holds(value) { value } else { value.wrapping_add(self.bias) })
    }

    /// The most room that its thread-local storage can take.
    pub(crate) fn thread_local_bytes(&self) -> usize {
        self.segments(libc::PT_TLS).map(|(it, range)| range.len() + it.p_align as usize).sum()
    }

    /// The name of each function that it imports, and the address of its slot. Only for 64 bits.
    pub(crate) fn imports(&self) -> Option<impl Iterator<Item = (&CStr, usize)>> {
        let symbols = self.dynamic_address(DT_SYMTAB).filter(|_| WORD_BYTES == 8)?;
        let names = self.dynamic_address(DT_STRTAB)?;
        let tables = [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)].map(|(table, bytes)| {
            let start = self.dynamic_address(table)?;
            self.words(start..start.checked_add(self.dynamic_value(bytes)?)?)
        });
        let relocations = tables.into_iter().flatten().flat_map(|it| it.as_chunks().0);
        Some(relocations.filter_map(move |[offset, info, _]| {
            let fills_slot = |info: &u64| SLOT_KINDS.contains(&(info & u64::from(u32::MAX)));
            let info = Some(info.load(Relaxed) as u64).filter(fills_slot)?;
            // SAFETY: the loader has followed, or will follow, this relocation to the same symbol.
            let (symbol, name) = unsafe {
                let symbol = &*(symbols as *const Symbol).add((info >> 32) as usize);
                (symbol, CStr::from_ptr((names + symbol.name as usize) as *const c_char))
            };
            (symbol.section == 0).then(|| (name, self.bias.wrapping_add(offset.load(Relaxed))))
        }))
    }

    /// Sends each imported function for which `choose` gives an address to that.
    pub(crate) fn redirect_named(&self, choose: impl Fn(&CStr) -> Option<usize>) {
        for (name, address) in self.imports().into_iter().flatten() {
            if let Some(new) = choose(name)
                && let Some([slot]) = self.words(address..address + WORD_BYTES)
            {
                let _ = self.overwrite(slot, slot.load(Relaxed), new);
            }
        }
    }

    fn slots(&self) -> Option<&[AtomicUsize]> {
        let table = self.dynamic_address(DT_PLTGOT)?;
        let count = RESERVED_SLOTS + self.dynamic_value(DT_PLTRELSZ)? / RELOCATION_BYTES;
        let end = table.checked_add(count * WORD_BYTES)?;
        self.segments(libc::PT_LOAD)
            .find(|(segment, range)| {
                segment.p_flags == READ_AND_WRITE && range.start <= table && end <= range.end
            })
            .and_then(|_| self.words(table..end))
    }

    /// Sends the calls of the function at `old` to that at `new`, unless they go there already.
    pub(crate) fn redirect(&self, old: usize, new: usize) -> Result<(), Refusal> {
        let slots = self.slots().filter(|_| old != 0).ok_or(Refusal::NoImport)?;
        let holding = |address| slots.iter().find(|slot| slot.load(Relaxed) == address);
        let Some(slot) = holding(old) else {
            return holding(new).map(drop).ok_or(Refusal::NoImport);
        };
        self.overwrite(slot, old, new)
    }

    fn overwrite(&self, slot: &AtomicUsize, old: usize, new: usize) -> Result<(), Refusal> {
        // In Android's 16 KB compatibility mode, the table is in one mapping with the code.
        if self.segments(libc::PT_LOAD).any(|(it, _)| (it.p_align as usize) < page_bytes()) {
            return Err(Refusal::Protected);
        }
        let was_writable = is_writable(slot);
        // Only glibc lists a library that it is still relocating, and is about to protect.
        let address = slot.as_ptr() as usize;
        if was_writable
            && !cfg!(target_os = "android")
            && self.segments(PT_GNU_RELRO).any(|(_, range)| range.contains(&address))
        {
            return Err(Refusal::Protected);
        }
        let page = address & !(page_bytes() - 1);
        // SAFETY: the page is in a segment of data, and ends with the access that it had. Both
        // functions take the same arguments, so callers of the slot may meet either.
        unsafe {
            let protect = |access: c_int| {
                sys::call(libc::SYS_mprotect, [page, page_bytes(), access as usize])
            };
            if !was_writable {
                protect(libc::PROT_READ | libc::PROT_WRITE).map_err(|_| Refusal::Protected)?;
            }
            // A hooking library may protect the page again at any moment.
            let is_stored = slot.load(Relaxed) == old && guarded_store(slot.as_ptr(), new);
            if !was_writable {
                let _ = protect(libc::PROT_READ);
            }
            if is_stored { Ok(()) } else { Err(Refusal::Protected) }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::Profiler;
    use stackbeat_sampler::arch::guarded_store;

    #[test]
    fn a_store_to_a_protected_page_fails_and_does_no_harm() {
        static READ_ONLY: usize = 7;
        if std::env::var_os("IN_CHILD").is_none() {
            let mut child = std::process::Command::new("timeout");
            child
                .arg("60")
                .arg(std::env::current_exe().unwrap())
                .arg("a_store_to_a_protected_page");
            let output = child.env("IN_CHILD", "1").output().unwrap();
            return assert!(
                String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"),
                "{output:?}"
            );
        }
        let _has_fault_handler = Profiler::builder().start().unwrap();
        let mut writable = 7;
        // SAFETY: one word is ours, and the other cannot change.
        let stored = [&raw mut writable, (&raw const READ_ONLY).cast_mut()]
            .map(|word| unsafe { guarded_store(word, 8) });
        assert_eq!((stored, writable), ([true, false], 8));
    }
}
