//! Opens trace files, and ring files as the traces that they hold.

pub mod allowance;

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use stackbeat_format::read::PackedTrace;
use stackbeat_format::ring;

use crate::progress;
use crate::text::printable_path;

/// Some formats spell out every stack, so their size grows with the square of the depth.
const MAX_DEPTH: u32 = 65_536;

/// Loads whatever is readable in the trace at `path`. Returns it with the open file of its bytes.
pub fn read_trace(path: &Path) -> Result<(PackedTrace, File)> {
    let read = || {
        let file = unroll_if_ring(File::open(path)?)?;
        let bar = progress::bar_if_large("Reading", file.metadata()?.len());
        let trace = PackedTrace::read_packed(bar.wrap_read(&file))?;
        ensure!(depth(&trace) <= MAX_DEPTH, "it has a stack of more than {MAX_DEPTH} frames");
        Ok((trace, file))
    };
    read().with_context(|| format!("cannot read {}", printable_path(path)))
}

fn unroll_if_ring(file: File) -> io::Result<File> {
    let mut magic = [0; ring::MAGIC.len()];
    if file.read_exact_at(&mut magic, 0).is_err() || magic != *ring::MAGIC {
        return Ok(file);
    }
    let mut trace = tempfile::tempfile()?;
    trace.write_all(&ring::read(&file)?)?;
    trace.rewind()?;
    Ok(trace)
}

fn depth(trace: &PackedTrace) -> u32 {
    let depths = trace.nodes.fold(0_u32, |depth, _| depth + 1);
    let of_sample = |sample| {
        let leaves = trace.stacks(&sample).iter().filter_map(|stack| stack.leaf);
        leaves.fold(0, |sum: u32, leaf| sum.saturating_add(depths[leaf as usize]))
    };
    trace.samples.iter().map(of_sample).max().unwrap_or(0)
}
