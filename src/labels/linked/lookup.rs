//! Finds the text of a thread's labels. A handler does that in its own process, and the recorder in
//! one that it does not trust, so every loop and length is bounded.

use core::mem::offset_of;

use super::store::{ID, LENGTH, SetStore, TEXT};
use super::{MAX_LIBRARIES, Owner, Tables, text};
use crate::labels::MAX_LABEL_SETS;
use crate::labels::thread_map::ThreadMap;
use crate::units::Tid;
use crate::unwind::Memory;

#[derive(Clone, Copy)]
pub struct SampledThread {
    pub tid: Tid,
    /// The id of the Java virtual thread that it carries, whose labels come before its own.
    pub mounted: Option<u64>,
}

/// The thread has labels that could not be read. Any text that was given is void.
pub struct Lost;

/// Gives `take` the text of the thread's set in each library, for as long as it returns true.
/// `tables` is the address that the process has announced.
pub fn read_text(
    memory: &mut impl Memory,
    tables: u64,
    thread: SampledThread,
    mut take: impl FnMut([u8; 8]) -> bool,
) -> Result<(), Lost> {
    let field = |offset: usize| tables.wrapping_add(offset as u64);
    let with_sets = memory.aligned_word(field(offset_of!(Tables, with_sets))).unwrap_or(0);
    for library in (0..MAX_LIBRARIES).filter(|library| with_sets >> library & 1 == 1) {
        if let Some(id) = set_of(memory, field(offset_of!(Tables, threads)), library, thread) {
            let store = offset_of!(Tables, stores) + library * size_of::<SetStore>();
            let places = field(store + offset_of!(SetStore, places));
            read_set(memory, places, id, &mut take).ok_or(Lost)?;
        }
    }
    Ok(())
}

#[inline(never)]
fn set_of(memory: &mut impl Memory, map: u64, library: usize, it: SampledThread) -> Option<u64> {
    let mut read = |owner: Owner| ThreadMap::read(memory, map, owner.key(library));
    if let Some(id) = it.mounted.map(Owner::VirtualThread).and_then(&mut read) {
        return Some(id);
    }
    let address = read(Owner::Thread(it.tid))?;
    memory.aligned_word(address & !7).filter(|&id| id != 0)
}

/// `places` is the address of that field of the set's store.
#[inline(never)]
fn read_set(
    memory: &mut impl Memory,
    places: u64,
    id: u64,
    take: &mut impl FnMut([u8; 8]) -> bool,
) -> Option<()> {
    let at = |start: u64, index: usize| (start & !7).wrapping_add(8 * index as u64);
    let places = memory.aligned_word(places).filter(|&address| address != 0)?;
    let block = memory.aligned_word(at(places, id as usize % MAX_LABEL_SETS))?;
    crate::ensure!(block != 0 && memory.aligned_word(at(block, ID))? == id);
    let length = memory.aligned_word(at(block, LENGTH))?;
    crate::ensure!(length <= text::MAX_BYTES as u64 / 8);
    for index in TEXT..TEXT + length as usize {
        crate::ensure!(take(memory.aligned_word(at(block, index))?.to_le_bytes()));
    }
    memory.forget_copies();
    (memory.aligned_word(at(block, ID))? == id).then_some(())
}
