//! The file system as a process sees it.
//!
//! The kernel would resolve an absolute link under `/proc/PID/root` from our own root, and so let a
//! container point at the host's files. Paths are therefore walked here, one name at a time.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::process::{Process, path_of};
use super::volume;

/// The kernel's own limit.
const MOST_LINKS: usize = 40;
const LOOK_ONLY: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

pub struct FileSystem<'a> {
    process: &'a Process,
    root: OwnedFd,
    /// What `/proc` puts before the paths of a process under `chroot`.
    prefix: PathBuf,
    /// The process's user, and those who are root to it.
    trusted_uids: Vec<u32>,
}

/// A file or folder that has been found, and not opened for reading or writing.
pub struct Found {
    descriptor: OwnedFd,
    pub status: Stat,
    /// What the process calls it, without links.
    pub path: PathBuf,
    /// No other user can make `path` lead elsewhere, or change what it leads to. In a sticky
    /// folder, they can still take a name that is free.
    pub is_protected: bool,
}

impl<'a> FileSystem<'a> {
    pub fn of(process: &'a Process) -> io::Result<Self> {
        let link = process.entry("root")?;
        let (root, prefix) = match fs::read_link(&link) {
            Ok(prefix) => (link, prefix),
            // A process that is not dumpable hides its root, but not its mounts.
            Err(_) if process.read("mountinfo")? == fs::read("/proc/self/mountinfo")? => {
                ("/".into(), "/".into())
            }
            Err(cause) => return Err(cause),
        };
        let root = rustix::fs::openat(CWD, root, LOOK_ONLY, Mode::empty())?;
        let mut trusted_uids = vec![0, process.user.uid, rustix::fs::fstat(&root)?.st_uid];
        trusted_uids.extend(root_of_user_namespace(process));
        Ok(Self { process, root, prefix, trusted_uids })
    }

    /// What the process calls a path that `/proc` shows.
    pub fn inner_path(&self, shown: &Path) -> Option<PathBuf> {
        Some(Path::new("/").join(shown.strip_prefix(&self.prefix).ok()?))
    }

    /// Follows links. A relative path starts in the process's working directory.
    pub fn find(&self, path: impl AsRef<Path>) -> io::Result<Found> {
        let mut path = path.as_ref().to_owned();
        if path.is_relative() {
            let shown = fs::read_link(self.process.entry("cwd")?)?;
            path = self.inner_path(&shown).ok_or(Errno::NOENT)?.join(path);
        }
        let mut ahead: Vec<OsString> = path.iter().rev().map(OsStr::to_owned).collect();
        let mut here = self.judge(self.root.try_clone()?, "/".into(), true)?;
        let (mut parents, mut links) = (Vec::new(), 0);
        while let Some(name) = ahead.pop() {
            if name == "/" {
                here = parents.drain(..).next().unwrap_or(here);
            } else if name == ".." {
                here = parents.pop().unwrap_or(here);
            } else if name != "." {
                let next = self.find_in(&here, &name)?;
                if next.kind() != FileType::Symlink {
                    parents.push(std::mem::replace(&mut here, next));
                    continue;
                }
                links += 1;
                if links > MOST_LINKS {
                    return Err(Errno::LOOP.into());
                }
                let text = rustix::fs::readlinkat(&next.descriptor, "", [])?.into_bytes();
                let destination = PathBuf::from(OsString::from_vec(text));
                ahead.extend(destination.iter().rev().map(OsStr::to_owned));
            }
        }
        Ok(here)
    }

    /// Takes one name, and follows no link.
    pub fn find_in(&self, folder: &Found, name: impl AsRef<OsStr>) -> io::Result<Found> {
        let (name, flags) = (name.as_ref(), LOOK_ONLY | OFlags::NOFOLLOW);
        let descriptor = rustix::fs::openat(&folder.descriptor, name, flags, Mode::empty())?;
        self.judge(descriptor, folder.path.join(name), folder.is_protected)
    }

    fn judge(&self, descriptor: OwnedFd, path: PathBuf, in_protected: bool) -> io::Result<Found> {
        let status = rustix::fs::fstat(&descriptor)?;
        let mut found = Found { descriptor, status, path, is_protected: false };
        let is_sticky = found.kind() == FileType::Directory && found.mode().contains(Mode::SVTX);
        found.is_protected = in_protected
            && self.trusted_uids.contains(&status.st_uid)
            && (is_sticky || !found.is_shared() || self.is_private_volume(&found));
        Ok(found)
    }

    fn is_private_volume(&self, found: &Found) -> bool {
        let facts = format!("/proc/self/fdinfo/{}", found.descriptor.as_raw_fd());
        let facts = fs::read_to_string(facts).unwrap_or_default();
        let mount_id = facts.lines().find_map(|line| line.strip_prefix("mnt_id:"));
        mount_id.is_some_and(|id| {
            volume::is_private(self.process, id.trim(), &found.path, &self.trusted_uids)
        })
    }

    /// The start of a regular file.
    pub fn read(&self, path: impl AsRef<Path>, most_bytes: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.find(path)?.open()?.take(most_bytes).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

impl Found {
    /// Our own way to it, for as long as this lives.
    pub fn handle(&self) -> PathBuf {
        path_of(&self.descriptor)
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.status.st_mode)
    }

    fn mode(&self) -> Mode {
        Mode::from_raw_mode(self.status.st_mode)
    }

    /// Whether others than its owner may write to it.
    pub fn is_shared(&self) -> bool {
        self.mode().intersects(Mode::WGRP | Mode::WOTH)
    }

    /// Only a regular file, since opening a pipe can block and opening a device can have effects.
    pub fn open(&self) -> io::Result<File> {
        if self.kind() != FileType::RegularFile {
            return Err(Errno::INVAL.into());
        }
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(rustix::fs::open(self.handle(), flags, Mode::empty())?.into())
    }
}

/// `None` in our own namespace, whose map speaks of its parent's ids.
fn root_of_user_namespace(process: &Process) -> Option<u32> {
    let map = String::from_utf8(process.read("uid_map").ok()?).ok()?;
    let is_ours = map == fs::read_to_string("/proc/self/uid_map").ok()?;
    let outer_id = map.lines().find_map(|line| line.trim_start().strip_prefix("0 "))?;
    outer_id.split_whitespace().next()?.parse().ok().filter(|_| !is_ours)
}
