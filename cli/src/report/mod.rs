//! `stackbeat report`: one file for each format.

mod callgrind;
mod firefox;
mod folded;
mod html;
mod perfetto;
mod pprof;
mod size;
mod speedscope;
mod top;
mod tree;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args as _, FromArgMatches};
use itertools::Itertools;

use crate::output::{self, Browser, Paint, Readers, ReportHeader};
use crate::profile::details::state_summary;
use crate::profile::parts::{Grouping, Part, ThreadGrouping};
use crate::profile::rejections::suggest;
use crate::profile::retrace::Retrace;
use crate::profile::{self, Profile, Request};
use crate::symbols::mapping::Synthesized;
use crate::text::{duration, heading, percent};

const CREATOR: &str = concat!("stackbeat ", env!("CARGO_PKG_VERSION"));

/// The options of `stackbeat report`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  stackbeat report stackbeat.sbt
  stackbeat report stackbeat.sbt --open
  stackbeat report stackbeat.sbt --sort total --no-inline --hide 'std::*'
  stackbeat report stackbeat.sbt --function 'parse*'
  stackbeat report stackbeat.sbt --thread 'worker*' --from 2 --to 3.5 --format tree
  stackbeat report stackbeat.sbt --label screen=home --by-label request
  stackbeat report devices/*.sbt --symbols build/ --format pprof -o fleet.pb.gz")]
pub struct Args {
    /// The traces, which merge into one profile
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What to write
    #[arg(long, value_enum, default_value = "top", default_value_if("open", "true", "html"))]
    format: Format,
    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Write the page and show it in the browser; with no -o, it goes beside the first trace
    #[arg(long)]
    open: bool,
    /// The time that orders the rows of `top`
    #[arg(long, value_enum, default_value = "self")]
    sort: SortOrder,
    /// Put the process's name or title first in each stack; processes of one title merge
    #[arg(long)]
    by_process: bool,
    /// Put the thread's name first in each stack; threads of one name merge
    #[arg(long)]
    by_thread: bool,
    /// Give each thread a part of its own, with its name and ids
    #[arg(long, conflicts_with = "by_thread")]
    thread_parts: bool,
    /// Put this label first in each stack, after any thread's name; may be repeated
    #[arg(long, value_name = "KEY")]
    by_label: Vec<String>,
    /// Restore Java names from this R8 or ProGuard mapping
    #[arg(long, value_name = "FILE")]
    mapping: Option<PathBuf>,
    /// With --function, look for source files in this folder too; may be repeated
    #[arg(long = "source", value_name = "DIR")]
    source_folders: Vec<PathBuf>,
    #[command(flatten)]
    profile: profile::Options,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Functions by their time, and their calls if those were timed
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
    /// For KCachegrind and callgrind_annotate: timed calls if there are any and no --clock, or else samples
    Callgrind,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum SortOrder {
    /// In the function itself
    #[value(name = "self")]
    Own,
    /// With all that it calls
    Total,
}

impl Args {
    fn destination(&self) -> Option<PathBuf> {
        self.output.clone().or_else(|| self.open.then(|| page_beside(&self.files[0])))
    }

    /// What goes first in each stack, and what divides the report into parts.
    fn groupings(&self) -> (Grouping<'_>, Grouping<'_>) {
        let threads =
            if self.by_thread { ThreadGrouping::ByName } else { ThreadGrouping::Together };
        let asked = Grouping { by_process: self.by_process, threads, labels: &self.by_label };
        // A table has no roots to put names on, so there each name gets a table.
        let (roots, mut division) = match self.format {
            Format::Top => (Grouping::default(), asked),
            _ => (asked, Grouping::default()),
        };
        if self.thread_parts {
            division.threads = ThreadGrouping::Apart;
        }
        (roots, division)
    }
}

pub fn run(args: &Args) -> Result<()> {
    ensure!(!args.open || args.format == Format::Html, "--open shows only --format html");
    let destination = args.destination();
    let header = write(args, destination.as_deref())?;
    header.repeat(destination.as_deref(), matches!(args.format, Format::Top | Format::Tree));
    if let Some(page) = destination.filter(|_| args.open) {
        Browser::of_user().show(&page);
    }
    Ok(())
}

/// Writes a trace's page as `--open` does, and returns its path.
pub fn write_page(trace: &Path) -> Result<PathBuf> {
    let words = ["report".as_ref(), "--open".as_ref(), "--".as_ref(), trace];
    let matches = Args::augment_args(clap::Command::new("report")).try_get_matches_from(words)?;
    let page = page_beside(trace);
    write(&Args::from_arg_matches(&matches)?, Some(&page)).map(|_| page)
}

fn page_beside(trace: &Path) -> PathBuf {
    let stem = if trace.extension().is_some_and(|it| it == "sbt") {
        &trace.with_extension("")
    } else {
        trace
    };
    let mut name = stem.as_os_str().to_owned();
    name.push(".html");
    name.into()
}

/// Returns what the user has to be told.
fn write(args: &Args, destination: Option<&Path>) -> Result<ReportHeader> {
    output::protect_files(destination, &[&args.files, args.mapping.as_slice()].concat())?;
    if !matches!(args.format, Format::Top | Format::Tree | Format::Folded | Format::Callgrind) {
        output::protect_terminal(destination)?;
    }
    let (clocks, division) = (load(args)?, args.groupings().1);
    let (profile, header) = &clocks[0];
    size::check(profile, args.format, division)?;
    let is_timed = !profile.timed.edges.is_empty() && args.profile.clock().is_none();
    // A page that the user did not name is as private as its trace.
    let readers = if args.output.is_some() { Readers::ByUmask } else { Readers::Owner };
    output::write_report(destination, readers, profile.function_names(), |out| {
        match args.format {
            Format::Top | Format::Tree => write_text(out, args, header, profile),
            Format::Folded => folded::write(out, profile, division),
            Format::Html => html::write(out, &clocks),
            Format::Pprof => pprof::write(out, profile),
            Format::Perfetto => perfetto::write(out, profile),
            Format::Firefox => firefox::write(out, profile),
            Format::Speedscope => speedscope::write(out, profile),
            Format::Callgrind => callgrind::write(out, profile, division, is_timed),
        }
    })?;
    let headers = || clocks.iter().map(|(_, header)| header);
    Ok(ReportHeader {
        title: header.title.clone(),
        summary: headers().flat_map(|it| &it.summary).unique().cloned().collect(),
        warnings: headers().flat_map(|it| &it.warnings).unique().cloned().collect(),
    })
}

/// One profile, or for the page one of each clock.
fn load(args: &Args) -> Result<Vec<(Profile, ReportHeader)>> {
    // pprof's tools filter frames themselves, so its export loses none.
    let synthesized =
        if matches!(args.format, Format::Pprof) { Synthesized::Shown } else { Synthesized::Hidden };
    let retrace = args.mapping.as_deref().map(|mapping| Retrace { mapping, synthesized });
    let (roots, is_for_page) = (args.groupings().0, args.format == Format::Html);
    let profiles = Profile::load(
        &args.files,
        Request { options: &args.profile, roots, retrace, is_for_page },
    )?;
    let labels = || profiles.iter().flat_map(|it| &it.details).flat_map(|details| &details.labels);
    for key in args.by_label.chunks(1) {
        let keys = || labels().map(|(key, _)| &**key);
        ensure!(
            keys().contains(&*key[0]),
            "no sample has the label {}; {}",
            key[0],
            suggest(key, keys())
        );
    }
    let with_header = |profile: Profile| {
        let states = is_for_page.then(|| state_summary(&profile)).flatten();
        let summary = profile.summary().into_iter().chain(states).collect();
        let header = ReportHeader {
            title: profile.title.clone(),
            summary,
            warnings: profile.warnings.clone(),
        };
        (profile, header)
    };
    Ok(profiles.into_iter().map(with_header).collect())
}

/// One part of a report for people, and how to show it.
#[derive(Clone, Copy)]
struct PartView<'a> {
    profile: &'a Profile,
    part: &'a Part,
    args: &'a Args,
    paint: Paint,
    /// The part's weight.
    whole_ns: u64,
}

impl PartView<'_> {
    /// A time, after its share of the part.
    fn figures(&self, ns: u64) -> String {
        format!("{:>6} {:>10}", percent(ns, self.whole_ns), duration(ns))
    }
}

/// A report for people: a header, and then each part.
fn write_text(
    out: &mut dyn Write,
    args: &Args,
    header: &ReportHeader,
    profile: &Profile,
) -> io::Result<()> {
    let paint = Paint::for_destination(args.output.as_deref());
    let write_part = if args.format == Format::Top { top::write } else { tree::write };
    header.write(out, paint)?;
    let parts = profile.parts(args.groupings().1);
    let whole_ns = parts.iter().map(Part::weight_ns).sum();
    for part in &parts {
        writeln!(out)?;
        let thread = part.thread.iter().map(|title| format!("Thread {title}"));
        let process = part.process.iter().map(|title| format!("Process {title}"));
        let titles = process.chain(thread).chain(part.labels.iter().cloned());
        let title = titles.map(|title| heading(&title).into_owned()).join(", ");
        if !title.is_empty() {
            let (time, share) = (duration(part.weight_ns()), percent(part.weight_ns(), whole_ns));
            writeln!(out, "{}: {time}, {share} of all", paint.bold(&title))?;
        }
        write_part(out, PartView { profile, part, args, paint, whole_ns: part.weight_ns() })?;
    }
    Ok(())
}
