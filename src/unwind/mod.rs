//! The unwinder. It knows memory and rules, and nothing of the profiler around it.
//!
//! There is one `walk`, which follows CFI wherever there is some, and frame pointers elsewhere. It
//! is given an [`UnwindTarget`] to read, and any [`RuntimeUnwinder`]s for the frames of a language's
//! runtime. A frame comes out as one `frame_word`, which holds an id from a [`Registry`].
//!
//! From the bottom: `memory` and `isa` read words, `cfi` finds a row, `rule` makes it small, and
//! `machine_code` tells what the rows leave out.

/// Returns `None`, or the error if one is given, unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr) => {
        if !$condition {
            return None;
        }
    };
    ($condition:expr, $error:expr) => {
        if !$condition {
            return Err($error);
        }
    };
}

mod cache;
pub mod cfi;
mod copy_hints;
mod cursor;
mod frame;
pub mod frame_word;
mod go_stacks;
mod guess;
pub mod hotspot;
mod identify;
mod image;
mod interrupted_arm;
pub mod isa;
mod known_modules;
mod last_stack;
pub mod loader;
mod machine_code;
mod memory;
mod own;
pub mod rule;
mod scan;
mod seqlock;
mod target;
pub mod walk;

pub use copy_hints::{CodeKey, CopyHints, UndescribedFrame};
pub use cursor::Cursor;
pub use frame::CallFrame;
pub use frame_word::Registry;
pub use image::Image;
pub(crate) use known_modules::KnownModule;
pub use last_stack::LastStackStore;
pub use memory::{KnownStack, Memory, OwnMemory, Unreadable};
pub(crate) use own::{Findings, OwnTarget};
pub use target::UnwindTarget;
pub use walk::RuntimeUnwinder;

/// Call while no walk runs. The ids of modules and methods belong to one recording.
pub(crate) fn forget_modules() {
    known_modules::forget_all();
    hotspot::forget_methods();
}
