//! What a call must leave behind for a JVM that has stalled, and that a later call removes.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::anyhow;

use super::library::FOLDERS;
use super::obstacle::Obstacle;
use crate::record::call::folder::{FileSystem, Found};
use crate::record::call::process::Process;
use crate::text::printable_path;

/// Adds to an error that the file stays.
pub fn mention(cause: anyhow::Error, path: &Path) -> anyhow::Error {
    let text = format!(
        "{cause:#}. Its {} stays, since the JVM may yet look for it; remove that if the JVM ends \
         before another attach succeeds",
        printable_path(path)
    );
    if cause.is::<Obstacle>() { Obstacle(text).into() } else { anyhow!(text) }
}

/// How the names of one JVM's folders begin. Containers that share a `/tmp` may share a pid too.
pub fn folder_prefix(process: &Process) -> String {
    format!("stackbeat-{}-{}-", process.inner_pid, process.start_time().unwrap_or(0))
}

/// The folders of earlier calls to this JVM. Each path leads through its parent's descriptor.
pub struct EarlierFolders(Vec<(Found, Vec<PathBuf>)>);

impl EarlierFolders {
    pub fn find(process: &Process, files: &FileSystem) -> Self {
        let prefix = folder_prefix(process);
        let find_in = |parent: Found| {
            let entries = fs::read_dir(parent.handle()).into_iter().flatten().map_while(Result::ok);
            let ours =
                entries.filter(|it| it.file_name().as_bytes().starts_with(prefix.as_bytes()));
            (parent, ours.map(|it| it.path()).collect())
        };
        Self(FOLDERS.iter().filter_map(|it| files.find(it).ok()).map(find_in).collect())
    }

    /// Removes the empty ones. A JVM takes commands in order, so call this once it has answered one.
    pub fn remove(self) {
        for path in self.0.iter().flat_map(|(_, paths)| paths) {
            let _ = fs::remove_dir(path);
        }
    }
}
