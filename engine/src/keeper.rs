//! Who looks after a profile that no code of the program's has started, and so none will stop.

use std::fmt::Debug;

/// Why a profile's buffers were completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It was stopped, or the host's last thread has ended.
    Stopped,
    /// Its time was up, its keeper wanted that, or no buffer could be written.
    Expired,
    /// The program took over the sampling signal.
    SignalLost,
}

pub trait Keeper: Debug + Send + Sync {
    /// The buffers are open.
    fn begin(&self);

    /// The logger asks after each pass.
    fn wants_end(&self) -> bool;

    /// The logger tells how many threads it knows, after each look at them.
    fn see_threads(&self, count: usize);

    /// What the trace should say, if the logger ends it now.
    fn last_note(&self) -> Option<&'static str>;

    /// The buffers are complete. A profile that was not stopped has yet to be freed.
    fn end(&self, ending: Ending);
}
