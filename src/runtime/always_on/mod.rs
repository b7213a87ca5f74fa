//! What a program needs to leave the profiler on: labels, markers, hang capture and a budget.
//! Rings and rotation are among the `buffers`.

mod budget;
pub mod callbacks;
mod hang_capture;
mod hangs;
mod label_table;
mod labels;
pub mod markers;
mod text_limit;
mod this_thread;
mod work;

pub use budget::Budget;
pub use callbacks::Callbacks;
pub use label_table::labels_of_sample;
pub use labels::count_earlier_losses;
pub use work::watchdog_tid;

/// The part of the crate's API.
pub mod api {
    pub use super::hang_capture::{Hang, HangCapture};
    pub use super::labels::{Labels, remove_label, set_label};
    pub use super::markers::{Span, mark};
    pub use super::work::{begin_work, end_work};
    pub use crate::runtime::buffers::Rotation;
}

/// The part that only the fronts use.
pub mod internal {
    pub use super::labels::count_dropped_labels;
    pub use super::markers::mark_since;
    pub use super::{Budget, Callbacks, watchdog_tid};
    pub use crate::runtime::buffers::replacing::{
        PRIVATE_MODE, check_replaceable, check_unused, names_descriptor,
    };
    pub use crate::runtime::buffers::{Buffer, RingBuffer, RotatingFiles};
    pub use crate::runtime::shared::SharedProfiler;
}
