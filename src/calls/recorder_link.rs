//! How a program that links Stackbeat reaches the library that `stackbeat record` preloads.
//!
//! The two may be of different releases, so nothing here may change without a new symbol.

use core::ffi::CStr;

/// The preload library exports a [`RecorderLink`] under this name.
pub const SYMBOL: &CStr = c"stackbeat_recorder_link_1";

/// Each name is a pointer, which is not null, and a length.
#[repr(C)]
pub struct RecorderLink {
    pub enter: unsafe extern "C" fn(function: u64, name: *const u8, length: usize),
    pub exit: extern "C" fn(function: u64),
    /// Names a range of generated code, in place of all that it overlaps.
    pub add_symbol: unsafe extern "C" fn(start: u64, end: u64, name: *const u8, length: usize),
    /// Takes the name from all that the range overlaps.
    pub remove_symbols: extern "C" fn(start: u64, end: u64),
}

/// The first number of a notice about generated code.
pub mod change {
    /// Then its start and end. The text is its name.
    pub const ADDED: u64 = 1;
    /// Then its start and end.
    pub const REMOVED: u64 = 2;
    /// The process was forked. Then its parent's id, and the time of the parent's last change.
    pub const INHERITED: u64 = 3;
}
