//! The vDSO is in no file, but this process has a copy of the running kernel's.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::elf_file::ElfFile;

/// What a trace has in place of its path.
pub const PATH: &str = "[vdso]";

pub fn of_this_process() -> Result<ElfFile> {
    let maps = fs::read("/proc/self/maps")?;
    let (start, end) = String::from_utf8_lossy(&maps)
        .lines()
        .find(|line| line.split_ascii_whitespace().nth(5) == Some(PATH))
        .and_then(address_range)
        .context("this system has no vDSO")?;
    let mut image = vec![0; usize::try_from(end - start)?];
    File::open("/proc/self/mem")?.read_exact_at(&mut image, start)?;
    ElfFile::from_bytes(Path::new(PATH), image)
}

fn address_range(line: &str) -> Option<(u64, u64)> {
    let mut numbers = line.split(['-', ' ']).map(|digits| u64::from_str_radix(digits, 16).ok());
    numbers.next()?.zip(numbers.next()?)
}
