//! Tests of the commands that read traces, through the `stackbeat` binary.

mod info;
mod support;
mod synthetic;
mod text_reports;
