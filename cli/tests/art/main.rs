//! Stackbeat on ART. These tests need `make java` and `scripts/setup-art.sh` first.
#![cfg(target_arch = "x86_64")]

#[allow(dead_code)]
#[path = "../cli/support.rs"]
mod support;

mod adopting;
mod benchmark;
mod demo;
mod frames;
mod frames_mishaps;
mod live;
mod profile;
mod stand_in;
mod threads;
mod waits;
