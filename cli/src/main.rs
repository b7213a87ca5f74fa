//! The `stackbeat` command.
//!
//! `record` writes traces. The other commands read them: `profile` merges traces into one tree of
//! stacks, `symbols` names its frames, and `report` shows it.

mod health;
mod info;
mod input;
mod output;
mod profile;
mod record;
mod report;
mod symbols;
mod text;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A sampling profiler that runs inside the program it measures
#[derive(Parser)]
#[command(name = "stackbeat", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command and write its trace
    Record(record::Args),
    /// Show where the time went, or export it to another viewer
    Report(report::Args),
    /// Describe a trace: what was recorded, and what was lost
    Info(info::Args),
}

fn main() -> ExitCode {
    let succeed = |()| ExitCode::SUCCESS;
    let outcome = match Cli::parse().command {
        Command::Record(args) => record::run(args),
        Command::Report(args) => report::run(&args).map(succeed),
        Command::Info(args) => info::run(&args).map(succeed),
    };
    outcome.unwrap_or_else(|error| {
        output::tell(&text::printable(format!("{error:#}").as_bytes()));
        ExitCode::FAILURE
    })
}
