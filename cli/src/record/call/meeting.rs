//! The socket at which the recorder waits for the process that it calls.

use std::fs;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use anyhow::{Context, Result};
use nix::sys::socket::{getsockopt, sockopt};
use rustix::rand::{GetRandomFlags, getrandom};
use stackbeat_engine::attach::{Call, SOCKET_FOLDERS};
use tempfile::TempPath;

use super::folder::{FileSystem, Found};
use super::process::Process;

/// So that a stream of strangers cannot keep the recorder from its deadline.
const CALLERS_AT_ONCE: usize = 1024;

pub struct Meeting {
    pub call: Call,
    pid: u32,
    listeners: Vec<UnixListener>,
    /// The file is removed through its folder, which is therefore dropped after it.
    _file: Option<(TempPath, Found)>,
}

impl Meeting {
    /// The process will see the credentials of the thread that calls this.
    pub fn open(process: &Process) -> Result<Self> {
        let call = random_call()?;
        let name = call.socket_name();
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?);
        let mut listeners = vec![listener.context("cannot listen on a Unix socket")?];
        let mut file = None;
        let shares_network = shares_network(process);
        if shares_network != Some(true) {
            match listen_in_file(process, &name) {
                Ok((listener, path, folder)) => {
                    listeners.push(listener);
                    file = Some((path, folder));
                }
                Err(_) if shares_network.is_none() => {}
                Err(cause) => anyhow::bail!(
                    "{process} cannot be reached: it has a network namespace of its own, and no \
                     socket can be made in its /tmp, /dev/shm or working directory ({cause}). \
                     Record it as root, or from inside its container"
                ),
            }
        }
        listeners.iter().try_for_each(|listener| listener.set_nonblocking(true))?;
        Ok(Self { call, pid: process.pid, listeners, _file: file })
    }

    /// The process's connection, if it has come. Those of all others are closed.
    pub fn accept(&self) -> Result<Option<UnixStream>> {
        for listener in &self.listeners {
            for caller in listener.incoming().take(CALLERS_AT_ONCE) {
                match caller {
                    Ok(caller) if peer_of(&caller)? == self.pid => return Ok(Some(caller)),
                    Ok(_) => {}
                    Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => break,
                    Err(cause) => return Err(cause).context("cannot accept a connection"),
                }
            }
        }
        Ok(None)
    }
}

/// The pid at the other end; 0 for one outside our pid namespace.
pub fn peer_of(stream: &UnixStream) -> io::Result<u32> {
    Ok(getsockopt(stream, sockopt::PeerCredentials)?.pid() as u32)
}

/// It has 31 bits, which a signal carries to a 32-bit process too.
fn random_call() -> io::Result<Call> {
    let mut bytes = [0; 4];
    getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(Call(u64::from(u32::from_ne_bytes(bytes) >> 1)))
}

/// Whether this thread's abstract names reach the process; `None` if the process hides that.
fn shares_network(process: &Process) -> Option<bool> {
    let theirs = fs::read_link(process.entry("ns/net").ok()?).ok()?;
    Some(theirs == fs::read_link("/proc/thread-self/ns/net").ok()?)
}

fn listen_in_file(process: &Process, name: &str) -> io::Result<(UnixListener, TempPath, Found)> {
    let files = FileSystem::of(process)?;
    let listen_in = |folder| {
        let folder = files.find(folder)?;
        let path = folder.handle().join(name);
        Ok((UnixListener::bind(&path)?, TempPath::try_from_path(path)?, folder))
    };
    let [first, others @ ..] = SOCKET_FOLDERS;
    listen_in(first)
        .or_else(|cause| others.into_iter().find_map(|it| listen_in(it).ok()).ok_or(cause))
}
