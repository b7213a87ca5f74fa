//! Gives a JVM a path to `libstackbeat.so`, at which no other user can put code of their own.
//!
//! A library stays loaded for good, so one that the JVM has is named again. The loader knows it by
//! its path even after the file has been deleted.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rustix::fs::StatVfsMountFlags;
use stackbeat_engine::Maps;
use tempfile::TempDir;

use super::libjvm::{mapped_files, maps_file_starting};
use super::obstacle::Obstacle;
use crate::record::call::folder::{FileSystem, Found};

static BYTES: &[u8] = stackbeat_library_bytes::include_library!();
/// The jar, and other copies, find the library by this name.
const NAME: &str = "libstackbeat.so";
const FOLDERS: [&str; 4] = ["/tmp", "/var/tmp", "/dev/shm", "."];
/// HotSpot drops a command with a longer argument.
const LONGEST_PATH: usize = 1024;
const MOST_COPIES: usize = 16;

pub struct Library {
    /// As the JVM sees it.
    pub path: PathBuf,
    /// A folder of ours. It is removed through its parent, which is therefore dropped after it.
    folder: Option<(TempDir, Found)>,
}

/// Those that are safe to name.
pub fn loaded_copies(files: &FileSystem, maps: &Maps) -> impl Iterator<Item = Library> {
    let paths = mapped_files(maps).map(|(path, _)| path).filter(|path| path.ends_with(NAME));
    let paths = paths.unique().filter_map(|path| files.inner_path(path));
    let paths = paths.filter(|path| path.as_os_str().len() <= LONGEST_PATH);
    paths.filter_map(|path| Library::secure(files, path)).take(MOST_COPIES)
}

/// musl's loader may accept a library that is built for glibc, which could then crash the JVM.
pub fn check_libc(maps: &Maps) -> Result<(), Obstacle> {
    if maps_file_starting(maps, "ld-musl-") && cfg!(target_env = "gnu") {
        return Err(Obstacle("its JVM runs on musl, and the library needs glibc".into()));
    }
    Ok(())
}

impl Library {
    /// The JVM opens the path even if it has the library, so a deleted folder is made again: then
    /// nobody else can make it.
    fn secure(files: &FileSystem, path: PathBuf) -> Option<Self> {
        let exactly = |path: &Path| {
            files.find(path).map(|it| (it.is_protected && it.path == path).then_some(it))
        };
        let folder_path = path.parent()?;
        let folder = match exactly(folder_path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                let parent = exactly(folder_path.parent()?).ok()??;
                Some((private_folder(&parent, folder_path.file_name()?, 0).ok()?, parent))
            }
            folder => {
                let folder = folder.ok()??;
                let file = files.find_in(&folder, NAME);
                file.map_or(!folder.is_shared(), |file| file.is_protected).then_some(None)?
            }
        };
        Some(Self { path, folder })
    }

    /// Writes a new copy into the first folder that will do.
    pub fn unpack(files: &FileSystem) -> Result<Self, Obstacle> {
        let mut causes = Vec::new();
        for folder in FOLDERS {
            match files.find(folder).and_then(Self::unpack_in) {
                Ok(library) => return Ok(library),
                Err(cause) => causes.push(format!("{folder}: {cause}")),
            }
        }
        Err(Obstacle(format!(
            "it has no folder to load the library from ({}). Mount one of those with exec, or \
             protect a shared one with `chmod +t`",
            causes.join("; ")
        )))
    }

    fn unpack_in(parent: Found) -> io::Result<Self> {
        if rustix::fs::statvfs(parent.handle())?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
            return Err(io::Error::other("mounted noexec"));
        }
        if !parent.is_protected {
            return Err(io::Error::other("other users can replace its files"));
        }
        let folder = private_folder(&parent, "stackbeat-".as_ref(), 12)?;
        let path = parent.path.join(folder.path().file_name().unwrap_or_default()).join(NAME);
        if path.as_os_str().len() > LONGEST_PATH {
            return Err(ErrorKind::InvalidFilename.into());
        }
        let mut options = File::options();
        options.write(true).create_new(true).mode(0o500);
        options.open(folder.path().join(NAME))?.write_all(BYTES)?;
        Ok(Self { path, folder: Some((folder, parent)) })
    }

    /// For a JVM that may yet act on the command. The empty folder stays, to keep the path ours.
    pub fn abandon(self) {
        if let Some((folder, _parent)) = self.folder {
            let _ = fs::remove_file(folder.keep().join(NAME));
        }
    }
}

/// It fails if the name is taken. The error is the system's own, without our path to the parent.
fn private_folder(parent: &Found, name: &OsStr, random_letters: usize) -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(name).rand_bytes(random_letters).permissions(Permissions::from_mode(0o700));
    builder.tempdir_in(parent.handle()).map_err(|cause| cause.kind().into())
}
