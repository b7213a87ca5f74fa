//! Gives each process of a tree a file of its own, and keeps those files few.

use std::ffi::OsString;
use std::fs;
use std::io::{Read, Seek};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use stackbeat_engine::Destination;
use stackbeat_engine::replacing::{check_unused, names_descriptor};
use stackbeat_format::read::has_events;
use stackbeat_format::ring::{self, Header};
use stackbeat_sampler::{Nanos, sys};

use super::variable::Origin;
use crate::program_name;

/// A trace that is longer counts as having samples.
const SEARCHED_BYTES: u64 = 256 << 10;
const BRIEF_CPU_NS: Nanos = Nanos::from_millis(50);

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

/// `is_first` is false for a descendant, and for the first process's later programs.
pub fn own_destination(
    wanted: &Destination,
    origin: &Origin,
    is_first: bool,
) -> Result<Destination, String> {
    let name = expand(&wanted.file)?;
    let is_descendant = sys::process_id() != origin.pid;
    let mut own = Destination { file: origin.folder.join(name.path), ..wanted.clone() };
    // Any number of processes can write to a device such as `/dev/null`.
    if own.rotate.is_some() || own.file.metadata().is_ok_and(|it| it.file_type().is_char_device()) {
        own.joins_rotation = is_descendant;
        return Ok(own);
    }
    let needs_pid = !name.has_pid && (is_descendant || check_unused(&own.file).is_err());
    if needs_pid {
        own.file = with_pid(&own.file);
    }
    // A new run replaces the last one's trace, unless a pattern was to keep them apart. It saves a
    // ring that a crash has left.
    if !is_first || needs_pid || (name.has_pid && own.ring.is_none()) {
        make_room(&own.file);
        // It is another user's, if this process has changed its user since it wrote that. And the
        // user may have made the first file a link.
        let is_link = !is_descendant && !needs_pid && !name.has_pid && own.file.is_symlink();
        if own.file.symlink_metadata().is_ok() && !is_link {
            own.file = with_pid(&own.file);
            make_room(&own.file);
        }
        own.must_be_new = !is_link;
        own.is_sparse = is_descendant;
    }
    Ok(own)
}

/// From `app.sbt` to `app.WORD.sbt`.
fn with_word(path: &Path, word: &str) -> PathBuf {
    let mut ending = OsString::from(word);
    ending.extend(path.extension().into_iter().flat_map(|kind| [".".as_ref(), kind]));
    path.with_extension(ending)
}

fn with_pid(path: &Path) -> PathBuf {
    with_word(path, &sys::process_id().to_string())
}

/// Moves aside what an earlier program of this process has recorded, if it has recorded anything.
fn make_room(path: &Path) {
    let mut names = (1..).map(|number| with_word(path, &format!("earlier-{number}")));
    let _ = match is_empty(path) {
        Some(true) => fs::remove_file(path),
        Some(false) => {
            fs::rename(path, names.find(|it| it.symlink_metadata().is_err()).unwrap_or_default())
        }
        None => Ok(()),
    };
}

/// Whether a trace with no sample would be worth nothing. With more CPU time, it stays to say why.
pub fn is_brief_process() -> bool {
    sys::read_clock(libc::CLOCK_PROCESS_CPUTIME_ID).is_ok_and(|used_ns| used_ns < BRIEF_CPU_NS)
}

/// A server may start workers by the thousand.
pub fn remove_if_empty(path: &Path) {
    if is_brief_process() && is_empty(path) == Some(true) {
        let _ = fs::remove_file(path);
    }
}

/// `None` for a file that is in use, or neither a trace nor a ring.
fn is_empty(path: &Path) -> Option<bool> {
    let bytes = path.symlink_metadata().ok().filter(fs::Metadata::is_file)?.len();
    check_unused(path).ok()?;
    let file = fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    match Header::read(&file) {
        Ok(Header { head, tail, .. }) if tail - head > SEARCHED_BYTES => Some(false),
        Ok(_) => has_events(&ring::read(&file).ok()?[..]).ok().map(|found| !found),
        Err(_) => {
            (&file).rewind().ok()?;
            let found = has_events(file.take(SEARCHED_BYTES)).ok()?;
            Some(!found && bytes <= SEARCHED_BYTES)
        }
    }
}
