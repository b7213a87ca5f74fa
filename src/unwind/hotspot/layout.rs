//! Where the running JVM keeps things, as its exported tables say.

use core::num::NonZeroU64;
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

/// Where a part of a compiled method starts: the sum of a base and of 32-bit offsets in its header.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct BlobPart {
    /// The field that holds the base; `None` if that is the header's own address.
    pub base: Option<NonZeroU64>,
    pub offset: Option<NonZeroU64>,
    /// A further offset, of 16 bits.
    pub short_offset: Option<NonZeroU64>,
}

/// What reading a Java object needs.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct HeapLayout {
    /// Addresses of boolean options, or 0 for one that this release lacks.
    pub narrow_references: u64,
    pub narrow_classes: u64,
    pub compact_headers: u64,
    pub uses_z: u64,
    pub z_is_generational: u64,
    /// Addresses of the colours that ZGC takes to be out of date, without generations and with; or 0.
    pub z_bad_colours: [u64; 2],
    /// Addresses of the base and the shift that expand a narrow pointer.
    pub reference_encoding: [u64; 2],
    pub class_encoding: [u64; 2],
    /// The address of the pointer to the heap, and offsets in that.
    pub collected_heap: u64,
    pub is_collecting: u64,
    pub collections: u64,
    /// The address of the symbols that name the fields that the JVM adds to a class, or 0.
    pub own_symbols: u64,

    /// Offsets in a class.
    pub class_super: u64,
    pub class_size: u64,
    pub class_pool: u64,
    pub class_fields: u64,
    /// `None` from JDK 21, where the fields are a stream that starts with their number.
    pub class_field_count: Option<NonZeroU64>,
}

/// Offsets in a `JavaThread`, unless marked.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ThreadLayout {
    /// Its `java.lang.Thread`, or if `object_is_handle` is not 0, the address of that reference.
    pub object: u64,
    pub object_is_handle: u64,
    /// The handle of the virtual thread that it runs, from JDK 21.
    pub mounted: Option<NonZeroU64>,
    /// That thread's id, or the carrier's own, from JDK 24.
    pub mounted_id: Option<NonZeroU64>,
    /// Whether it runs Java code, the JVM's or other native code, or waits.
    pub state: u64,
    /// How far it has got with ending. JDK 8 does not tell.
    pub stage: Option<NonZeroU64>,
    pub os_thread: u64,
    /// In the `OSThread`.
    pub tid: u64,
    /// The address of the pointer to the first thread if there is a `next`, and else to a `ThreadsList`.
    pub list: u64,
    pub next: Option<NonZeroU64>,
    /// In the `ThreadsList`.
    pub list_length: u64,
    pub list_array: u64,
}

/// Offsets of fields unless marked, named after HotSpot's types.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Layout {
    /// The JDK's feature release, such as 21.
    pub version: u64,
    pub heap: HeapLayout,
    pub thread: ThreadLayout,

    /// Addresses of static variables. In JDK 8 `code_heaps` points to the one heap, and not to a list.
    pub code_low_bound: u64,
    pub code_high_bound: u64,
    pub code_heaps: u64,
    pub interpreter_code: u64,
    pub call_stub_return: u64,

    pub array_length: u64,
    pub array_data: u64,
    pub heap_memory: u64,
    pub heap_segment_map: u64,
    pub heap_segment_shift: u64,
    pub space_low: u64,
    pub space_high: u64,
    pub block_used: u64,
    pub block_bytes: u64,
    pub queue_buffer: u64,
    pub queue_limit: u64,

    pub blob_name: u64,
    pub blob_size: u64,
    pub blob_frame_words: u64,
    pub blob_frame_complete: u64,
    pub blob_code: BlobPart,
    pub nmethod_method: u64,
    pub nmethod_compile_id: u64,
    pub nmethod_original_pc: u64,
    pub nmethod_stubs: u64,
    pub nmethod_places: BlobPart,
    pub nmethod_places_end: BlobPart,
    pub nmethod_scopes: BlobPart,
    pub nmethod_metadata: BlobPart,
    pub place_bytes: u64,
    pub place_pc: u64,
    pub place_scope: u64,

    pub method_constant: u64,
    pub constant_pool: u64,
    pub constant_flags: u64,
    pub constant_code_size: u64,
    pub constant_name_index: u64,
    pub constant_descriptor_index: u64,
    pub constant_bytes: u64,
    pub pool_holder: u64,
    pub pool_bytes: u64,
    /// The index of the source file's name is in the pool, or before JDK 15 in the class.
    pub pool_source_index: Option<NonZeroU64>,
    pub class_source_index: Option<NonZeroU64>,
    pub class_name: u64,
    pub symbol_length: u64,
    pub symbol_body: u64,

    /// How far below an interpreted frame's frame pointer it is.
    pub frame_bytecode_pointer: u64,
    /// Under `-Xcheck:jni` the JVM complains of any fault handler but its own.
    pub checks_handlers: bool,
}

static LAYOUT: AtomicPtr<Layout> = AtomicPtr::new(ptr::null_mut());

impl Layout {
    /// All that comes before the one flag is words, of which any value is valid.
    const WORDS: usize = core::mem::offset_of!(Self, checks_handlers) / 8;

    /// For a recorder that walks this JVM from outside.
    pub fn words(&self) -> &[u64; Self::WORDS] {
        // SAFETY: see `WORDS`.
        unsafe { &*ptr::from_ref(self).cast() }
    }

    pub fn from_words(words: &[u64]) -> Option<Self> {
        let (mut layout, words) = (Self::default(), words.try_into().ok()?);
        // SAFETY: see `WORDS`.
        unsafe { (&raw mut layout).cast::<[u64; Self::WORDS]>().write(words) };
        Some(layout)
    }

    /// `None` until a JVM has been found.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        // Knowing this keeps the walker out of an app's handler.
        ensure!(!cfg!(target_os = "android"));
        // SAFETY: it is null, or what `publish` was given.
        unsafe { LAYOUT.load(Acquire).as_ref() }
    }

    /// # Safety
    /// The static variables must be those of a JVM that stays loaded.
    pub unsafe fn publish(&'static self) {
        LAYOUT.store(ptr::from_ref(self).cast_mut(), Release);
    }
}
