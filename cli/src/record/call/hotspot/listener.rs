//! Connects to a JVM's attach listener, and starts that if need be.
//!
//! A JVM starts its listener on a SIGQUIT if it finds a trigger file of its own user's. In any other
//! state it prints a thread dump or dies, so the signal is sent only once all of those are ruled out.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Result, bail};
use rustix::fs::FileType;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::leftovers;
use super::libjvm::Libjvm;
use super::obstacle::Obstacle;
use super::sigquit::{Receiver, Sigquit};
use crate::record::call::folder::{FileSystem, Found};
use crate::record::call::meeting::peer_of;
use crate::record::call::process::Process;
use crate::record::call::waiting::{PATIENCE, wait_for};
use crate::text::printable_path;

/// How long a JVM that has just been started gets to set up its signals or its socket.
const START_UP: Duration = Duration::from_secs(10);
/// How long a listener that has only just been started gets to make its socket.
const LISTENER_START_UP: Duration = Duration::from_secs(1);

pub struct Listener<'a> {
    process: &'a Process,
    files: &'a FileSystem<'a>,
    libjvm: &'a Libjvm,
    sigquit: Sigquit,
    /// HotSpot uses `/tmp`, whatever `java.io.tmpdir` says.
    folder: Found,
    socket_name: String,
    trigger_name: String,
}

impl<'a> Listener<'a> {
    pub fn new(
        process: &'a Process,
        files: &'a FileSystem<'a>,
        libjvm: &'a Libjvm,
        sigquit: Sigquit,
    ) -> Result<Self, Obstacle> {
        let folder = files.find("/tmp").map_err(lacks_tmp)?;
        let socket_name = format!(".java_pid{}", process.inner_pid);
        let trigger_name = format!(".attach_pid{}", process.inner_pid);
        Ok(Self { process, files, libjvm, sigquit, folder, socket_name, trigger_name })
    }

    /// The stream does not block.
    pub fn connect(&self) -> Result<UnixStream> {
        // A JVM that listens has no more use for a trigger, even for one of an earlier call.
        self.find_or_start().inspect(|_| self.remove_trigger())
    }

    fn find_or_start(&self) -> Result<UnixStream> {
        // With `-Xrs`, a JVM starts its listener unasked.
        let may_get_ready = matches!(self.sigquit, Sigquit::Allowed | Sigquit::LeftAlone);
        let is_settled = || !may_get_ready || self.receiver().is_some() || self.has_started();
        let listens_or_can_start = || match self.try_connect()? {
            None => Ok(is_settled().then_some(None)),
            socket => Ok(Some(socket)),
        };
        if let Some(socket) = wait_for(self.process, START_UP, listens_or_can_start)?.flatten() {
            return Ok(socket);
        }
        if self.has_started() && self.sigquit != Sigquit::Needless {
            if let Some(socket) = wait_for(self.process, LISTENER_START_UP, || self.try_connect())?
            {
                return Ok(socket);
            }
            if self.receiver().is_none() || !self.libjvm.restarts_listener() {
                bail!(Obstacle(format!(
                    "its attach socket /tmp/{} has been removed, and this JVM cannot be asked for \
                     another. Restart it, and keep whatever cleans /tmp away from that file",
                    self.socket_name
                )));
            }
        }
        self.start(self.receiver().ok_or_else(|| self.cannot_ask())?)
    }

    /// `None` if there is no socket.
    fn try_connect(&self) -> Result<Option<UnixStream>> {
        let in_the_way = |what: &str| {
            Obstacle(format!("its /tmp/{} {what}; remove that file", self.socket_name)).into()
        };
        let file = match self.files.find_in(&self.folder, &self.socket_name) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            file => file.map_err(lacks_tmp)?,
        };
        if file.kind() != FileType::Socket {
            return Err(in_the_way("is not a socket"));
        }
        if file.status.st_uid != self.process.user.uid {
            return Err(in_the_way("belongs to another user"));
        }
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        let connected = net::connect(&socket, &SocketAddrUnix::new(file.handle())?);
        let socket = UnixStream::from(socket);
        match connected {
            Ok(()) if peer_of(&socket)? == self.process.pid => Ok(Some(socket)),
            Ok(()) => Err(in_the_way("is the socket of another process")),
            // An earlier JVM with that pid has left it.
            Err(Errno::CONNREFUSED) => {
                fs::remove_file(self.folder.handle().join(&self.socket_name))
                    .map(|()| None)
                    .map_err(|_| in_the_way("is stale"))
            }
            Err(Errno::AGAIN) => {
                bail!(Obstacle("its JVM is busy with other tools' commands; try again".into()))
            }
            Err(cause) => bail!(Obstacle(format!("its attach socket is closed to us ({cause})"))),
        }
    }

    fn receiver(&self) -> Option<Receiver> {
        self.sigquit.receiver(self.process, self.libjvm)
    }

    fn cannot_ask(&self) -> Obstacle {
        Obstacle(match self.sigquit {
            Sigquit::Embedded => format!(
                "it has no attach socket, and the SIGQUIT that asks for one could end it, since it \
                 is not the Java launcher. Give its JVM -XX:+StartAttachListener, or, if you know \
                 that the program leaves SIGQUIT to the JVM, run `jcmd {} VM.version` once",
                self.process.pid
            ),
            Sigquit::Needless => "its JVM has no attach socket; try again".into(),
            Sigquit::Allowed | Sigquit::LeftAlone => {
                "its JVM has no attach socket, and does not handle the SIGQUIT that asks for one. \
                 If it is still starting, try again; otherwise start it without -Xrs"
                    .into()
            }
        })
    }

    fn has_started(&self) -> bool {
        // The kernel lists a socket under the name that it was bound to, even after its removal.
        let is_listed = || {
            let line_end = format!(" /tmp/{}.tmp\n", self.socket_name);
            let sockets = self.process.read("net/unix").unwrap_or_default();
            String::from_utf8_lossy(&sockets).contains(&line_end)
        };
        !self.process.threads_named(b"Attach Listener").is_empty()
            || self.libjvm.is_before_jdk_9 && is_listed()
    }

    fn start(&self, receiver: Receiver) -> Result<UnixStream> {
        let name = &self.trigger_name;
        let path = self.folder.handle().join(name);
        let created = File::options().write(true).create_new(true).mode(0o600).open(&path);
        let is_ours = match created {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => false,
            created => created.map(|_| true).map_err(lacks_tmp)?,
        };
        // An earlier signal may be about to take effect, and a second would print a thread dump.
        if !is_ours
            && let Some(socket) = wait_for(self.process, LISTENER_START_UP, || self.try_connect())?
        {
            return Ok(socket);
        }
        if let Err(cause) = self.check_trigger(name).and_then(|()| receiver.send(self.process)) {
            if is_ours {
                self.remove_trigger();
            }
            return Err(cause);
        }
        let cause = match wait_for(self.process, PATIENCE, || self.try_connect()) {
            Ok(Some(socket)) => return Ok(socket),
            Ok(None) => Obstacle(format!(
                "its JVM did not start to listen within {PATIENCE:?}. It may be in a long pause, \
                 or have -XX:+DisableAttachMechanism"
            ))
            .into(),
            Err(cause) => cause,
        };
        if self.process.has_ended() || self.has_started() {
            self.remove_trigger();
            return Err(cause);
        }
        // A JVM that has yet to act on the signal would print a thread dump if the file were gone.
        Err(leftovers::mention(cause, &self.folder.path.join(name)))
    }

    /// Only an empty file, as every tool makes it.
    fn remove_trigger(&self) {
        let trigger = self.files.find_in(&self.folder, &self.trigger_name);
        if trigger.is_ok_and(|it| it.kind() == FileType::RegularFile && it.status.st_size == 0) {
            let _ = fs::remove_file(self.folder.handle().join(&self.trigger_name));
        }
    }

    /// The JVM goes by the first of these files that exists.
    fn check_trigger(&self, name: &str) -> Result<()> {
        let in_tmp = || self.files.find(self.folder.path.join(name));
        match self.files.find(name).or_else(|_| in_tmp()) {
            Ok(trigger) if trigger.status.st_uid == self.process.user.uid => Ok(()),
            Ok(Found { path, .. }) => bail!(Obstacle(format!(
                "its {} belongs to another user; remove that file",
                printable_path(&path)
            ))),
            Err(cause) => {
                bail!(Obstacle(format!("its /tmp/{name} is unusable ({cause}); remove that file")))
            }
        }
    }
}

fn lacks_tmp(cause: io::Error) -> Obstacle {
    Obstacle(format!("a JVM needs a /tmp that it can write to for an attach ({cause}); mount one"))
}
