//! Where Go 1.18 and later keep their tables, for the unwinder and the symbolizer alike.

/// The first word of the table of functions, from Go 1.18 and from Go 1.20.
pub const MAGIC_1_18: u32 = 0xffff_fff0;
pub const MAGIC_1_20: u32 = 0xffff_fff1;

/// Positions in `runtime.moduledata`, in words. A slice takes three: its address, length and capacity.
pub mod module {
    pub const HEADER: u64 = 0;
    pub const NAMES: u64 = 1;
    pub const UNIT_FILES: u64 = 4;
    pub const FILES: u64 = 7;
    pub const PC_VALUES: u64 = 10;
    pub const FUNCTIONS: u64 = 13;
    pub const INDEX: u64 = 16;
    pub const INDEX_LENGTH: u64 = 17;
    pub const TEXT_END: u64 = 21;
    pub const TEXT: u64 = 22;
}
