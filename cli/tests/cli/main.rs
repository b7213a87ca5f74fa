//! Tests of the commands that read traces, through the `stackbeat` binary.

mod addr2line;
mod bad_input;
mod diff;
mod exports;
mod info;
mod page;
mod readers;
mod recorded;
mod support;
mod symbols;
mod synthetic;
mod terminal;
mod text_reports;
