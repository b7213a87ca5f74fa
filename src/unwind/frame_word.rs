//! How one word of a stack stands for a frame: by the id of its module or method, and a place there.

use core::cell::Cell;

use super::Image;
use super::cfi::Row;

/// Gives out the ids that frames hold. If it has no room for one, it counts the loss.
pub trait Registry {
    /// The id of a newly met module, which is known by its path, build id and date. The trace is
    /// told where the image lies.
    fn add_module(&self, identity: [&[u8]; 3], image: &Image) -> Option<u32>;

    /// The word for a line of the Java method that has this class, name and source file.
    fn java_frame(&self, names: [&[u8]; 3], line: u32) -> u64;
}

/// A native frame in one word. It names its module, so it stays right after that is unloaded.
#[derive(Clone, Copy)]
pub struct NativeFrame(pub u64);

impl NativeFrame {
    /// No frame, but a mark between two: the inner one's caller may be missing.
    pub const DOUBT: u64 = 1 << 60;
    const IS_RETURN: u64 = 1 << 63;
    const IN_MODULE: u64 = 1 << 62;
    const OFFSET_BITS: u32 = 44;

    /// What turns an address inside a module into a frame, by wrapping addition.
    #[inline]
    pub fn addend(module: u32, bias: u64) -> u64 {
        (Self::IN_MODULE | u64::from(module) << Self::OFFSET_BITS).wrapping_sub(bias)
    }

    /// `addend` is 0 outside any module.
    #[inline]
    pub fn new(address: u64, addend: u64, is_return: bool) -> Self {
        let address = address & (JavaFrame::IS_JAVA - 1);
        Self(address.wrapping_add(addend) | if is_return { Self::IS_RETURN } else { 0 })
    }

    /// The module's id, if any; the address; and whether that is a return address.
    pub fn parts(self) -> (Option<u32>, u64, bool) {
        let (rest, is_return) = (self.0 & (Self::IN_MODULE - 1), self.0 & Self::IS_RETURN != 0);
        if self.0 & Self::IN_MODULE == 0 {
            return (None, rest, is_return);
        }
        (Some((rest >> Self::OFFSET_BITS) as u32), rest & ((1 << Self::OFFSET_BITS) - 1), is_return)
    }
}

/// Tells that a function holds an address: the word of a frame that was interrupted there, and its
/// distance from the function's start. A slot of the native tracer has these as its text.
pub struct FunctionStart {
    pub word: u64,
    pub distance: u32,
}

impl FunctionStart {
    pub const BYTES: usize = 12;

    /// `None` if the row does not tell, or the frame would be in no module.
    pub fn of(row: &Row, address: u64, addend: u64) -> Option<Self> {
        ensure!(!row.holds_only_at_calls && addend != 0);
        let distance = address.wrapping_sub(row.function).try_into().ok()?;
        Some(Self { word: NativeFrame::new(address, addend, false).0, distance })
    }

    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let [bytes @ .., _, _, _, _] =
            (u128::from(self.distance) << 64 | u128::from(self.word)).to_le_bytes();
        bytes
    }

    pub fn from_bytes([word @ .., a, b, c, d]: [u8; Self::BYTES]) -> Self {
        Self { word: u64::from_le_bytes(word), distance: u32::from_le_bytes([a, b, c, d]) }
    }
}

/// A Java frame in a word of a native stack: its method's id and its line.
pub struct JavaFrame;

impl JavaFrame {
    const IS_JAVA: u64 = 1 << 61;

    #[inline]
    pub fn word(method: u32, line: u32) -> u64 {
        Self::IS_JAVA | u64::from(method) << 32 | u64::from(line)
    }

    /// The method's id and the line; `None` for a native frame.
    #[inline]
    pub fn parts(word: u64) -> Option<(u32, u32)> {
        (word >> 61 == 1).then_some((((word ^ Self::IS_JAVA) >> 32) as u32, word as u32))
    }
}

/// Moves the Java frames to the front, and returns how many there are.
pub fn keep_java_frames(words: &mut [u64]) -> usize {
    let cells = Cell::from_mut(words).as_slice_of_cells();
    let java = cells.iter().map(Cell::get).filter(|&word| JavaFrame::parts(word).is_some());
    java.zip(cells).map(|(word, cell)| cell.set(word)).count()
}
