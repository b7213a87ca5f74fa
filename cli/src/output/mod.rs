//! Where results and messages go.

mod earlier;
mod file;

use std::cell::LazyCell;
use std::fs;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use rustc_hash::FxHashSet;

use self::file::Kind;
use crate::profile::Profile;
use crate::text::printable_path;

/// Prints a message on standard error. With nowhere to say that this failed, failure is ignored.
pub fn tell(message: &str) {
    let _ = writeln!(io::stderr(), "stackbeat: {message}");
}

/// Prints each warning on standard error.
pub fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| tell(&format!("warning: {warning}")));
}

/// Whether output for `destination` goes straight to a person.
pub fn is_terminal(destination: Option<&Path>) -> bool {
    destination.is_none() && io::stdout().is_terminal()
}

/// Colours text, or leaves it alone.
#[derive(Clone, Copy)]
pub struct Paint {
    enabled: bool,
}

impl Paint {
    /// Colours only on a terminal, and obeys `NO_COLOR`.
    pub fn for_destination(destination: Option<&Path>) -> Self {
        let declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|value| value == "dumb");
        Self { enabled: is_terminal(destination) && !declined }
    }

    pub fn bold(self, text: &str) -> String {
        self.styled(1, text)
    }

    pub fn dim(self, text: &str) -> String {
        self.styled(2, text)
    }

    pub fn red(self, text: &str) -> String {
        self.styled(31, text)
    }

    pub fn blue(self, text: &str) -> String {
        self.styled(94, text)
    }

    pub fn yellow(self, text: &str) -> String {
        self.styled(33, text)
    }

    fn styled(self, code: u8, text: &str) -> String {
        if self.enabled { format!("\x1b[{code}m{text}\x1b[0m") } else { text.into() }
    }
}

/// What stands above a report: what it is of, and how far it can be trusted.
pub struct Header {
    pub title: String,
    pub summary: Vec<String>,
    pub warnings: Vec<String>,
}

impl Header {
    pub fn write(&self, out: &mut dyn Write, paint: Paint) -> io::Result<()> {
        writeln!(out, "{}\n{}", paint.bold(&self.title), self.summary.join("\n"))?;
        let label = paint.yellow("Warning:");
        self.warnings.iter().try_for_each(|warning| writeln!(out, "{label} {warning}"))
    }

    /// Says on standard error what the user may not have seen, as it `was_written` or not.
    pub fn repeat(&self, destination: Option<&Path>, was_written: bool) {
        if !was_written {
            self.summary.iter().for_each(|line| tell(line));
        }
        // Someone who sends a report to a file or a pipe may never read its header.
        if !was_written || !is_terminal(destination) {
            warn(&self.warnings);
        }
    }
}

/// A bar on standard error, drawn only if that is a terminal, and erased when dropped.
pub fn progress(activity: &'static str, steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} [{bar:30}] {percent}% {wide_msg}");
    // Bars of work within work take a line each.
    static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
    BARS.add(ProgressBar::new(steps))
        .with_style(style.expect("the template is valid").progress_chars("=> "))
        .with_prefix(activity)
        .with_finish(ProgressFinish::AndClear)
}

/// A [`progress`] bar over `bytes`, unless so few would only make it flicker.
pub fn progress_if_large(activity: &'static str, bytes: u64) -> ProgressBar {
    if bytes < 8 << 20 { ProgressBar::hidden() } else { progress(activity, bytes) }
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
    let check = |path| file::check(path, Kind::Report(&|_| true));
    explain(destination, destination.map_or(Ok(()), check))
}

/// The same for a trace.
pub fn protect_files_from_trace(destination: &Path) -> Result<()> {
    explain(Some(destination), file::check(destination, Kind::Trace))
}

/// Refuses to put a file that is meant for another program on the screen.
pub fn protect_terminal(destination: Option<&Path>) -> Result<()> {
    ensure!(!is_terminal(destination), "this format is not for a terminal; name a file with -o");
    Ok(())
}

/// Writes to `destination`, or to standard output.
pub fn write(
    destination: Option<&Path>,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    write_report(destination, &[], fill)
}

/// The same for a report of these profiles.
pub fn write_report(
    destination: Option<&Path>,
    profiles: &[Profile],
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let names = LazyCell::new(|| {
        let functions = profiles.iter().flat_map(|profile| &profile.functions);
        FxHashSet::from_iter(functions.map(|function| folded_name(&function.name)))
    });
    let has_function = |name: &str| names.contains(name);
    let written = match destination {
        None => write_buffered(io::stdout().lock(), fill),
        Some(path) => file::write(path, Kind::Report(&has_function), fill),
    };
    explain(destination, written)
}

pub fn write_trace(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    explain(Some(path), file::write(path, Kind::Trace, fill))
}

/// A name as folded stacks have it. The format has no way to quote its separator.
pub fn folded_name(name: &str) -> String {
    name.replace(';', ":")
}

/// A reader that stops early is no error.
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
