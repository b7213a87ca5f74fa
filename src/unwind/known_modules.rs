//! Where the modules met so far lie in this process.
//!
//! Nothing tells us of `dlclose`. Instead each walk checks once that a module which can be unloaded
//! is still the same one. If not, its entry's tag changes, and its cached rules lapse with that.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::cache::CheckedWord;
use super::cfi::GoTables;
use super::frame_word::NativeFrame;
use super::identify::{PATH_BYTES, register};
use super::isa::Isa;
use super::loader::{self, LoadedModule};
use super::seqlock::Seqlock;
use super::{Memory, Registry, cache};
use crate::arch::guarded_load;
use crate::sys;

const INDEX_BITS: u32 = 10;
const CAPACITY: usize = 1 << INDEX_BITS;
const GENERATION_BITS: u32 = 14;

/// The values of [`KnownModule::probe`] that are not the address of a build id.
const PERMANENT: u64 = 0;
const NO_BUILD_ID: u64 = 1;

/// An entry's generation above its index.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tag(pub u32);

#[derive(Clone, Copy)]
pub struct KnownModule {
    pub tag: Tag,
    start: u64,
    end: u64,
    /// See [`NativeFrame::addend`].
    pub addend: u64,
    /// See [`Image::unwind_table`](super::Image::unwind_table).
    pub unwind_table: u64,
    /// The module is still there for as long as this address holds `fingerprint`.
    probe: u64,
    fingerprint: u64,
}

// SAFETY: these are all atomic integers.
static ENTRIES: [Seqlock; CAPACITY] = unsafe { core::mem::zeroed() };
/// By entry, once they have been looked for. The key is the module's tag.
// SAFETY: these are all atomic integers.
static GO_TABLES: [CheckedWord; CAPACITY] = unsafe { core::mem::zeroed() };
/// How many modules have been added. Once the table is full, the oldest are replaced.
static ADDED: AtomicUsize = AtomicUsize::new(0);

fn tag_of(index: usize, version: u64) -> Tag {
    Tag((((version / 2) % (1 << GENERATION_BITS)) << INDEX_BITS) as u32 | index as u32)
}

#[inline]
fn read(index: usize) -> Option<KnownModule> {
    let (version, fields) = ENTRIES.get(index)?.read()?;
    let [start, end, addend, unwind_table, probe, fingerprint] = fields;
    let tag = tag_of(index, version);
    (end != 0).then_some(KnownModule { tag, start, end, addend, unwind_table, probe, fingerprint })
}

/// Returns the entry's new tag; `None` if another thread is writing it.
fn write(index: usize, fields: [u64; 6]) -> Option<Tag> {
    Some(tag_of(index, ENTRIES.get(index)?.write(fields)?))
}

fn in_use() -> impl Iterator<Item = KnownModule> {
    (0..ADDED.load(Relaxed).min(CAPACITY)).filter_map(read)
}

/// Call while no walk runs. Module ids belong to one recording.
pub fn forget_all() {
    in_use().for_each(|module| module.retire());
}

impl KnownModule {
    /// Holds no address, and has a tag that no entry has.
    pub const NONE: Self = Self {
        tag: Tag(u32::MAX),
        start: 0,
        end: 0,
        addend: 0,
        unwind_table: 0,
        probe: PERMANENT,
        fingerprint: 0,
    };

    #[inline]
    pub fn holds(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }

    /// The module that the cached rule for `address` names, if it is still there.
    #[inline]
    pub fn with_tag(memory: &mut impl Memory, tag: Tag, address: u64) -> Option<Self> {
        read(tag.0 as usize % CAPACITY)
            .filter(|module| module.tag == tag && module.confirm(memory, address))
    }

    /// The module that holds `address`, which is added if it is new.
    #[inline(never)]
    pub fn at(registry: &dyn Registry, memory: &mut impl Memory, address: u64) -> Option<Self> {
        in_use()
            .find(|module| module.holds(address) && module.confirm(memory, address))
            .or_else(|| Self::add(registry, memory, address))
    }

    fn add(registry: &dyn Registry, memory: &mut impl Memory, address: u64) -> Option<Self> {
        let loaded = loader::find(memory, address)?;
        let image = loaded.image;
        let (probe, fingerprint) = if loaded.is_permanent(memory) {
            (PERMANENT, 0)
        } else if image.build_id_length >= 8 {
            (image.build_id, memory.word(image.build_id)?)
        } else {
            (NO_BUILD_ID, fingerprint_of(memory, &loaded)?)
        };
        let id = register(registry, memory, &loaded);
        let addend = id.map_or(0, |id| NativeFrame::addend(id, image.bias));
        let (start, end, unwind_table) = (image.start, image.end, image.unwind_table());
        let fields = [start, end, addend, unwind_table, probe, fingerprint];
        let tag =
            (0..CAPACITY).find_map(|_| write(ADDED.fetch_add(1, Relaxed) % CAPACITY, fields))?;
        Some(Self { tag, start, end, addend, unwind_table, probe, fingerprint })
    }

    #[inline(never)]
    pub fn go_tables(&self, memory: &mut impl Memory) -> Option<GoTables> {
        let (cell, key) = (GO_TABLES.get(self.tag.0 as usize % CAPACITY)?, self.tag.0.into());
        if cell.get(key).is_none() {
            let image = loader::find(memory, self.start)?.image;
            cell.put(key, GoTables::find(Isa::HOST, memory, &image).0);
        }
        cell.get(key).map(GoTables)
    }

    /// Whether the module is still at the frame's `address`. If it is not, the entry goes.
    #[inline]
    fn confirm(&self, memory: &mut impl Memory, address: u64) -> bool {
        self.probe == PERMANENT || self.check_fingerprint(memory, address)
    }

    /// Only the library that now holds the frame stays mapped. If that is another, the old
    /// one's first page may belong to a third, which is being unloaded, so it must not be read.
    #[inline(never)]
    fn check_fingerprint(&self, memory: &mut impl Memory, address: u64) -> bool {
        let seen = match self.probe {
            NO_BUILD_ID => {
                loader::find(memory, address).and_then(|now| fingerprint_of(memory, &now))
            }
            build_id => match sys::memory_equals(build_id as usize, self.fingerprint as u32) {
                Some(true) => guarded_load(build_id),
                Some(false) => None,
                None => memory.word(build_id),
            },
        };
        let is_there = seen == Some(self.fingerprint);
        if !is_there {
            self.retire();
        }
        is_there
    }

    fn retire(&self) {
        write(self.tag.0 as usize % CAPACITY, [0; 6]);
    }
}

/// The fingerprint of a module with no build id: a hash of its name and layout.
#[inline(never)]
fn fingerprint_of(memory: &mut impl Memory, loaded: &LoadedModule) -> Option<u64> {
    let image = &loaded.image;
    let layout = image.start ^ image.end.rotate_left(21) ^ image.unwind_table().rotate_left(42);
    let mut buffer = [0; PATH_BYTES];
    let name = loaded.name(memory, &mut buffer)?;
    Some(name.iter().fold(layout, |hash, &byte| cache::mix(hash, byte.into())))
}
