//! How the labels and markers of a program that links Stackbeat reach the library that
//! `stackbeat record` preloads.
//!
//! The two may be of different releases, so nothing here may change without a new symbol.

use core::ffi::CStr;
use core::sync::atomic::AtomicU64;

/// The preload library exports a [`LabelLink`] under this name.
pub const SYMBOL: &CStr = c"stackbeat_label_link_1";

// A set's id ends the life of each earlier id that is equal to it modulo this number.
const _: () = assert!(super::MAX_LABEL_SETS == 8192);

/// Tells the copies of the library in one process apart: the address of any static of one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct LibraryId(pub usize);

/// A slice that is lent for one call.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct LentBytes {
    start: *const u8,
    length: usize,
}

impl LentBytes {
    #[inline]
    pub fn of(bytes: &[u8]) -> Self {
        Self { start: bytes.as_ptr(), length: bytes.len() }
    }

    /// # Safety
    /// The slice must still be lent.
    #[inline]
    pub unsafe fn get(&self) -> &[u8] {
        // SAFETY: the parts are those of a slice, for which the caller vouches.
        unsafe { core::slice::from_raw_parts(self.start, self.length) }
    }
}

/// No function waits for the recorder, or for another thread.
#[repr(C)]
pub struct LabelLink {
    /// Copies the keys and values of a new set. One library must not make two such calls at once.
    pub define_set:
        unsafe extern "C" fn(LibraryId, id: u64, labels: *const [LentBytes; 2], count: usize),
    /// Tells where a thread keeps the id of its set, or with `None` that it no longer does.
    pub bind_thread: extern "C" fn(LibraryId, tid: u32, word: Option<&'static AtomicU64>),
    /// Gives a Java virtual thread a set, or with 0 none.
    pub label_virtual_thread: extern "C" fn(LibraryId, thread_id: u64, id: u64),
    /// Marks this moment on the calling thread, or with a start the span that ends now.
    pub mark: unsafe extern "C" fn(name: LentBytes, start_ns: Option<&u64>),
    /// Counts labels and markers that the library has cut or dropped.
    pub count_dropped: extern "C" fn(labels: u64, markers: u64),
}
