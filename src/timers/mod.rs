//! When each thread is sampled, and how much time a sample stands for.
//!
//! A clock is cut into intervals, and the timer fires at a random moment in each. So totals are
//! exact to an interval and a few ticks, and yet no periodic work can keep in step with the samples.

mod allowance;
mod cpu;
mod lateness;
mod newborn;
mod precise;
mod random;
mod request;
mod signal_value;
mod source;
mod thread_life;
mod wall;
mod weight;

pub use cpu::Start;
pub use random::random_up_to;
pub use request::Asker;
pub(crate) use signal_value::copy_tag;
pub(crate) use source::{SignalSource, TimerKind};
pub use wall::WALL_NS_PER_THREAD;
