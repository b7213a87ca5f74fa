//! What reports know of Java and its runtimes, as functions of names alone.

pub mod runtime;
pub mod signature;
pub mod stable_names;
pub mod waits;
