//! Reading a trace. Whatever is intact is loaded, and [`Damage`] tells what was not.

mod chunks;
mod ids;
mod packed;
mod ranked_set;
mod records;
mod trace;
pub mod tree;

use std::io::{self, Read};
use std::{error, fmt};

use crate::VERSION;
use crate::wire::{FILE_HEADER_BYTES, FILE_MAGIC, FieldReader, tag};
pub use packed::{Bookmark, Pack, Packed};
pub use ranked_set::RankedSet;
pub use trace::{
    CallEdge, CpuTime, CycleCounter, Damage, Event, Frame, Interval, PackedTrace, Sample, Stack,
    Trace,
};

/// Why nothing could be read.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// Reading failed.
    Io(io::Error),
    /// The file has no bytes.
    Empty,
    /// The file is of another kind.
    NotATrace,
    /// A later release wrote the file, in this format version.
    NewerVersion(u32),
    /// The file starts like a trace, but not one chunk of it is whole.
    NothingReadable,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::Empty => f.write_str("the file is empty, not a Stackbeat trace"),
            Self::NotATrace => f.write_str("the file is not a Stackbeat trace"),
            Self::NewerVersion(version) => write!(
                f,
                "the trace has format version {version}, and this release reads up to \
                 {VERSION}; use a newer Stackbeat"
            ),
            Self::NothingReadable => f.write_str("the trace is cut or damaged before any content"),
        }
    }
}

impl error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl Trace {
    /// Loads a trace.
    pub fn read(input: impl Read) -> Result<Self, Error> {
        load(input)
    }
}

impl PackedTrace {
    /// Loads a trace that may be large.
    pub fn read_packed(input: impl Read) -> Result<Self, Error> {
        load(input)
    }
}

fn load<Samples: Default + Extend<Sample>>(mut input: impl Read) -> Result<Trace<Samples>, Error> {
    check_header(&mut input)?;
    let trace = records::load(input)?;
    if trace.whole_bytes == 0 { Err(Error::NothingReadable) } else { Ok(trace) }
}

/// Whether a trace has a sample, a marker or a call. It costs far less code than loading one.
pub fn has_events(mut input: impl Read) -> Result<bool, Error> {
    check_header(&mut input)?;
    let mut found = false;
    chunks::scan(input, |payload| {
        let mut records = FieldReader(payload);
        while let (Ok(tag), Ok(_)) = (records.number(), records.bytes()) {
            found |= [tag::SAMPLE, tag::MARKER, tag::CALLS].contains(&tag);
        }
    })?;
    Ok(found)
}

fn check_header(input: impl Read) -> Result<(), Error> {
    let mut header = Vec::new();
    input.take(FILE_HEADER_BYTES as u64).read_to_end(&mut header)?;
    if header.is_empty() {
        return Err(Error::Empty);
    }
    if !FILE_MAGIC.starts_with(&header[..header.len().min(FILE_MAGIC.len())]) {
        return Err(Error::NotATrace);
    }
    let version = header.get(FILE_MAGIC.len()..).and_then(|bytes| bytes.try_into().ok());
    match version.map(u32::from_le_bytes) {
        None => Err(Error::NothingReadable),
        Some(0) => Err(Error::NotATrace),
        Some(version) if version > VERSION => Err(Error::NewerVersion(version)),
        Some(_) => Ok(()),
    }
}
