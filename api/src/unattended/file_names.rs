//! Gives each process of a tree a file of its own, and keeps those files few and small.

use std::ffi::OsString;
use std::fs;
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use stackbeat_engine::replacing::{check_unused, names_descriptor};
use stackbeat_engine::{Destination, Ring};
use stackbeat_format::read::has_events;
use stackbeat_sampler::{Nanos, sys};

use crate::program_name;

/// A trace that is this long counts as having samples.
const SEARCHED_BYTES: u64 = 256 << 10;
/// With this much CPU time and no sample, a trace stays to say why.
const NOTABLE_CPU_NS: Nanos = Nanos::from_millis(50);

/// A path in which `%p`, `%e`, `%t` and `%%` have been replaced.
pub struct Expanded {
    pub path: PathBuf,
    pub has_pid: bool,
}

/// The error is a message for the user.
pub fn expand(pattern: &Path) -> Result<Expanded, String> {
    let (mut path, mut has_pid) = (Vec::new(), false);
    let mut bytes = pattern.as_os_str().as_bytes().iter();
    while let Some(&byte) = bytes.next() {
        match if byte == b'%' { bytes.next() } else { Some(&b'%') } {
            Some(b'%') => path.push(byte),
            Some(b'e') => path.extend(program_name::name()),
            Some(b'p') => {
                path.extend(sys::process_id().to_string().bytes());
                has_pid = true;
            }
            Some(b't') => {
                let unix_ns = sys::read_clock(libc::CLOCK_REALTIME).unwrap_or_default();
                path.extend((unix_ns.0 / 1_000_000_000).to_string().bytes());
            }
            _ => return Err(format!("a % in the file {pattern:?} must begin %p, %e, %t or %%")),
        }
    }
    let path = PathBuf::from(OsString::from_vec(path));
    // Opening a pipe could hold the program up for good, and processes cannot share one.
    if names_descriptor(&path) || path.metadata().is_ok_and(|file| file.file_type().is_fifo()) {
        return Err(format!(
            "the file {path:?} is a pipe or a stream, and must be a path on a disk"
        ));
    }
    Ok(Expanded { path, has_pid })
}

/// Whether it is a device such as `/dev/null`, which any number of processes can write to.
pub fn is_shared(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.file_type().is_char_device())
}

/// From `app.sbt` to `app.WORD.sbt`.
fn with_word(path: &Path, word: &str) -> PathBuf {
    let mut ending = OsString::from(word);
    ending.extend(path.extension().into_iter().flat_map(|kind| [".".as_ref(), kind]));
    path.with_extension(ending)
}

pub fn with_pid(path: &Path) -> PathBuf {
    with_word(path, &sys::process_id().to_string())
}

/// Moves aside what an earlier program of this process has recorded, if it has recorded anything.
pub fn make_room(destination: &Destination) {
    let names = (1..).map(|number| with_word(&destination.file, &format!("earlier-{number}")));
    let mut free_names = names.filter(|name| name.symlink_metadata().is_err());
    put_away(destination, false, || free_names.next().unwrap_or_default());
}

/// Removes a finished file that has nothing in it. A ring that has becomes an ordinary trace, as a
/// server may start workers by the thousand, and each ring takes its whole size.
pub fn tidy(destination: &Destination) {
    let cpu_ns = sys::read_clock(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or_default();
    put_away(destination, cpu_ns >= NOTABLE_CPU_NS, || destination.file.clone());
}

/// A file that is in use, or not ours, stays as it is.
fn put_away(
    destination: &Destination,
    keeps_empty: bool,
    new_path: impl FnOnce() -> PathBuf,
) -> Option<()> {
    let path = &destination.file;
    path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
    check_unused(path).ok()?;
    let mut start = Vec::new();
    fs::File::open(path).ok()?.take(SEARCHED_BYTES).read_to_end(&mut start).ok()?;
    let is_worth_keeping = |trace: &[u8]| {
        let start = &trace[..trace.len().min(SEARCHED_BYTES as usize)];
        has_events(start)
            .ok()
            .map(|found| found || keeps_empty || start.len() as u64 == SEARCHED_BYTES)
    };
    match is_worth_keeping(&start) {
        Some(true) => fs::rename(path, new_path()).ok(),
        Some(false) => fs::remove_file(path).ok(),
        None => {
            let ring = Ring::in_file(path, destination.ring?.try_into().ok()?).ok()?;
            if !is_worth_keeping(&ring.to_bytes().ok()?)? {
                return fs::remove_file(path).ok();
            }
            let draft = with_word(path, "part");
            ring.save(&draft).ok()?;
            let new_path = new_path();
            fs::rename(draft, &new_path).ok()?;
            (new_path != *path).then(|| fs::remove_file(path).ok())?
        }
    }
}
