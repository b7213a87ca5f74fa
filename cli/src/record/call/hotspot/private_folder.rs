//! A folder of ours among a JVM's files.
//!
//! The JVM can put a link in its place at any time, which the kernel would resolve from our own root.
//! So each step takes one name in a folder that is held open, and none follows a link.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use crate::record::call::folder::{FileSystem, Found};

/// It is removed when it is dropped.
pub struct PrivateFolder {
    parent: Found,
    name: OsString,
    folder: Found,
    /// The name of the one file that we have made in it.
    file: Option<&'static str>,
    is_kept: bool,
}

impl PrivateFolder {
    /// It fails if the name is taken.
    pub fn create(files: &FileSystem, parent: Found, name: &OsStr) -> io::Result<Self> {
        DirBuilder::new().mode(0o700).create(parent.handle().join(name))?;
        match files.find_in(&parent, name) {
            Ok(folder) if folder.kind() == FileType::Directory && folder.is_protected => {
                Ok(Self { parent, name: name.into(), folder, file: None, is_kept: false })
            }
            other => {
                let _ = fs::remove_dir(parent.handle().join(name));
                other.and(Err(io::Error::other("a new folder in it does not stay private")))
            }
        }
    }

    /// As the JVM sees it.
    pub fn path(&self) -> &Path {
        &self.folder.path
    }

    pub fn write(&mut self, name: &'static str, bytes: &[u8]) -> io::Result<()> {
        let path = self.folder.handle().join(name);
        let mut file = File::options().write(true).create_new(true).mode(0o500).open(path)?;
        self.file = Some(name);
        file.write_all(bytes)
    }

    /// Removes only the file, and returns the folder's path.
    pub fn keep_empty(mut self) -> PathBuf {
        self.is_kept = true;
        self.path().into()
    }
}

impl Drop for PrivateFolder {
    fn drop(&mut self) {
        if let Some(file) = self.file {
            let _ = fs::remove_file(self.folder.handle().join(file));
        }
        if !self.is_kept {
            let _ = fs::remove_dir(self.parent.handle().join(&self.name));
        }
    }
}
