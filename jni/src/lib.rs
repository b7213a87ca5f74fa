//! The natives of `dev.stackbeat.Native`, and the JVM agent. Only a JVM calls this crate.
//!
//! `natives` and `agent` are the two ways in, and both start the profiler through `profiling`. Below
//! them, `env`, `vm` and `jvmti` make the JVM's interfaces safe to call.

mod agent;
mod calling;
mod crashes;
mod env;
mod events;
mod exception;
mod jvmti;
mod natives;
mod profiling;
mod vm;
mod whitelist;
