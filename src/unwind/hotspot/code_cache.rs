//! Finds the piece of generated code that holds an address.

use core::ops::Range;

use super::Hotspot;
use super::fields::Fields;
use super::heap::Heap;
use super::layout::{BlobPart, Layout};
use super::threads::JavaThread;
use crate::units::ProcessId;
use crate::unwind::cfi::Registers;
use crate::unwind::{Memory, Registry};

/// A segmented cache has three.
const MAX_HEAPS: usize = 4;
const FREE_SEGMENT: u8 = 0xff;
/// Hops of one segment each through 8 MiB, which is far more than any blob has.
const MOST_HOPS: u32 = 1 << 17;

#[derive(Clone, Default)]
struct CodeHeap {
    committed: Range<u64>,
    /// For each segment, how many segments back its block, or a further hop, is.
    segment_map: Range<u64>,
    segment_shift: u32,
}

/// The JVM as one walk sees it. Committed code is never unmapped, so reading it needs no question
/// to the kernel; all else does, as a class may have been unloaded.
pub struct Jvm<'m> {
    pub layout: &'m Layout,
    pub registry: &'m dyn Registry,
    pub process: ProcessId,
    pub thread: Option<JavaThread>,
    pub memory: &'m mut dyn Memory,
    /// Only while the walk is at a frame that was interrupted.
    pub registers: Option<&'m Registers>,
    heaps: [CodeHeap; MAX_HEAPS],
    pub interpreter: Range<u64>,
    /// Where Java code returns to the native code that called it.
    pub call_stub_return: u64,
}

impl Memory for Jvm<'_> {
    #[inline]
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        let is_committed = |heap: &CodeHeap| {
            heap.committed.contains(&address) || heap.segment_map.contains(&address)
        };
        if self.heaps.iter().any(is_committed) {
            self.memory.mapped_word(address)
        } else {
            self.memory.aligned_word(address)
        }
    }
}

impl Fields for Jvm<'_> {
    #[inline]
    fn layout(&self) -> &Layout {
        self.layout
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BlobKind {
    Method,
    /// What calls a native method.
    Wrapper,
    /// The stubs that put a virtual thread's frames back on the stack.
    Thawing,
    Stub,
}

#[derive(Clone, Copy)]
pub struct Blob {
    pub address: u64,
    pub end: u64,
    pub kind: BlobKind,
    pub name: u64,
    /// With the return address. 0 for a stub that does not say.
    pub frame_bytes: u64,
}

/// The addresses reserved for generated code; empty until the JVM has started.
#[inline]
pub fn bounds(layout: &Layout, memory: &mut impl Memory) -> Range<u64> {
    memory.mapped_word(layout.code_low_bound).unwrap_or(0)
        ..memory.mapped_word(layout.code_high_bound).unwrap_or(0)
}

impl<'m> Jvm<'m> {
    pub fn read(
        hotspot: &Hotspot<'m>,
        memory: &'m mut dyn Memory,
        registers: Option<&'m Registers>,
    ) -> Option<Self> {
        let Hotspot { layout, registry, process, thread } = *hotspot;
        let call_stub_return = memory.mapped_word(layout.call_stub_return)?;
        let mut jvm = Self {
            layout,
            registry,
            process,
            thread,
            memory,
            registers,
            heaps: Default::default(),
            interpreter: 0..0,
            call_stub_return,
        };
        let mut heaps: [CodeHeap; MAX_HEAPS] = Default::default();
        let (count, data) = if layout.version == 8 {
            (1, layout.code_heaps)
        } else {
            let list = jvm.memory.mapped_word(layout.code_heaps)?;
            (jvm.number(list, layout.array_length, 4)?, jvm.pointer(list, layout.array_data)?)
        };
        for (index, heap) in (0..count).zip(&mut heaps) {
            let at = jvm.pointer(data, index * 8)?;
            let mut space = |space: u64| {
                let low = jvm.pointer(at, space + layout.space_low)?;
                Some(low..jvm.pointer(at, space + layout.space_high)?)
            };
            heap.committed = space(layout.heap_memory)?;
            heap.segment_map = space(layout.heap_segment_map)?;
            heap.segment_shift = jvm.number(at, layout.heap_segment_shift, 4)? as u32;
        }
        jvm.heaps = heaps;
        let queue = jvm.memory.mapped_word(layout.interpreter_code)?;
        let start = jvm.pointer(queue, layout.queue_buffer)?;
        jvm.interpreter = start..start.wrapping_add(jvm.number(queue, layout.queue_limit, 4)?);
        Some(jvm)
    }

    pub fn heap(&mut self) -> Heap<'_> {
        Heap { layout: self.layout, process: self.process, memory: self.memory }
    }

    pub fn part(&mut self, blob: &Blob, part: BlobPart) -> Option<u64> {
        let header = blob.address;
        let base = part.base.map_or(Some(header), |field| self.pointer(header, field.get()))?;
        let offset = part.offset.map_or(Some(0), |field| self.number(header, field.get(), 4))?;
        let more =
            part.short_offset.map_or(Some(0), |field| self.number(header, field.get(), 2))?;
        Some(base.wrapping_add(offset + more))
    }

    pub fn blob_at(&mut self, pc: u64) -> Option<Blob> {
        let layout = self.layout;
        let heap = self.heaps.iter().find(|heap| heap.committed.contains(&pc))?.clone();
        let mut segment = (pc - heap.committed.start).wrapping_shr(heap.segment_shift);
        for hops_left in (0..MOST_HOPS).rev() {
            match self.byte(heap.segment_map.start.wrapping_add(segment))? {
                0 => break,
                FREE_SEGMENT => return None,
                _ if hops_left == 0 => return None,
                hop => segment = segment.checked_sub(hop.into())?,
            }
        }
        let block = heap.committed.start.wrapping_add(segment.wrapping_shl(heap.segment_shift));
        ensure!(self.number(block, layout.block_used, 1)? != 0);
        let address = block.wrapping_add(layout.block_bytes);
        let end = address.wrapping_add(self.number(address, layout.blob_size, 4)?);
        let name = self.pointer(address, layout.blob_name)?;
        let kind = match &self.word(name)?.to_le_bytes() {
            b"nmethod\0" => BlobKind::Method,
            b"native n" => BlobKind::Wrapper,
            b"StubRout" if self.is_thawing(name) => BlobKind::Thawing,
            _ => BlobKind::Stub,
        };
        let frame_words = self.number(address, layout.blob_frame_words, 4)? as i32;
        let frame_bytes = frame_words.max(0) as u64 * 8;
        (pc < end).then_some(Blob { address, end, kind, name, frame_bytes })
    }

    /// Releases differ in the rest of that name.
    fn is_thawing(&mut self, name: u64) -> bool {
        self.layout.thread.mounted.is_some()
            && self.bytes(name.wrapping_add(8)) == Some(*b"ines (continuati")
    }
}
