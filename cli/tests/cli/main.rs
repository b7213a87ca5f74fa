//! Tests of the commands that read traces, through the `stackbeat` binary.

mod bad_input;
mod diff;
mod exports;
mod info;
mod page;
mod readers;
mod support;
mod symbols;
mod synthetic;
mod terminal;
mod text_reports;
