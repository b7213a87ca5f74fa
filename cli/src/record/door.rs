//! Where the command's processes hand in their channels, and borrow the library.
//!
//! The kernel says which process is calling. All else that a caller sends is checked, here or in
//! the engine's `guests`.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;

use nix::sys::socket::{getsockopt, sockopt};
use rustix::fs::{Mode, OFlags, SealFlags};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use stackbeat_engine::{JoinRequest, SealedFile};
use stackbeat_sampler::calls::area::Area;
use stackbeat_sampler::{Address, Greeting, Invitation, Token};

use super::delivery::{address_of, without_file_size_limit};
use super::held_file::{FoundFile, HeldFile};

/// Their files count against the descriptors that all of a user's processes may have in flight.
const QUEUED_CALLERS: usize = 64;
/// So that a stream of callers cannot keep the recorder from draining.
const CALLERS_AT_ONCE: usize = 1024;
/// Callers that have connected and sent nothing yet. Past this the oldest is turned away.
const SILENT_CALLERS: usize = 256;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// A file that a process is about to load.
pub struct OfferedLibrary {
    pub pid: u32,
    pub file: Arc<HeldFile>,
}

pub struct Door {
    /// Until the recorder takes them.
    pub libraries: Vec<OfferedLibrary>,
    /// The library, the invitation and the doorbell.
    lendable: Option<Arc<[OwnedFd; 3]>>,
    listeners: Vec<OwnedFd>,
    /// Keeps the first address alive. Its name is gone from the file system.
    _socket_file: Option<OwnedFd>,
    /// With their pids.
    silent: VecDeque<(u32, OwnedFd)>,
    /// The last try to accept a caller failed, and that has been reported.
    is_jammed: bool,
    token: Token,
    /// Those of a channel, and of an area for calls.
    sizes: [usize; 2],
}

fn listen_at(address: &SocketAddrUnix) -> io::Result<OwnedFd> {
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?;
    net::bind(&socket, address)?;
    net::listen(&socket, QUEUED_CALLERS as i32)?;
    Ok(socket)
}

/// A socket that can be reached from any network namespace, through a descriptor of its file.
fn listen_in_file() -> io::Result<[OwnedFd; 2]> {
    let folder = tempfile::tempdir().or_else(|_| tempfile::tempdir_in("/dev/shm"))?;
    // The folder's own path may be too long for an address.
    let opened = File::open(folder.path())?;
    let path = format!("/proc/self/fd/{}/socket", opened.as_raw_fd());
    let socket = listen_at(&SocketAddrUnix::new(&path)?)?;
    Ok([socket, rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?])
}

fn random_token() -> io::Result<Token> {
    let mut token = Token::default();
    rustix::rand::getrandom(&mut token, rustix::rand::GetRandomFlags::empty())?;
    Ok(token)
}

impl Door {
    /// Writes into the invitation how to find it. `descriptors` is this process's `/proc/PID/fd`.
    pub fn open(invitation: &mut Invitation, descriptors: &str) -> io::Result<Self> {
        let name = format!("\0stackbeat-{:032x}", u128::from_ne_bytes(random_token()?));
        let name: Address = address_of(&name)?;
        let mut listeners = vec![listen_at(&SocketAddrUnix::new_abstract_name(&name[1..])?)?];
        (invitation.sockets, invitation.token) = ([name; 2], random_token()?);
        invitation.recorder_uid = rustix::process::geteuid().as_raw().into();
        let mut socket_file = None;
        // With no folder to write in, the abstract name serves nearly every process.
        if let Ok([socket, file]) = listen_in_file() {
            invitation.sockets[0] = address_of(&format!("{descriptors}/{}", file.as_raw_fd()))?;
            listeners.push(socket);
            socket_file = Some(file);
        }
        Ok(Self {
            libraries: Vec::new(),
            lendable: None,
            listeners,
            _socket_file: socket_file,
            silent: VecDeque::new(),
            is_jammed: false,
            token: invitation.token,
            sizes: [invitation.geometry.shared_bytes(), Area::BYTES],
        })
    }

    /// From now on, a caller that shows the token can have these files.
    pub fn lend(&mut self, files: Arc<[OwnedFd; 3]>) {
        self.lendable = Some(files);
    }

    /// A caller that gets nothing says so itself, with the name of its program.
    fn send_lendable(&self, caller: &OwnedFd) {
        let Some(files) = self.lendable.as_deref() else { return };
        let files = files.each_ref().map(AsFd::as_fd);
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut rights = SendAncillaryBuffer::new(&mut room);
        rights.push(SendAncillaryMessage::ScmRights(&files));
        let _ = net::sendmsg(caller, &[IoSlice::new(&[0])], &mut rights, SendFlags::NOSIGNAL);
    }

    /// Calls `admit` for each process that has come, or with the reason why it cannot be taken. The
    /// programs of one pid can come in any order, since there are two sockets.
    pub fn answer(&mut self, admit: &mut dyn FnMut(io::Result<JoinRequest>)) {
        for (pid, caller) in std::mem::take(&mut self.silent) {
            self.serve(pid, caller, admit);
        }
        for _ in 0..CALLERS_AT_ONCE {
            match self.accept() {
                Ok(Some((pid, caller))) => self.serve(pid, caller, admit),
                Err(cause) if !std::mem::replace(&mut self.is_jammed, true) => {
                    return admit(Err(cause));
                }
                Ok(None) | Err(_) => return,
            }
        }
    }

    fn accept(&mut self) -> io::Result<Option<(u32, OwnedFd)>> {
        for listener in &self.listeners {
            match net::accept_with(listener, FLAGS) {
                Ok(caller) => {
                    self.is_jammed = false;
                    return Ok(Some((pid_of(&caller)?, caller)));
                }
                // The second is for a door that is closed.
                Err(Errno::AGAIN | Errno::INVAL) => {}
                Err(cause) => return Err(cause.into()),
            }
        }
        Ok(None)
    }

    fn serve(&mut self, pid: u32, caller: OwnedFd, admit: &mut dyn FnMut(io::Result<JoinRequest>)) {
        match self.hear(pid, &caller) {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                self.silent.push_back((pid, caller));
                self.silent.drain(..self.silent.len().saturating_sub(SILENT_CALLERS));
            }
            heard => heard.transpose().into_iter().for_each(admit),
        }
    }

    /// Later callers are refused. Those that have connected can still be answered.
    pub fn close(&mut self) {
        self.listeners.iter().for_each(|it| _ = net::shutdown(it, net::Shutdown::Read));
    }

    /// `None` for a stranger, a process that gave up, or one that only brings or borrows a library.
    fn hear(&mut self, pid: u32, caller: &OwnedFd) -> io::Result<Option<JoinRequest>> {
        let mut text = [0; size_of::<Greeting>()];
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut rights = RecvAncillaryBuffer::new(&mut room);
        let parts = &mut [IoSliceMut::new(&mut text)];
        let length = net::recvmsg(caller, parts, &mut rights, RecvFlags::CMSG_CLOEXEC)?.bytes;
        let greeting = Greeting::from_bytes(&text);
        if length != text.len() || greeting.token != self.token {
            return Ok(None);
        }
        let mut files = rights.drain().flat_map(|message| match message {
            RecvAncillaryMessage::ScmRights(files) => files.collect(),
            _ => Vec::new(),
        });
        if greeting.purpose == Greeting::BORROW {
            self.send_lendable(caller);
            return Ok(None);
        }
        if greeting.purpose == Greeting::OFFER_LIBRARY {
            let path = greeting.command.split(|&byte| byte == 0).next().unwrap_or_default();
            // A flood of them must not take the descriptors that processes need to join.
            let file =
                files.next().filter(|_| self.libraries.len() < QUEUED_CALLERS).map(File::from);
            let held = file.and_then(|file| FoundFile::new(file, path)?.hold());
            self.libraries.extend(held.map(|file| OfferedLibrary { pid, file }));
            return Ok(None);
        }
        let mut files = files.zip(self.sizes).map(|(file, bytes)| made_safe_to_map(file, bytes));
        // The kernel drops the files if we have no descriptor for them.
        let channel = files.next().ok_or(Errno::MFILE)??;
        let calls = files.next().transpose()?;
        Ok(Some(JoinRequest { pid: Some(pid).filter(|&pid| pid != 0), greeting, channel, calls }))
    }
}

/// 0 for a process outside our pid namespace, which rustix cannot express.
fn pid_of(caller: &OwnedFd) -> io::Result<u32> {
    Ok(getsockopt(caller, sockopt::PeerCredentials)?.pid() as u32)
}

/// Reading a mapping would kill the recorder if the file could shrink, or run out of huge pages.
fn made_safe_to_map(file: OwnedFd, bytes: usize) -> io::Result<SealedFile> {
    rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK)?;
    if rustix::fs::fstatfs(&file)?.f_type != libc::TMPFS_MAGIC {
        return Err(Errno::INVAL.into());
    }
    // A process under `ulimit -f` cannot give it its size.
    let was_empty = rustix::fs::fstat(&file)?.st_size == 0;
    if was_empty {
        without_file_size_limit(|| rustix::fs::ftruncate(&file, bytes as u64))?;
    }
    // SAFETY: it is of ordinary shared memory, and has been sealed above.
    Ok(unsafe { SealedFile::new(file, was_empty) })
}
