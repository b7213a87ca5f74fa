//! What a sample takes from the JVM's record of its thread.

use crate::channel::payload::Header;
use crate::labels::{self, VIRTUAL_THREADS};
use crate::units::ProcessId;
use crate::unwind::OwnMemory;
use crate::unwind::hotspot::Heap;
use crate::unwind::hotspot::layout::Layout;
use crate::unwind::hotspot::threads::{JavaThread, LONGEST_NAME};

/// Finds the calling thread's record, and gives the sample the labels of its virtual thread.
#[inline(never)]
pub fn find(layout: &Layout, header: &mut Header) -> Option<JavaThread> {
    let heap = &mut Heap { layout, process: header.process, memory: &mut OwnMemory::default() };
    let thread = JavaThread::current(heap)?;
    if VIRTUAL_THREADS.is_in_use() {
        let own = thread.mounted_id(heap).and_then(labels::for_virtual_thread);
        header.labels = own.unwrap_or(header.labels);
    }
    Some(thread)
}

/// The id of the virtual thread that the calling thread carries.
pub fn mounted_id(thread: JavaThread, process: ProcessId) -> Option<u64> {
    thread.mounted_id(&mut Heap {
        layout: Layout::get()?,
        process,
        memory: &mut OwnMemory::default(),
    })
}

/// Adds the thread's Java name to the end of a slot's text.
#[inline(never)]
pub fn add_name(layout: &Layout, thread: JavaThread, header: &mut Header, text: &mut [u8]) {
    let heap = &mut Heap { layout, process: header.process, memory: &mut OwnMemory::default() };
    let start = header.text_length as usize;
    let room = text.get_mut(start..start + LONGEST_NAME).unwrap_or_default();
    let length = thread.name(heap, &header.thread_name, room).map_or(0, <[u8]>::len);
    header.java_name_length = length as u8;
    header.text_length += length as u32;
}
