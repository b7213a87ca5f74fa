//! Finds the chunks in which a virtual thread's frames are frozen.
//!
//! During a pause, and at any time under ZGC, a reference may lead to memory that has been used
//! again, even for another thread's chunk. Then each chunk must be shown to be this thread's.

use super::heap::{Heap, JavaField};
use super::threads::{JavaThread, id_of_continuation};

pub const CONTINUATION: &str = "jdk/internal/vm/Continuation";
const CHUNK: &str = "jdk/internal/vm/StackChunk";
static TAIL: JavaField = JavaField { class: CONTINUATION, name: "tail" };
static PARENT: JavaField = JavaField { class: CHUNK, name: "parent" };
static OWNER: JavaField = JavaField { class: CHUNK, name: "cont" };
/// Both count words from the end of the chunk's fields.
static TOP: JavaField = JavaField { class: CHUNK, name: "sp" };
static BOTTOM: JavaField = JavaField { class: CHUNK, name: "bottom" };

pub struct Chunks {
    thread: JavaThread,
    /// The thread's continuation, if that address is known to be up to date.
    vouched: Option<u64>,
    /// The object and the field that refer to the next chunk.
    link: (u64, &'static JavaField),
    /// Whether that object's address is known to be up to date.
    is_link_vouched: bool,
}

impl Chunks {
    pub fn of(heap: &mut Heap, thread: JavaThread, continuation: u64) -> Self {
        let vouched = thread.vouched_continuation(heap);
        let link = (vouched.unwrap_or(continuation), &TAIL);
        Self { thread, vouched, link, is_link_vouched: vouched.is_some() }
    }

    /// From the newest. The outer `None` is for a failure, and the inner for the end.
    pub fn next(&mut self, heap: &mut Heap) -> Option<Option<u64>> {
        let (object, field) = self.link;
        let Some(chunk) = heap.reference(object, field)? else { return Some(None) };
        self.link = (chunk, &PARENT);
        if heap.epoch().is_none() {
            self.is_link_vouched &= heap.has_good_colour(object, field) == Some(true);
            ensure!(self.is_link_vouched || self.owns(heap, chunk)?);
        }
        Some(Some(chunk))
    }

    fn owns(&self, heap: &mut Heap, chunk: u64) -> Option<bool> {
        let owner = heap.reference(chunk, &OWNER)??;
        let is_vouched = Some(owner) == self.vouched;
        Some(is_vouched || id_of_continuation(heap, owner)? == self.thread.mounted_id(heap)?)
    }
}

/// Where the chunk's frames start and end.
pub fn frames_of(heap: &mut Heap, chunk: u64) -> Option<(u64, u64)> {
    let start = heap.end_of_fields(chunk)?;
    let mut address = |field| Some(start.wrapping_add(heap.int(chunk, field)? * 8));
    address(&TOP).zip(address(&BOTTOM)).filter(|(top, bottom)| top <= bottom)
}
