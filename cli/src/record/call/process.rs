//! What `/proc` says of a process. Its folder is held open, so a reused pid is never taken for it.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use rustix::io::Errno;
use rustix::process::Pid;
use stackbeat_engine::Maps;

use super::credentials::User;
use crate::text::printable;

/// Enough for the maps of a process with a million of them.
const MOST_BYTES: u64 = 256 << 20;

pub struct Process {
    pub pid: u32,
    /// Its pid in its own namespace.
    pub inner_pid: u32,
    pub user: User,
    name: String,
    folder: OwnedFd,
}

/// A thread's `status` file.
pub struct Status(String);

impl Status {
    fn read(thread: &Path) -> io::Result<Self> {
        Ok(Self(String::from_utf8_lossy(&fs::read(thread.join("status"))?).into()))
    }

    fn field(&self, name: &str) -> &str {
        let mut lines = self.0.lines();
        lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or("").trim()
    }

    fn numbers(&self, name: &str) -> Vec<u32> {
        self.field(name).split_whitespace().filter_map(|word| word.parse().ok()).collect()
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        self.field(name).parse().ok()
    }

    /// Whether a mask such as `SigBlk` holds the signal.
    pub fn has_signal(&self, mask: &str, signal: libc::c_int) -> bool {
        u64::from_str_radix(self.field(mask), 16).is_ok_and(|mask| mask >> (signal - 1) & 1 == 1)
    }

    pub fn is_stopped(&self) -> bool {
        self.field("State").starts_with(['T', 't'])
    }

    fn is_dead(&self) -> bool {
        self.field("State").starts_with(['Z', 'X'])
    }
}

/// A path that leads to what the descriptor is open on, whatever has been renamed since.
pub fn path_of(descriptor: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", descriptor.as_raw_fd()).into()
}

impl Process {
    pub fn open(pid: u32) -> Result<Self> {
        let opened = File::open(format!("/proc/{pid}")).map(OwnedFd::from);
        let (status, folder) = match opened.and_then(|it| Ok((Status::read(&path_of(&it))?, it))) {
            Ok(found) => found,
            Err(_) if is_hidden(pid) => bail!(
                "process {pid} belongs to another user; only that user, or root, may record it"
            ),
            Err(cause) if matches!(cause.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)) => {
                bail!(
                    "there is no process {pid}; give the pid that `ps` shows here, which differs \
                 inside and outside a container"
                )
            }
            Err(cause) => bail!("cannot read /proc/{pid}: {cause}"),
        };
        if let Some(leader) = status.number("Tgid").filter(|&leader| leader != pid) {
            bail!("{pid} is a thread of process {leader}; record that with -p {leader}");
        }
        let (uids, gids) = (status.numbers("Uid"), status.numbers("Gid"));
        let (&[real_uid, uid, ..], &[_, gid, ..]) = (&uids[..], &gids[..]) else {
            bail!("/proc/{pid}/status does not name the process's user");
        };
        let process = Self {
            pid,
            inner_pid: status.numbers("NSpid").pop().unwrap_or(pid),
            user: User { real_uid, uid, gid, groups: status.numbers("Groups") },
            name: printable(status.field("Name").as_bytes()),
            folder,
        };
        ensure!(!process.has_ended(), "{process} has ended, and is a zombie until it is reaped");
        Ok(process)
    }

    /// The oldest first.
    pub fn threads(&self) -> impl Iterator<Item = u32> {
        let entries = fs::read_dir(path_of(&self.folder).join("task")).into_iter().flatten();
        entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
    }

    fn thread_folder(&self, tid: u32) -> PathBuf {
        path_of(&self.folder).join(format!("task/{tid}"))
    }

    pub fn thread_status(&self, tid: u32) -> io::Result<Status> {
        Status::read(&self.thread_folder(tid))
    }

    /// Whether it sleeps in `sigwait`. `None` while it runs, and where we may not see that.
    pub fn waits_for_signal(&self, tid: u32) -> Option<bool> {
        let function = fs::read_to_string(self.thread_folder(tid).join("wchan")).ok()?;
        (!matches!(function.trim(), "" | "0")).then(|| function.contains("sigtimedwait"))
    }

    /// The kernel keeps only the first 15 bytes of a name.
    pub fn threads_named(&self, name: &[u8]) -> Vec<u32> {
        let line = [&name[..name.len().min(15)], b"\n"].concat();
        let name_of = |tid| fs::read(self.thread_folder(tid).join("comm"));
        self.threads().filter(|&tid| name_of(tid).is_ok_and(|it| it == line)).collect()
    }

    /// A process can outlive its main thread, whose entries are then empty.
    fn living_thread(&self) -> io::Result<u32> {
        let lives = |&tid: &u32| self.thread_status(tid).is_ok_and(|status| !status.is_dead());
        let main = Some(self.pid).filter(lives);
        main.or_else(|| self.threads().find(lives)).ok_or(Errno::SRCH.into())
    }

    pub fn has_ended(&self) -> bool {
        self.living_thread().is_err()
    }

    /// The path of an entry such as `maps` or `root`.
    pub fn entry(&self, name: &str) -> io::Result<PathBuf> {
        Ok(self.thread_folder(self.living_thread()?).join(name))
    }

    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        File::open(self.entry(name)?)?.take(MOST_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn status(&self) -> io::Result<Status> {
        self.thread_status(self.living_thread()?)
    }

    /// In clock ticks since the boot.
    pub fn start_time(&self) -> Option<u64> {
        let line = fs::read(path_of(&self.folder).join("stat")).ok()?;
        let after_name = line.rsplit(|&byte| byte == b')').next()?;
        str::from_utf8(after_name).ok()?.split_whitespace().nth(19)?.parse().ok()
    }

    pub fn maps(&self) -> io::Result<Maps> {
        Ok(Maps::parse(&self.read("maps")?))
    }

    pub fn network_namespace(&self) -> Option<OwnedFd> {
        Some(File::open(self.entry("ns/net").ok()?).ok()?.into())
    }

    /// It knows both versions of cgroups, where they are usually mounted.
    pub fn is_frozen(&self) -> bool {
        let says = |file: String, text| fs::read_to_string(file).is_ok_and(|it| it.contains(text));
        let groups = self.read("cgroup").unwrap_or_default();
        String::from_utf8_lossy(&groups).lines().any(|line| {
            match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "", path] => says(format!("/sys/fs/cgroup{path}/cgroup.events"), "frozen 1"),
                [_, "freezer", path] => {
                    says(format!("/sys/fs/cgroup/freezer{path}/freezer.state"), "FROZEN")
                }
                _ => false,
            }
        })
    }

    /// Once the process has ended, that is the true cause of whatever failed.
    pub fn explain(&self, cause: anyhow::Error) -> anyhow::Error {
        if self.has_ended() {
            anyhow!("{self} ended before the recording could start")
        } else {
            cause
        }
    }
}

impl fmt::Display for Process {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "process {} ({})", self.pid, self.name)
    }
}

fn as_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(pid.try_into().ok()?)
}

/// With the mount option `hidepid`, `/proc` leaves out the processes of other users.
fn is_hidden(pid: u32) -> bool {
    as_pid(pid).is_some_and(|pid| rustix::process::test_kill_process(pid) == Err(Errno::PERM))
}
