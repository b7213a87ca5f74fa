//! The natives of `dev.stackbeat.Native`, and the JVM agent. Only a JVM calls this crate.

mod agent;
mod diagnostics;
mod env;
mod natives;
mod profiling;
mod vm;
