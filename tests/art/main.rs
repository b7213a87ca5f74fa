//! Stackbeat on ART. `make test-all` installs and builds the runtimes.
#![cfg(target_arch = "x86_64")]

mod benchmark_harness;
mod damaged_data;
mod demo;
mod frames;
mod java_api;
mod live;
mod profile;
mod stand_in;
mod threads;
mod views;
mod waits;
