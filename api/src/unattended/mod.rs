//! Profiles that no code of the program's starts or stops: those that `STACKBEAT_OPTIONS` asks for,
//! and those that `stackbeat record -p` calls for.
//!
//! The program knows nothing of them. So it may fork, exit, change its signals or confine itself at
//! any moment, and each of those must work as it would without us.

mod environment;
mod errand;
mod file_names;
mod fitness;
mod jvm;
mod keeper;
mod owner;
mod recorder_call;
mod stand_ins;
mod standby;
mod variable;

pub use environment::start_from_environment;
pub use standby::{answer, standby, standby_with};
