//! Hosts that do what real programs do to signals, threads, descriptors and memory. Each runs at the
//! top rate under a deadline, both under `stackbeat record` and embedded through the C API.
//!
//! They need `cargo build --release` and `scripts/setup-hosts.sh`. `SOAK=1` gives the full sizes.

mod accuracy;
mod behaviour;
mod distro;
mod durability;
mod elapsed;
mod files;
mod harness;
mod memory;
mod oddities;
mod outside;
mod secrets;
mod signals;
mod stacks;
#[allow(dead_code, reason = "it is shared with the tests of the reports")]
#[path = "../cli/support.rs"]
mod support;
mod survival;
mod transparency;
mod trees;
mod trust;
