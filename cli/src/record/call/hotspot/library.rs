//! Gives a JVM a path to `libstackbeat.so`, at which no other user can put code of their own.
//!
//! A library stays loaded for good, so one that the JVM has is named again. The loader knows it by
//! its path even after the file has been deleted.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rustix::fs::StatVfsMountFlags;
use rustix::rand::{GetRandomFlags, getrandom};
use stackbeat_engine::Maps;

use super::libjvm::{mapped_files, maps_file_starting};
use super::obstacle::Obstacle;
use super::private_folder::PrivateFolder;
use crate::record::call::folder::{FileSystem, Found};

static BYTES: &[u8] = stackbeat_library_bytes::include_library!();
/// The jar, and other copies, find the library by this name.
const NAME: &str = "libstackbeat.so";
pub const FOLDERS: [&str; 4] = ["/tmp", "/var/tmp", "/dev/shm", "."];
/// HotSpot drops a command with a longer argument.
const LONGEST_PATH: usize = 1024;
const MOST_COPIES: usize = 16;

pub struct Library {
    /// As the JVM sees it.
    pub path: PathBuf,
    folder: Option<PrivateFolder>,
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
                Some(PrivateFolder::create(files, parent, folder_path.file_name()?).ok()?)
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
    pub fn unpack(files: &FileSystem, prefix: &str) -> Result<Self, Obstacle> {
        let mut causes = Vec::new();
        for folder in FOLDERS {
            match files.find(folder).and_then(|parent| Self::unpack_in(files, parent, prefix)) {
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

    fn unpack_in(files: &FileSystem, parent: Found, prefix: &str) -> io::Result<Self> {
        if rustix::fs::statvfs(parent.handle())?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
            return Err(io::Error::other("mounted noexec"));
        }
        if !parent.is_protected {
            return Err(io::Error::other("other users can replace its files"));
        }
        let mut random = [0; 8];
        getrandom(&mut random, GetRandomFlags::empty())?;
        let name = format!("{prefix}{:016x}", u64::from_ne_bytes(random));
        let mut folder = PrivateFolder::create(files, parent, name.as_ref())?;
        let path = folder.path().join(NAME);
        if path.as_os_str().len() > LONGEST_PATH {
            return Err(ErrorKind::InvalidFilename.into());
        }
        folder.write(NAME, BYTES)?;
        Ok(Self { path, folder: Some(folder) })
    }

    /// For a JVM that may yet act on the command. The empty folder stays, to keep the path ours.
    pub fn abandon(self) -> Option<PathBuf> {
        self.folder.map(PrivateFolder::keep_empty)
    }
}
