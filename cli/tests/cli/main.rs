//! Tests of the commands that read traces, through the `stackbeat` binary.

mod addr2line;
mod android;
mod annotations;
mod bad_input;
mod damaged_tables;
mod debuginfod;
mod diff;
mod exports;
mod go;
mod info;
mod java_names;
mod java_stacks;
mod java_view;
mod java_waits;
mod linkers;
mod mapping;
mod recorded;
mod rotation;
mod split_dwarf;
mod stripped;
mod symbols;
mod terminal;
mod text_reports;
mod timed_calls;
