//! Tests of the trace format, through its public writer and reader.

#![cfg(feature = "std")]

mod damage;
mod details;
mod names;
mod packed;
mod properties;
mod round_trip;
mod script;
