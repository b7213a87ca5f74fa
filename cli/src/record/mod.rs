//! `stackbeat record`: runs a command under the preload library and writes its trace.

use std::ffi::OsString;
use std::process::ExitCode;

/// The options of `stackbeat record`.
#[derive(clap::Args)]
pub struct Args {
    /// The command to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// Runs the command and returns its exit status.
pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("cannot record {:?}: this build has no sampler", args.command)
}
