//! Where a recording goes, and what it may cost: the options for leaving `record` on.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use stackbeat_engine::{Budget, Buffer, Callbacks, quantity};

#[derive(clap::Args)]
#[command(next_help_heading = "Leaving it on")]
pub struct Destination {
    /// Make FILE a ring of this size, such as 16M, that holds the newest samples
    #[arg(long, value_name = "SIZE", value_parser = size, conflicts_with = "rotate")]
    ring: Option<u64>,
    /// Have the ring forget what is older than this, such as 30s
    #[arg(long, value_name = "TIME", value_parser = time, requires = "ring")]
    keep: Option<Duration>,
    /// Make FILE a folder, and finish a trace in it this often, such as 1m
    #[arg(long, value_name = "TIME", value_parser = time)]
    rotate: Option<Duration>,
    /// Delete the oldest rotated traces beyond this total [default: 64M]
    #[arg(long, value_name = "SIZE", value_parser = size, requires = "rotate")]
    max_size: Option<u64>,
    /// Delete rotated traces that are older than this [default: 7d]
    #[arg(long, value_name = "TIME", value_parser = time, requires = "rotate")]
    max_age: Option<Duration>,
    /// Lower the rate while profiling costs more than this percentage of one CPU
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    pub budget: Option<f64>,
}

fn size(text: &str) -> Result<u64, String> {
    quantity::size(text).ok_or_else(|| format!("give {}", quantity::SIZE_SYNTAX))
}

pub fn time(text: &str) -> Result<Duration, String> {
    quantity::time(text).ok_or_else(|| format!("give {}", quantity::TIME_SYNTAX))
}

fn percentage(text: &str) -> Result<f64, String> {
    let number = text.strip_suffix('%').unwrap_or(text);
    let percent = number.parse().map_err(|_| "give a number, such as 1 or 0.5")?;
    Budget::new(percent).map(|_| percent).map_err(|error| error.to_string())
}

impl Destination {
    /// `depth` is the most frames in a stack.
    pub fn open(&self, path: &Path, depth: usize) -> Result<Buffer> {
        let &Self { ring, keep, rotate, max_size, max_age, .. } = self;
        let destination = stackbeat_engine::Destination {
            file: path.into(),
            ring,
            keep,
            rotate,
            max_size,
            max_age,
            ..Default::default()
        };
        Ok(destination.open(depth, &Callbacks::default())?)
    }

    pub fn budget(&self) -> Option<Budget> {
        self.budget.and_then(|percent| Budget::new(percent).ok())
    }
}
