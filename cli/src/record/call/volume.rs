//! Tells whether a volume that anyone may write to is in fact out of other users' reach.
//!
//! A Kubernetes pod often has no writable folder that allows code but such a volume, an `emptyDir`
//! with mode 0777. A path through `/proc` is no way around it: the JVM sees none of our descriptors.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::process::Process;

/// A line of `mountinfo`. Its paths keep the kernel's escapes, so an odd one is not found.
struct Mount<'a> {
    id: &'a str,
    device: &'a str,
    /// The folder of the device's file system that is mounted.
    source: &'a Path,
    place: &'a Path,
    options: &'a str,
}

fn mounts(table: &str) -> impl Iterator<Item = Mount<'_>> {
    table.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [id, _, device, source, place, .., options] => {
            Some(Mount { id, device, source: source.as_ref(), place: place.as_ref(), options })
        }
        _ => None,
    })
}

fn table_of(process: &Process) -> Option<String> {
    Some(String::from_utf8_lossy(&process.read("mountinfo").ok()?).into())
}

/// Whether the process has that mount at `path`, and no process that we see of another user can
/// get at it.
pub fn is_private(process: &Process, mount_id: &str, path: &Path, trusted_uids: &[u32]) -> bool {
    let table = table_of(process).unwrap_or_default();
    let is_volume = |it: &Mount| it.id == mount_id && it.place == path && path != Path::new("/");
    let Some(volume) = mounts(&table).find(is_volume) else { return false };
    let Some(entries) = fs::read_dir("/proc").ok().filter(|_| sees_all_users()) else {
        return false;
    };
    let pids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let is_trusted =
        |it: &Process| [it.user.uid, it.user.real_uid].iter().all(|uid| trusted_uids.contains(uid));
    let mut strangers = pids.filter_map(|pid| Process::open(pid).ok()).filter(|it| !is_trusted(it));
    !strangers.any(|stranger| reaches(&stranger, &volume, trusted_uids))
}

fn sees_all_users() -> bool {
    let hides = |it: Mount| it.place == Path::new("/proc") && it.options.contains("hidepid=");
    let table = fs::read("/proc/self/mountinfo");
    rustix::process::getuid().is_root()
        || table.is_ok_and(|table| !mounts(&String::from_utf8_lossy(&table)).any(hides))
}

/// Another container has a mount of the volume itself, and the host has one of a folder above it.
fn reaches(stranger: &Process, volume: &Mount, trusted_uids: &[u32]) -> bool {
    let Some(table) = table_of(stranger) else { return !stranger.has_ended() };
    let is_barred = |folder: fs::Metadata| {
        let user = &stranger.user;
        let is_member = user.gid == folder.gid() || user.groups.contains(&folder.gid());
        let search = if is_member { 0o010 } else { 0o001 };
        folder.is_dir() && trusted_uids.contains(&folder.uid()) && folder.mode() & search == 0
    };
    let is_open = |way: PathBuf| {
        let Ok(root) = stranger.entry("root") else { return !stranger.has_ended() };
        let mut folders = way.ancestors().filter_map(|it| it.strip_prefix("/").ok());
        !folders.any(|it| fs::symlink_metadata(root.join(it)).is_ok_and(is_barred))
    };
    let same_device = mounts(&table).filter(|it| it.device == volume.device);
    same_device
        .filter_map(|it| Some(it.place.join(volume.source.strip_prefix(it.source).ok()?)))
        .any(is_open)
}
