//! Opens trace files.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use stackbeat_format::read::Trace;

use crate::text::printable_path;

/// Loads whatever is readable in the trace at `path`.
pub fn read_trace(path: &Path) -> Result<Trace> {
    let read = || Ok::<_, anyhow::Error>(Trace::read(File::open(path)?)?);
    read().with_context(|| format!("cannot read {}", printable_path(path)))
}
