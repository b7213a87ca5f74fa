//! For bindings to other languages, which cannot hold a guard such as a [`Profiler`] or a
//! [`Span`](crate::Span). Stackbeat's C and Java fronts are built on it. It may change in any release.
//!
//! A binding fills in a [`Config`], starts the [`SharedProfiler`] with it, and reaches the ordinary
//! API through that.

pub use stackbeat_engine::Config;
use stackbeat_engine::Deferrals;
use stackbeat_format::Loss;

pub use crate::labels::count_dropped_labels;
pub use crate::markers::mark_since;
use crate::profiler::{Counters, Profiler};
pub use crate::shared_profiler::{RunNumber, SharedProfiler};
pub use crate::unattended::{answer, standby_with, start_from_environment};
pub use crate::virtual_threads::VirtualThread;

/// Times a runtime's threads from their first instruction.
pub mod brief_threads {
    pub use crate::brief_threads::{Refusal, follow, is_in_art, leave_alone};
}

/// The samples of a profiler that wait for a runtime's frames.
pub fn deferrals(profiler: &Profiler) -> Deferrals {
    Deferrals(profiler.session().clone())
}

/// Each counter under the name that bindings give it: `samples`, and then the [keys](Loss::key) of
/// the losses. With no counters, all are zero.
pub fn named_counts(counters: Option<&Counters>) -> impl Iterator<Item = (&'static str, u64)> {
    let lost = move |&kind: &Loss| (kind.key(), counters.map_or(0, |it| it.lost(kind)));
    let samples = ("samples", counters.map_or(0, Counters::samples));
    std::iter::once(samples).chain(Loss::ALL.iter().map(lost))
}
