//! `stackbeat report`: one file for each format.

mod callgrind;
mod firefox;
mod folded;
mod html;
mod perfetto;
mod pprof;
mod speedscope;
mod top;
mod tree;

use std::io::{self, Write};
use std::path::PathBuf;

use crate::output::{self, Header, Paint};
use crate::profile::calls::{Division, Part};
use crate::profile::{self, Profile};
use crate::text::{duration, percent};

const CREATOR: &str = concat!("stackbeat ", env!("CARGO_PKG_VERSION"));

/// The options of `stackbeat report`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  stackbeat report stackbeat.sbt
  stackbeat report stackbeat.sbt --format html -o profile.html
  stackbeat report stackbeat.sbt --function 'parse*'
  stackbeat report stackbeat.sbt --thread 'worker*' --from 2 --to 3.5 --format tree
  stackbeat report devices/*.sbt --symbols build/ --format pprof -o fleet.pb.gz")]
pub struct Args {
    /// The traces, which merge into one profile
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What to write
    #[arg(long, value_enum, default_value = "top")]
    format: Format,
    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Put the thread's name first in each stack; threads of one name merge
    #[arg(long)]
    by_thread: bool,
    /// Give each thread a part of its own, with its name and ids
    #[arg(long, conflicts_with = "by_thread")]
    thread_parts: bool,
    #[command(flatten)]
    profile: profile::Options,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Functions by their own time
    Top,
    /// The call tree
    Tree,
    /// One line for each stack, for flame-graph tools
    Folded,
    /// A page with a flame graph, a table and a timeline, which works offline
    Html,
    /// For `go tool pprof`
    Pprof,
    /// For Perfetto, from version 58
    Perfetto,
    /// For the Firefox Profiler
    Firefox,
    /// For speedscope
    Speedscope,
    /// For KCachegrind and callgrind_annotate
    Callgrind,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let destination = args.output.as_deref();
    output::protect_inputs(destination, &args.files)?;
    if !matches!(args.format, Format::Top | Format::Tree | Format::Folded | Format::Callgrind) {
        output::protect_terminal(destination)?;
    }
    // A table has no roots to put names on, so there each name gets a table.
    let names_as_parts = args.by_thread && args.format == Format::Top;
    let division = match (args.thread_parts, names_as_parts) {
        (true, _) => Division::ByThread,
        (_, true) => Division::ByThreadName,
        _ => Division::Whole,
    };
    let profile = Profile::load(&args.files, &args.profile, args.by_thread && !names_as_parts)?;
    let header = Header {
        title: profile.title.clone(),
        summary: profile.summary().into(),
        warnings: profile.warnings.clone(),
    };
    let paint = Paint::for_destination(destination);
    output::write(destination, |out| match args.format {
        Format::Top => write_text(out, &header, &profile, division, paint, |out, part| {
            top::write(out, &profile, part, &args.profile.filter, paint)
        }),
        Format::Tree => write_text(out, &header, &profile, division, paint, |out, part| {
            tree::write(out, &profile, part, paint)
        }),
        Format::Folded => folded::write(out, &profile, division),
        Format::Html => html::write(out, &profile, &header),
        Format::Pprof => pprof::write(out, &profile),
        Format::Perfetto => perfetto::write(out, &profile),
        Format::Firefox => firefox::write(out, &profile),
        Format::Speedscope => speedscope::write(out, &profile),
        Format::Callgrind => callgrind::write(out, &profile, division),
    })?;
    header.repeat(destination, matches!(args.format, Format::Top | Format::Tree));
    Ok(())
}

/// A report for people: a header, and then each part.
fn write_text(
    out: &mut dyn Write,
    header: &Header,
    profile: &Profile,
    division: Division,
    paint: Paint,
    write_part: impl Fn(&mut dyn Write, &Part) -> io::Result<()>,
) -> io::Result<()> {
    header.write(out, paint)?;
    let parts = profile.parts(division);
    let whole_ns = parts.iter().map(Part::weight_ns).sum();
    for part in &parts {
        writeln!(out)?;
        if let Some(title) = &part.title {
            let (time, share) = (duration(part.weight_ns()), percent(part.weight_ns(), whole_ns));
            writeln!(out, "{}: {time}, {share} of all", paint.bold(&format!("Thread {title}")))?;
        }
        write_part(out, part)?;
    }
    Ok(())
}
