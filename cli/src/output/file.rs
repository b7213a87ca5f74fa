//! Writes the file that `-o` names. It replaces only a file of its own kind, and only by a whole one.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use stackbeat_engine::replacing::{
    PRIVATE_MODE, check_replaceable, check_unused, names_descriptor,
};

use super::earlier::is_report;
use super::write_buffered;

#[derive(Clone, Copy)]
pub enum OutputKind<'a> {
    /// What `report` or `diff` writes, in any format. The closure tells whether it has a function.
    Report(&'a dyn Fn(&str) -> bool),
    Trace,
}

/// Who may read a new file.
#[derive(Clone, Copy, PartialEq)]
pub enum Readers {
    Owner,
    ByUmask,
}

/// Refuses a file that one of this kind may not replace.
pub fn check(path: &Path, kind: OutputKind) -> io::Result<()> {
    let OutputKind::Report(has_function) = kind else { return check_replaceable(path) };
    check_unused(path)?;
    let has_contents = fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0);
    if !has_contents || names_descriptor(path) {
        return Ok(());
    }
    let is_ours = is_report(&File::open(path)?, has_function)?;
    let cause = "it exists and is not a Stackbeat report; remove it, or choose another name";
    if is_ours { Ok(()) } else { Err(io::Error::new(io::ErrorKind::AlreadyExists, cause)) }
}

pub fn write(
    path: &Path,
    kind: OutputKind,
    readers: Readers,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    // Names such as /dev/stdout stand for an open descriptor, even when a file is behind it.
    if names_descriptor(path) || existing.as_ref().is_some_and(|file| !file.is_file()) {
        check(path, kind)?;
        return write_buffered(File::options().append(true).open(path)?, fill);
    }
    // Write through a symbolic link, not over it.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let mode = if readers == Readers::Owner { PRIVATE_MODE } else { 0o666 };
    let draft = tempfile::Builder::new()
        .prefix(".stackbeat-")
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(path.parent().unwrap_or(&path))
        // The error's own text would name the draft, which the user never asked for.
        .map_err(|error| io::Error::from(error.kind()))?;
    if let Some(existing) = existing {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    write_buffered(draft.as_file(), fill)?;
    check(&path, kind)?;
    draft.persist(&path).map(drop).map_err(|failure| failure.error)
}
