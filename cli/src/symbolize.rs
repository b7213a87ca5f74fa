//! `stackbeat symbolize`: a copy of a trace with Symbol records before its own chunks.
//!
//! The chunks are copied as they are, so damage still shows and unknown records survive.

use std::collections::BTreeSet;
use std::io::{self, Seek, SeekFrom};
use std::path::PathBuf;

use anyhow::{Context, Result};
use stackbeat_format::write::{Encoder, Entry, file_header};

use crate::health::Health;
use crate::symbols::{Binaries, SymbolSearch};
use crate::text::printable_path;
use crate::{input, output};

/// The options of `stackbeat symbolize`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  stackbeat symbolize stackbeat.sbt -o named.sbt
  stackbeat symbolize phone.sbt --symbols build/unstripped -o phone.sbt")]
pub struct Args {
    /// The trace
    file: PathBuf,
    /// The trace to write, which may be FILE itself
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    search: SymbolSearch,
}

pub fn run(args: &Args) -> Result<()> {
    output::protect_files_from_trace(&args.output)?;
    let name = printable_path(&args.file);
    let (trace, mut file) = input::read_trace(&args.file)?;
    let header = file_header();
    file.seek(SeekFrom::Start(header.len() as u64))
        .with_context(|| format!("cannot read {name} twice; save it to a file first"))?;

    let mut binaries = Binaries::default();
    let wanted = BTreeSet::from_iter(trace.frames.iter().filter_map(|frame| frame.symbol_key()));
    let positions = Vec::from_iter(wanted.iter().map(|&key| binaries.want(&trace, key)));
    let symbol_warnings = binaries.resolve(&args.search)?;

    let mut encoder = Encoder::default();
    let mut named = 0;
    for (key @ &(module, address), position) in wanted.iter().zip(positions) {
        // With no record for a binary that was not found, a later reader looks for it again.
        let binary = &binaries.list[position];
        let Some(frames) = &binary.symbols[&address] else { continue };
        named += usize::from(!frames.is_empty());
        // A reader borrows a name again, and with the binary it can do better.
        if trace.symbols.get(key) != Some(frames) && !binary.borrowed.contains(&address) {
            encoder.write(&Entry::Symbol { module, address, frames });
        }
    }
    output::write_trace(&args.output, |out| {
        out.write_all(&header)?;
        out.write_all(&encoder.take_chunks())?;
        io::copy(&mut file, out).map(drop)
    })?;

    output::tell(&format!("named {named} of {} addresses", wanted.len()));
    let mut health = Health::default();
    health.add(&name, &trace);
    output::warn(&[health.warnings(), symbol_warnings].concat());
    Ok(())
}
