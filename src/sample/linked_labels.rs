//! Under `record`, copies the text of the thread's labels to the end of a slot's text. What does not
//! fit there goes on in further slots.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Acquire;

use stackbeat_format::{Loss, Outcome};

use super::java_thread;
use crate::channel::Channel;
use crate::channel::payload::Header;
use crate::labels::linked::{self, SampledThread};
use crate::slots::SlotOwner;
use crate::unwind::Memory;
use crate::unwind::hotspot::threads::JavaThread;

/// This process's own tables of labels.
struct OwnTables;

impl Memory for OwnTables {
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        // SAFETY: only `read_text` asks, for the tables and the words that they lead to. All of those
        // are atomics that stay mapped for good.
        Some(unsafe { &*(address as *const AtomicU64) }.load(Acquire))
    }
}

/// Call once the rest of the slot, and any copy of the stack, is filled in.
#[inline(never)]
pub fn add(channel: &Channel, header: &mut Header, text: &mut [u8], java: Option<JavaThread>) {
    let carrier = java.filter(|_| linked::has_virtual_threads());
    let mounted = carrier.and_then(|thread| java_thread::mounted_id(thread, header.process));
    let (thread, owner) =
        (SampledThread { tid: header.tid, mounted }, SlotOwner::new(header.process, header.tid));
    let mut last = Some((&mut *header, text));
    let result = linked::read_text(&mut OwnTables, linked::address(), thread, |word| {
        let Some((header, text)) = &mut last else { return false };
        if append(header, text, word) {
            return true;
        }
        let Some((claim, more)) = channel.pool().claim(owner) else { return false };
        *more.header = Header { next: header.next, ..Header::default() };
        header.next = claim.index() as u32 + 1;
        // A held slot stays ours until the sample's first is published.
        claim.hold(Outcome::Empty);
        let is_appended = append(more.header, more.text, word);
        last = Some((more.header, more.text));
        is_appended
    });
    header.has_whole_labels = result.is_ok().into();
    if result.is_err() {
        channel.losses().count(Loss::DroppedLabels);
    }
}

/// Returns false if the slot's text is full.
fn append(header: &mut Header, text: &mut [u8], word: [u8; 8]) -> bool {
    let room = text.get_mut(header.text_length as usize..).and_then(<[u8]>::first_chunk_mut);
    let Some(room) = room else { return false };
    *room = word;
    header.text_length += 8;
    header.label_length += 8;
    true
}
