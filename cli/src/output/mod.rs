//! Where results and messages go.

mod browser;
mod earlier;
mod file;
mod style;

use std::cell::LazyCell;
use std::fs;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashSet;

pub use self::browser::Browser;
use self::file::OutputKind;
pub use self::file::Readers;
pub use self::style::{Paint, ReportHeader};
use crate::text::{printable, printable_path};

/// Prints a message on standard error. With nowhere to say that this failed, failure is ignored.
pub fn tell(message: &str) {
    let _ = writeln!(io::stderr(), "stackbeat: {message}");
}

/// Prints an error with its causes.
pub fn tell_error(error: &anyhow::Error) {
    tell(&printable(format!("{error:#}").as_bytes()));
}

/// Prints each warning on standard error.
pub fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| tell(&format!("warning: {warning}")));
}

/// Whether output for `destination` goes straight to a person.
pub fn is_terminal(destination: Option<&Path>) -> bool {
    destination.is_none() && io::stdout().is_terminal()
}

/// Refuses, before the work is done, a destination that a report may not replace.
pub fn protect_files(destination: Option<&Path>, inputs: &[PathBuf]) -> Result<()> {
    let identity = |path: &Path| {
        fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|file| (file.dev(), file.ino()))
    };
    if let Some(path) = destination
        && let Some(target) = identity(path)
    {
        ensure!(
            inputs.iter().all(|input| identity(input) != Some(target)),
            "the output would replace the input {}; choose another name",
            printable_path(path)
        );
    }
    // Which functions there are is not known yet.
    let check = |path| file::check(path, OutputKind::Report(&|_| true));
    explain(destination, destination.map_or(Ok(()), check))
}

/// Refuses, before the work is done, a destination that a trace may not replace.
pub fn protect_files_from_trace(destination: &Path) -> Result<()> {
    explain(Some(destination), file::check(destination, OutputKind::Trace))
}

/// Refuses to put a file that is meant for another program on the screen.
pub fn protect_terminal(destination: Option<&Path>) -> Result<()> {
    ensure!(!is_terminal(destination), "this format is not for a terminal; name a file with -o");
    Ok(())
}

/// Writes to standard output.
pub fn print(fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    explain(None, write_buffered(io::stdout().lock(), fill))
}

/// Writes to `destination`, or to standard output. By `function_names`, an earlier report of the same
/// program is recognised.
pub fn write_report<'a>(
    destination: Option<&Path>,
    readers: Readers,
    function_names: impl Iterator<Item = &'a str>,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let Some(path) = destination else { return print(fill) };
    let names = LazyCell::new(|| FxHashSet::from_iter(function_names.map(folded_name)));
    explain(
        destination,
        file::write(path, OutputKind::Report(&|name| names.contains(name)), readers, fill),
    )
}

pub fn write_trace(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    explain(Some(path), file::write(path, OutputKind::Trace, Readers::Owner, fill))
}

/// A name as folded stacks have it. The format has no way to quote its separator.
pub fn folded_name(name: &str) -> String {
    name.replace(';', ":")
}

/// Names the destination in an error. A reader that stops early is no error.
fn explain(destination: Option<&Path>, written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.with_context(|| {
            format!("cannot write {}", destination.map_or("the output".into(), printable_path))
        }),
    }
}

fn write_buffered(
    sink: impl Write,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffered = BufWriter::with_capacity(64 << 10, sink);
    fill(&mut buffered)?;
    buffered.flush()
}
