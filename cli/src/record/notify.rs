//! Carries a service's `sd_notify` messages to its supervisor, which knows the recorder as the main process.
//!
//! The kernel names each message's sender. The main process's messages go on as the recorder's. Those
//! of the command's other processes go on from another process, so that the supervisor's own rule for
//! such senders still holds. A stranger's go nowhere.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{
    self, AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix,
    SocketFlags, SocketType,
};

use super::datagram::{MOST_FILES, Message};
use super::descendants::{Descendants, SharedDescendants};
use super::pid_variables::names_recorder;
use super::process_table::Process;
use crate::output::tell;

const VARIABLE: &str = "NOTIFY_SOCKET";
/// Twice the usual length of a socket's queue, so that a flood cannot hold up a reaping for ever.
const MESSAGES_AT_ONCE: usize = 1024;
/// How long the supervisor may take over a message. Signals wait meanwhile.
const PATIENCE_SECONDS: u8 = 5;
/// Asks the supervisor to close a descriptor once it has dealt with all earlier messages.
const BARRIER: &[u8] = b"BARRIER=1";

pub struct NotifyRelay {
    incoming: OwnedFd,
    outgoing: OwnedFd,
    supervisor: SocketAddrUnix,
    has_told_of_failure: AtomicBool,
}

fn datagram_socket() -> io::Result<OwnedFd> {
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?)
}

/// systemd drops backslashes as it reads, and lets a sender that is root name any process.
fn may_name_main_process(line: &[u8]) -> bool {
    const KEY: &[u8] = b"MAINPID";
    line.iter().filter(|&&byte| byte != b'\\').take(KEY.len()).eq(KEY)
}

impl NotifyRelay {
    /// Puts a socket of its own into the environment. `None` if there is nothing to stand in for.
    ///
    /// # Safety
    /// No other thread may exist.
    pub unsafe fn open() -> io::Result<Option<Self>> {
        // If the supervisor started another process, the recorder's word counts no more than the command's.
        let is_main = names_recorder("SYSTEMD_EXEC_PID") != Some(false);
        let address = std::env::var_os(VARIABLE).filter(|_| is_main).unwrap_or_default();
        let supervisor = match address.as_bytes() {
            [b'@', name @ ..] => SocketAddrUnix::new_abstract_name(name)?,
            path @ [b'/', ..] => SocketAddrUnix::new(path)?,
            _ => return Ok(None),
        };
        let (incoming, outgoing) = (datagram_socket()?, datagram_socket()?);
        let mut random = [0; 16];
        rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())?;
        let name = format!("stackbeat-notify-{:032x}", u128::from_ne_bytes(random));
        sockopt::set_socket_passcred(&incoming, true)?;
        net::bind(&incoming, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
        let patience = Duration::from_secs(PATIENCE_SECONDS.into());
        sockopt::set_socket_timeout(&outgoing, Timeout::Send, Some(patience))?;
        // SAFETY: there is no other thread.
        unsafe { std::env::set_var(VARIABLE, format!("@{name}")) };
        Ok(Some(Self { incoming, outgoing, supervisor, has_told_of_failure: false.into() }))
    }

    pub fn run(&self, descendants: &SharedDescendants) -> ! {
        loop {
            let _ = poll(&mut [PollFd::new(&self.incoming, PollFlags::IN)], None);
            self.pass_on_waiting(descendants);
        }
    }

    pub fn pass_on_waiting(&self, descendants: &SharedDescendants) {
        for _ in 0..MESSAGES_AT_ONCE {
            // The lock keeps messages in order, and their senders from being reaped.
            let mut locked = descendants.lock();
            let Ok(message) = Message::receive(&self.incoming) else { return };
            let passed = self.pass_on(&message, &mut locked);
            // Closing the message's files can take long.
            drop(locked);
            if let Err(cause) = passed
                && !self.has_told_of_failure.swap(true, Relaxed)
            {
                tell(&format!(
                    "warning: a message of the service did not reach {VARIABLE}: {cause}"
                ));
            }
        }
    }

    fn pass_on(&self, message: &Message, descendants: &mut Descendants) -> io::Result<()> {
        let is_main = descendants.main() == Some(message.sender);
        if !is_main && !descendants.includes(message.sender) {
            // A stranger's socket with unsent data would hold up its close for as long as that one likes.
            message.files.iter().for_each(|file| _ = sockopt::set_socket_linger(file, None));
            return Ok(());
        }
        let mut files = Vec::from_iter(message.files.iter().map(AsFd::as_fd));
        let (mut lines, mut successor) = (Vec::new(), None);
        // The recorder stays the main process, since only a parent learns how a process has ended.
        for line in message.text.split(|byte| b"\n\r\0".contains(byte)) {
            if let Some(pid) = line.strip_prefix(b"MAINPID=") {
                successor = successor.or(str::from_utf8(pid).ok().and_then(|it| it.parse().ok()));
            } else if line == b"MAINPIDFD=1" {
                successor = files.drain(..).next().and_then(Process::pid_behind).or(successor);
            } else if !line.is_empty() && !may_name_main_process(line) {
                lines.push(line);
            }
        }
        successor.filter(|_| is_main).into_iter().for_each(|pid| descendants.name_successor(pid));
        match lines.join(&b'\n') {
            text if text.is_empty() => Ok(()),
            text if is_main || text == BARRIER => self.send(&text, &files),
            text => self.send_from_another_process(&text, &files),
        }
    }

    /// It is async-signal-safe.
    fn send(&self, text: &[u8], files: &[BorrowedFd]) -> io::Result<()> {
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FILES))];
        let mut rights = SendAncillaryBuffer::new(&mut room);
        if !files.is_empty() {
            rights.push(SendAncillaryMessage::ScmRights(files));
        }
        let (parts, flags) = ([IoSlice::new(text)], SendFlags::NOSIGNAL);
        rustix::io::retry_on_intr(|| {
            net::sendmsg_addr(&self.outgoing, &self.supervisor, &parts, &mut rights, flags)
        })?;
        Ok(())
    }

    /// The caller holds the lock on the descendants, so no other thread reaps that process.
    fn send_from_another_process(&self, text: &[u8], files: &[BorrowedFd]) -> io::Result<()> {
        // SAFETY: the child makes only system calls, and never returns.
        let child = unsafe {
            let ForkResult::Parent { child } = fork()? else {
                let sent = self.send(text, files).and_then(|()| self.wait_for_supervisor());
                libc::_exit(sent.err().and_then(|cause| cause.raw_os_error()).unwrap_or(0))
            };
            child
        };
        match waitpid(child, None)? {
            WaitStatus::Exited(_, errno @ 1..) => Err(io::Error::from_raw_os_error(errno)),
            _ => Ok(()),
        }
    }

    /// systemd can tell a sender's service only while that sender lives. It is async-signal-safe.
    fn wait_for_supervisor(&self) -> io::Result<()> {
        let (reader, writer) = io::pipe()?;
        self.send(BARRIER, &[writer.as_fd()])?;
        drop(writer);
        let patience = Timespec { tv_sec: PATIENCE_SECONDS.into(), tv_nsec: 0 };
        poll(&mut [PollFd::new(&reader, PollFlags::IN)], Some(&patience))?;
        Ok(())
    }
}
