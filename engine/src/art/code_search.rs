//! Finds the compiled method that holds an address, where no CFI says where that method begins.
//!
//! ART's own tables of code are private, so this looks backwards for a method's header. That is only
//! an offset, and on Android 11 a size, so a constant or a pointer inside a method can pass for one.
//! Methods do not overlap, so a header yields to a more credible one whose code surrounds it.

use stackbeat_sampler::unwind::Memory;
use stackbeat_sampler::unwind::isa::Isa;

use super::code_info::{Bounds, CodeInfo, MAX_CODE_BYTES};
use super::quick_frame::FrameStage;

/// What speaks for a header, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// Its `CodeInfo` lists no register. So does that of a stub for a `@CriticalNative` method, but
    /// so do the zeros in the unused part of the JIT's data.
    Blank,
    /// Its `CodeInfo` is sound, but could be that of other code.
    Record,
    /// Its code also makes the frame that the `CodeInfo` describes.
    Prologue,
}

impl Evidence {
    fn of(memory: &mut dyn Memory, code: &CodeInfo) -> Self {
        match FrameStage::at(memory, code, code.start) {
            FrameStage::Entering(_) => Self::Prologue,
            // Thumb's prologues are not decoded, and each search must end somewhere.
            FrameStage::Unknown if code.isa == Isa::Arm => Self::Prologue,
            _ if code.saved_registers == 0 => Self::Blank,
            _ => Self::Record,
        }
    }
}

fn code_alignment(isa: Isa) -> u64 {
    if isa == Isa::Arm { 8 } else { 16 }
}

/// The last method that begins at or before the address, which it need not hold.
pub fn code_before(memory: &mut dyn Memory, bounds: &Bounds, address: u64) -> Option<CodeInfo> {
    let alignment = code_alignment(bounds.isa);
    let starts = (0..MAX_CODE_BYTES / alignment)
        .map_while(|steps| (address / alignment).checked_sub(steps))
        .map(|units| units * alignment);
    let mut best = None::<(CodeInfo, Evidence)>;
    for start in starts.take_while(|&start| start > bounds.data.end) {
        // Where nothing can be read, nothing further back belongs to this code.
        if memory.aligned_word(start - 8).is_none() {
            break;
        }
        let Some(code) = CodeInfo::at(memory, bounds, start) else { continue };
        let evidence = Evidence::of(memory, &code);
        if best.is_none_or(|(later, weaker)| later.start < code.end && weaker < evidence) {
            best = Some((code, evidence));
        }
        if evidence == Evidence::Prologue {
            break;
        }
    }
    best.map(|(code, _)| code)
}
