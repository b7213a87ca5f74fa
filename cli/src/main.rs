//! The `stackbeat` command.
//!
//! `record` writes traces. The other commands read them: `profile` merges traces into one tree of
//! stacks, `symbols` names its frames, and `report` and `diff` show it, as text or as a `page`.

mod abridge;
mod diff;
mod health;
mod info;
mod input;
mod interner;
mod java;
mod json;
mod output;
mod page;
mod profile;
mod progress;
mod record;
mod report;
mod symbolize;
mod symbols;
mod text;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// A sampling profiler that runs inside the program it measures
#[derive(Parser)]
#[command(name = "stackbeat", version)]
#[command(after_help = "Examples:
  stackbeat record -- python3 busy.py
  stackbeat report stackbeat.sbt
  stackbeat report stackbeat.sbt --format html -o profile.html
  stackbeat diff before.sbt after.sbt")]
enum Command {
    /// Run a command and write its trace
    Record(record::Args),
    /// Show where the time went, or export it to another viewer
    Report(report::Args),
    /// Show what got slower or faster between two traces
    Diff(diff::Args),
    /// Describe a trace: what was recorded, and what was lost
    Info(info::Args),
    /// Copy a trace with its names in it, so that reading it needs no binaries
    Symbolize(symbolize::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(stackbeat completions bash)")]
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let succeed = |()| ExitCode::SUCCESS;
    let outcome = match Command::parse() {
        Command::Record(args) => record::run(args),
        Command::Report(args) => report::run(&args).map(succeed),
        Command::Info(args) => info::run(&args).map(succeed),
        Command::Diff(args) => diff::run(&args).map(succeed),
        Command::Symbolize(args) => symbolize::run(&args).map(succeed),
        Command::Completions { shell } => print_completions(shell).map(succeed),
    };
    outcome.unwrap_or_else(|error| {
        output::tell_error(&error);
        ExitCode::FAILURE
    })
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generator panics if a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "stackbeat", &mut script);
    output::print(|out| out.write_all(&script))
}
