//! The natives of `dev.stackbeat.Native`, and the JVM agent. Only a JVM calls this crate.

mod agent;
mod always_on;
mod crashes;
mod diagnostics;
mod env;
mod events;
mod natives;
mod portable;
mod profiling;
mod stacks;
mod vm;
