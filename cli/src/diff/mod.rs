//! `stackbeat diff`: each `side` sums up its traces, `noise` judges each function for the
//! `comparison`, and `headline`, `table` and `html` show that.

mod comparison;
mod functions;
mod headline;
mod html;
mod measure;
mod noise;
mod run;
mod side;
mod table;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use self::comparison::Comparison;
use self::functions::SharedFunctions;
use self::side::Side;
use crate::output::{self, Paint, Readers};
use crate::profile::parts::Grouping;
use crate::profile::retrace::Retrace;
use crate::profile::tree::TreeBuilder;
use crate::profile::{self, Request};
use crate::symbols::mapping::Synthesized;
use crate::text::{heading, printable_path};

/// The options of `stackbeat diff`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  stackbeat diff before.sbt after.sbt
  stackbeat diff before.sbt after.sbt --format html -o diff.html
  stackbeat diff runs/before runs/after

Times are compared as they are, so record the same work in both.")]
pub struct Args {
    /// The trace to compare with, or a folder of traces of the same work
    before: PathBuf,
    /// The trace or folder after the change
    after: PathBuf,
    /// What to write
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Restore Java names from this R8 or ProGuard mapping; give it twice for BEFORE and AFTER
    #[arg(long = "mapping", value_name = "FILE")]
    mappings: Vec<PathBuf>,
    #[command(flatten)]
    profile: profile::Options,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Functions, by how much they changed
    Text,
    /// A page with a flame graph coloured by change, which works offline
    Html,
}

pub fn run(args: &Args) -> Result<()> {
    let destination = args.output.as_deref();
    let paths = [side::traces_in(&args.before)?, side::traces_in(&args.after)?];
    ensure!(args.mappings.len() <= 2, "give --mapping once for both traces, or once for each");
    output::protect_files(destination, &[&paths[0][..], &paths[1], &args.mappings].concat())?;
    if args.format == Format::Html {
        output::protect_terminal(destination)?;
    }
    let (mut functions, mut stacks) = (SharedFunctions::default(), TreeBuilder::default());
    let mut load = |side: usize| {
        let mapping = args.mappings.get(side).or(args.mappings.first());
        let retrace = mapping.map(|mapping| Retrace { mapping, synthesized: Synthesized::Hidden });
        let request = Request {
            options: &args.profile,
            roots: Grouping::default(),
            retrace,
            is_for_page: false,
        };
        Side::load(
            &paths[side],
            request,
            &mut functions,
            (args.format == Format::Html).then_some(&mut stacks),
        )
    };
    let sides = [load(0)?, load(1)?];
    let [before, after] = sides.each_ref().map(|side| side.clock_name);
    ensure!(before == after, "cannot compare {before} time with {after} time");

    let comparison = Comparison::of(functions.list, sides);
    let (mut summary, mut warnings) = (Vec::new(), Vec::new());
    for (name, side) in ["Before", "After"].iter().zip(&comparison.sides) {
        summary.push(format!("{name}: {}", side.summary));
        warnings.extend(side.warnings.iter().map(|warning| format!("{name}: {warning}")));
    }
    summary.extend(headline::lines(&comparison));
    let title = [&args.before, &args.after]
        .map(|path| heading(&printable_path(path)).into_owned())
        .join(" -> ");
    let header = output::ReportHeader { title, summary, warnings };
    let paint = Paint::for_destination(destination);
    let function_names = comparison.functions.iter().map(|function| function.name.as_str());
    output::write_report(destination, Readers::ByUmask, function_names, |out| match args.format {
        Format::Text => {
            header.write(out, paint)?;
            table::write(out, &comparison, paint)
        }
        Format::Html => html::write(out, &comparison, &stacks.finish(), &header),
    })?;
    header.repeat(destination, args.format == Format::Text);
    Ok(())
}
