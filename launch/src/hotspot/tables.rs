//! Reads the tables in which HotSpot describes its own structures for debuggers.

use core::ffi::{CStr, c_char, c_void};

/// A handle of `libjvm.so`, which is never closed.
pub struct Library(*mut c_void);

/// One of the exported tables. Its rows start with a name, and the last has none.
struct ExportedTable {
    first: u64,
    stride: u64,
}

/// # Safety
/// `address` must hold a `T`.
pub unsafe fn read<T>(address: u64) -> T {
    // SAFETY: the caller vouches for it.
    unsafe { (address as *const T).read() }
}

/// # Safety
/// `address` must hold null or a terminated string's address.
unsafe fn is_text(address: u64, text: &str) -> bool {
    // SAFETY: the caller vouches for it.
    unsafe {
        let first = read::<*const c_char>(address);
        !first.is_null() && CStr::from_ptr(first).to_bytes() == text.as_bytes()
    }
}

impl ExportedTable {
    /// `name` is the offset of the rows' first name.
    fn rows(&self, name: u64) -> impl Iterator<Item = u64> {
        let rows = core::iter::successors(Some(self.first), |row| Some(row + self.stride));
        // SAFETY: each row up to the last has that pointer.
        rows.take_while(move |row| unsafe { read::<u64>(row + name) } != 0)
    }
}

impl Library {
    /// `None` unless a library of that name is loaded.
    pub fn loaded(name: &CStr) -> Option<Self> {
        // SAFETY: the name is terminated, and nothing is loaded.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!handle.is_null()).then_some(Self(handle))
    }

    fn word(&self, name: &CStr) -> Option<u64> {
        // SAFETY: each name that is asked for is that of a 64-bit variable.
        let word = unsafe { libc::dlsym(self.0, name.as_ptr()).cast::<u64>().as_ref().copied() };
        // SAFETY: it only clears the message.
        unsafe { libc::dlerror() };
        word
    }
}

pub struct VmStructs {
    fields: ExportedTable,
    /// In a row: the type's name, the field's name, whether it is static, its offset, its address.
    field_columns: [u64; 5],
    types: ExportedTable,
    /// In a row: the type's name and its size.
    type_columns: [u64; 2],
}

impl VmStructs {
    pub fn of(library: &Library) -> Option<Self> {
        let word = |name| library.word(name);
        Some(Self {
            fields: ExportedTable {
                first: word(c"gHotSpotVMStructs")?,
                stride: word(c"gHotSpotVMStructEntryArrayStride")?,
            },
            field_columns: [
                word(c"gHotSpotVMStructEntryTypeNameOffset")?,
                word(c"gHotSpotVMStructEntryFieldNameOffset")?,
                word(c"gHotSpotVMStructEntryIsStaticOffset")?,
                word(c"gHotSpotVMStructEntryOffsetOffset")?,
                word(c"gHotSpotVMStructEntryAddressOffset")?,
            ],
            types: ExportedTable {
                first: word(c"gHotSpotVMTypes")?,
                stride: word(c"gHotSpotVMTypeEntryArrayStride")?,
            },
            type_columns: [
                word(c"gHotSpotVMTypeEntryTypeNameOffset")?,
                word(c"gHotSpotVMTypeEntrySizeOffset")?,
            ],
        })
    }

    /// A field's offset, or a static one's address.
    pub fn field(&self, type_name: &str, field_name: &str) -> Option<u64> {
        let [of_type, name, is_static, offset, address] = self.field_columns;
        // SAFETY: these are the types of those columns.
        unsafe {
            let row = self
                .fields
                .rows(of_type)
                .find(|row| is_text(row + name, field_name) && is_text(row + of_type, type_name))?;
            Some(read(row + if read::<i32>(row + is_static) != 0 { address } else { offset }))
        }
    }

    pub fn size(&self, type_name: &str) -> Option<u64> {
        let [name, size] = self.type_columns;
        let mut rows = self.types.rows(name);
        // SAFETY: these are the types of those columns.
        unsafe { rows.find(|row| is_text(row + name, type_name)).map(|row| read(row + size)) }
    }

    /// A boolean option's value, and whether the user has left it alone.
    pub fn flag(&self, wanted: &str) -> Option<(*mut bool, bool)> {
        const ORIGIN: u32 = 0xf;
        let type_name = if self.size("JVMFlag").is_some() { "JVMFlag" } else { "Flag" };
        let field = |name| self.field(type_name, name);
        let (name, value, origin, size) =
            (field("_name")?, field("_addr")?, field("_flags")?, self.size(type_name)?);
        // SAFETY: these are the types of those variables and fields.
        unsafe {
            let first: u64 = read(field("flags")?);
            let flag = (0..read(field("numFlags")?))
                .map(|n: u64| first + n * size)
                .find(|flag| is_text(flag + name, wanted))?;
            Some((read(flag + value), read::<u32>(flag + origin) & ORIGIN == 0))
        }
    }
}
