//! Where each release of HotSpot keeps what a walk reads.

use core::num::NonZeroU64;

use stackbeat_sampler::unwind::hotspot::layout::{BlobPart, HeapLayout, Layout, ThreadLayout};
use stackbeat_sampler::unwind::isa::Isa;

use super::tables::{VmStructs, read};

/// None of these fields is the first of its class, so 0 can stand for one that is absent.
fn optional(offset: Option<u64>) -> Option<NonZeroU64> {
    NonZeroU64::new(offset?)
}

impl VmStructs {
    /// The JDK's feature release.
    fn version(&self) -> Option<u64> {
        // JDK 8 numbers its JVM apart from the JDK, and is the last with a single heap for code.
        if self.field("CodeCache", "_heap").is_some() {
            return self.field("ConstMethod", "_constants").map(|_| 8);
        }
        // SAFETY: the variable is an int.
        let version: i32 = unsafe { read(self.field("Abstract_VM_Version", "_vm_major_version")?) };
        version.try_into().ok()
    }

    pub fn checks_jni(&self) -> bool {
        // SAFETY: the option is a boolean.
        self.flag("CheckJNICalls").is_some_and(|(value, _)| unsafe { *value })
    }

    fn heap_layout(&self) -> Option<HeapLayout> {
        let field = |type_name, name| self.field(type_name, name);
        let option = |name| self.flag(name).map_or(0, |(value, _)| value as u64);
        let encoding = |type_name, [base, shift]: [&str; 2]| {
            [(type_name, "_base", "_shift"), (type_name, base, shift), ("Universe", base, shift)]
                .into_iter()
                .find_map(|(owner, base, shift)| {
                    Some([self.field(owner, base)?, self.field(owner, shift)?])
                })
        };
        let z_variable = |type_name, name| {
            let (instance, offset) = (field(type_name, "_instance_p")?, field(type_name, name)?);
            // SAFETY: it points to a static table of pointers, which is filled as the library is loaded.
            Some(unsafe { read::<u64>(read::<u64>(instance) + offset) })
        };
        let class = |name| field("InstanceKlass", name);
        let stream = class("_fieldinfo_stream");
        Some(HeapLayout {
            narrow_references: option("UseCompressedOops"),
            narrow_classes: option("UseCompressedClassPointers"),
            compact_headers: option("UseCompactObjectHeaders"),
            uses_z: option("UseZGC"),
            z_is_generational: option("ZGenerational"),
            z_bad_colours: [
                z_variable("XGlobalsForVMStructs", "_XAddressBadMask"),
                z_variable("ZGlobalsForVMStructs", "_ZPointerLoadBadMask"),
            ]
            .map(Option::unwrap_or_default),
            reference_encoding: encoding(
                "CompressedOops",
                ["_narrow_oop._base", "_narrow_oop._shift"],
            )?,
            class_encoding: encoding(
                "CompressedKlassPointers",
                ["_narrow_klass._base", "_narrow_klass._shift"],
            )?,
            collected_heap: field("Universe", "_collectedHeap")?,
            is_collecting: field("CollectedHeap", "_is_stw_gc_active")
                .or_else(|| field("CollectedHeap", "_is_gc_active"))?,
            collections: field("CollectedHeap", "_total_collections")?,
            own_symbols: field("Symbol", "_vm_symbols[0]").unwrap_or(0),
            class_super: field("Klass", "_super")?,
            class_size: field("Klass", "_layout_helper")?,
            class_pool: class("_constants")?,
            class_fields: stream.or_else(|| class("_fields"))?,
            class_field_count: optional(class("_java_fields_count").filter(|_| stream.is_none())),
        })
    }

    fn thread_layout(&self) -> Option<ThreadLayout> {
        let thread = |name| self.field("JavaThread", name).or_else(|| self.field("Thread", name));
        let next = optional(thread("_next"));
        let list = |name| self.field("ThreadsList", name).or(next.map(|_| 0));
        Some(ThreadLayout {
            object: thread("_threadObj")?,
            object_is_handle: (self.version()? >= 16).into(),
            mounted: optional(thread("_vthread")),
            mounted_id: optional(thread("_monitor_owner_id").or_else(|| thread("_lock_id"))),
            state: thread("_thread_state")?,
            stage: optional(thread("_terminated")),
            os_thread: thread("_osthread")?,
            tid: self.field("OSThread", "_thread_id")?,
            list: match next {
                Some(_) => self.field("Threads", "_thread_list")?,
                None => self.field("ThreadsSMRSupport", "_java_thread_list")?,
            },
            next,
            list_length: list("_length")?,
            list_array: list("_threads")?,
        })
    }

    /// `None` for a release whose frames and streams we do not know. The tables do not describe those,
    /// so a newer JVM with all the same fields could still give wrong names.
    pub fn layout(&self) -> Option<Layout> {
        let version = self.version().filter(|version| matches!(version, 8 | 11..=25))?;
        let field = |type_name, name| self.field(type_name, name);
        let blob = |name| field("CodeBlob", name);
        let nmethod = |name| field("nmethod", name).or_else(|| field("CompiledMethod", name));
        let constant = |name| field("ConstMethod", name);
        let part = |base, offset| BlobPart {
            base: optional(base),
            offset: optional(offset),
            short_offset: None,
        };
        let (code_heaps, code_low_bound, code_high_bound) = match field("CodeCache", "_heap") {
            Some(variable) => {
                // SAFETY: the variable is a pointer, which is set for good as the library is loaded.
                let space = unsafe { read::<u64>(variable) } + field("CodeHeap", "_memory")?;
                let bound = |name| Some(space + field("VirtualSpace", name)?);
                (variable, bound("_low_boundary")?, bound("_high_boundary")?)
            }
            None => {
                let variable = |name| field("CodeCache", name);
                (variable("_heaps")?, variable("_low_bound")?, variable("_high_bound")?)
            }
        };
        // JDK 23 moved the debugging data out of the code cache, and 25 the metadata too.
        let immutable = nmethod("_immutable_data");
        let (places_end, scopes) = match immutable {
            Some(_) => {
                (nmethod("_scopes_data_offset")?, part(immutable, nmethod("_scopes_data_offset")))
            }
            None => {
                let scopes = match nmethod("_scopes_data_begin") {
                    Some(base) => part(Some(base), None),
                    None => part(None, Some(nmethod("_scopes_data_offset")?)),
                };
                (nmethod("_dependencies_offset")?, scopes)
            }
        };
        let metadata = match (blob("_mutable_data"), immutable) {
            (Some(base), _) => part(Some(base), Some(blob("_relocation_size")?)),
            (None, Some(_)) => BlobPart {
                short_offset: NonZeroU64::new(nmethod("_metadata_offset")?),
                ..part(None, blob("_data_offset"))
            },
            (None, None) => part(None, Some(nmethod("_metadata_offset")?)),
        };
        Some(Layout {
            version,
            heap: self.heap_layout()?,
            thread: self.thread_layout()?,
            code_low_bound,
            code_high_bound,
            code_heaps,
            interpreter_code: field("AbstractInterpreter", "_code")?,
            call_stub_return: field("StubRoutines", "_call_stub_return_address")?,
            array_length: field("GrowableArrayBase", "_len")
                .or_else(|| field("GenericGrowableArray", "_len"))?,
            array_data: field("GrowableArray<int>", "_data")?,
            heap_memory: field("CodeHeap", "_memory")?,
            heap_segment_map: field("CodeHeap", "_segmap")?,
            heap_segment_shift: field("CodeHeap", "_log2_segment_size")?,
            space_low: field("VirtualSpace", "_low")?,
            space_high: field("VirtualSpace", "_high")?,
            block_used: field("HeapBlock::Header", "_used")?,
            block_bytes: self.size("HeapBlock")?,
            queue_buffer: field("StubQueue", "_stub_buffer")?,
            queue_limit: field("StubQueue", "_buffer_limit")?,
            blob_name: blob("_name")?,
            blob_size: blob("_size")?,
            blob_frame_words: blob("_frame_size")?,
            blob_frame_complete: blob("_frame_complete_offset")?,
            blob_code: match blob("_code_begin") {
                Some(base) => part(Some(base), None),
                None => part(None, Some(blob("_code_offset")?)),
            },
            nmethod_method: nmethod("_method")?,
            nmethod_compile_id: nmethod("_compile_id")?,
            nmethod_original_pc: nmethod("_orig_pc_offset")?,
            nmethod_stubs: nmethod("_stub_offset")?,
            nmethod_places: part(immutable, Some(nmethod("_scopes_pcs_offset")?)),
            nmethod_places_end: part(immutable, Some(places_end)),
            nmethod_scopes: scopes,
            nmethod_metadata: metadata,
            place_bytes: self.size("PcDesc")?,
            place_pc: field("PcDesc", "_pc_offset")?,
            place_scope: field("PcDesc", "_scope_decode_offset")?,
            method_constant: field("Method", "_constMethod")?,
            constant_pool: constant("_constants")?,
            constant_flags: constant("_flags").or_else(|| constant("_flags._flags"))?,
            constant_code_size: constant("_code_size")?,
            constant_name_index: constant("_name_index")?,
            constant_descriptor_index: constant("_signature_index")?,
            constant_bytes: self.size("ConstMethod")?,
            pool_holder: field("ConstantPool", "_pool_holder")?,
            pool_bytes: self.size("ConstantPool")?,
            pool_source_index: optional(field("ConstantPool", "_source_file_name_index")),
            class_source_index: optional(field("InstanceKlass", "_source_file_name_index")),
            class_name: field("Klass", "_name")?,
            symbol_length: field("Symbol", "_length")?,
            symbol_body: field("Symbol", "_body")?,
            frame_bytecode_pointer: match (version, Isa::HOST) {
                (8, _) => 56,
                (_, Isa::Aarch64) => 72,
                _ => 64,
            },
            checks_handlers: self.checks_jni(),
        })
    }
}
