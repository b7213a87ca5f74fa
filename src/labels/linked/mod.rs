//! The labels of a recorded program that links the library, as the preload library holds them.
//!
//! Each copy of the library tells of its sets as it makes them, and of the word in which each thread
//! keeps the id of its own. So applying a set stays one store. Nothing goes to the recorder until a
//! thread is sampled: its handler then copies the set's text beside the stack, and in quiet mode the
//! recorder reads it from outside. A forked child inherits it all.

mod lookup;
mod store;
pub mod text;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::recorder_link::LibraryId;
use super::thread_map::ThreadMap;
use crate::channel::Channel;
use crate::units::Tid;
pub use lookup::{Lost, SampledThread, read_text};
use store::SetStore;

/// So many copies of the library in one process can have labels.
pub const MAX_LIBRARIES: usize = 4;

/// The recorder reads this from outside, as words.
#[repr(C)]
struct Tables {
    /// A bit for each library that has made a set.
    with_sets: AtomicU64,
    /// For a virtual thread, the id of its set. For any other, the address of that id.
    threads: ThreadMap,
    stores: [SetStore; MAX_LIBRARIES],
}

static TABLES: Tables = Tables {
    with_sets: AtomicU64::new(0),
    threads: ThreadMap::new(),
    stores: [const { SetStore::new() }; MAX_LIBRARIES],
};
/// The id of each library, or 0.
static LIBRARIES: [AtomicUsize; MAX_LIBRARIES] = [const { AtomicUsize::new(0) }; MAX_LIBRARIES];
static HAS_VIRTUAL_THREADS: AtomicBool = AtomicBool::new(false);

/// Whose labels an entry of the map leads to.
#[derive(Clone, Copy)]
enum Owner {
    Thread(Tid),
    VirtualThread(u64),
}

impl Owner {
    fn key(self, library: usize) -> u64 {
        let number = match self {
            Self::Thread(tid) => u64::from(tid.0) << 1 | 1,
            Self::VirtualThread(id) => id << 1,
        };
        number.wrapping_mul(MAX_LIBRARIES as u64) | library as u64
    }
}

/// `None` if too many other libraries came first.
fn index_of(LibraryId(id): LibraryId) -> Option<usize> {
    LIBRARIES.iter().position(|owner| match owner.load(Relaxed) {
        0 => owner.compare_exchange(0, id, Relaxed, Relaxed).err().is_none_or(|other| other == id),
        other => other == id,
    })
}

#[inline]
pub(crate) fn is_in_use() -> bool {
    // Knowing that only these are recorded keeps the lookup out of an app's handler.
    cfg!(all(target_os = "linux", target_pointer_width = "64"))
        && TABLES.with_sets.load(Acquire) != 0
}

#[inline]
pub(crate) fn has_virtual_threads() -> bool {
    HAS_VIRTUAL_THREADS.load(Relaxed)
}

/// What [`read_text`] starts from, in this process.
#[inline]
pub(crate) fn address() -> u64 {
    &raw const TABLES as u64
}

/// Tells the recorder where the tables are, and whether they hold anything.
pub fn announce(channel: &Channel) {
    channel.label_tables().announce(address(), is_in_use());
}

/// Returns false if there is no room for the set. Its labels must be [within the limits](text::fits).
///
/// # Safety
/// No other call for the same library may be under way.
pub unsafe fn define_set(library: LibraryId, id: u64, labels: &[[&[u8]; 2]]) -> bool {
    let Some(index) = index_of(library) else { return false };
    // SAFETY: the store is this library's alone, and the caller keeps its other threads away.
    let is_stored = TABLES.stores.get(index).and_then(|store| unsafe { store.put(id, labels) });
    TABLES.with_sets.fetch_or(1 << index, Release);
    is_stored.is_some()
}

/// Returns false if there is no room for the thread.
pub fn bind_thread(library: LibraryId, tid: Tid, word: Option<&'static AtomicU64>) -> bool {
    set_word(library, Owner::Thread(tid), word.map_or(0, |word| word.as_ptr() as u64))
}

/// Returns false if there is no room for the thread.
pub fn label_virtual_thread(library: LibraryId, thread_id: u64, id: u64) -> bool {
    if !has_virtual_threads() {
        HAS_VIRTUAL_THREADS.store(true, Relaxed);
    }
    set_word(library, Owner::VirtualThread(thread_id), id)
}

/// A word of 0 frees the thread's entry.
fn set_word(library: LibraryId, owner: Owner, word: u64) -> bool {
    let Some(key) = index_of(library).map(|index| owner.key(index)) else { return word == 0 };
    let existing = TABLES.threads.find(key);
    if word == 0 {
        existing.inspect(|entry| entry.free());
        return true;
    }
    let entry = existing.or_else(|| TABLES.threads.claim(key));
    entry.inspect(|entry| entry.labels.store(word, Release)).is_some()
}
