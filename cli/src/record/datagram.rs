//! Receives an `sd_notify` message with its sender and its descriptors.
//!
//! nix leaks the descriptors of a message that was cut short, and rustix cannot express a sender outside
//! our pid namespace.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libc::{c_int, pid_t};

/// systemd's limit on a message, and the kernel's on its descriptors.
const MOST_BYTES: usize = 4096;
pub const MOST_FILES: usize = 253;

pub struct Message {
    pub sender: pid_t,
    /// Empty if the message or its files did not fit, since systemd would refuse it too.
    pub text: Vec<u8>,
    pub files: Vec<OwnedFd>,
}

impl Message {
    /// It does not wait.
    pub fn receive(socket: &OwnedFd) -> io::Result<Self> {
        let mut message = Self { sender: 0, text: vec![0; MOST_BYTES], files: Vec::new() };
        let mut part =
            libc::iovec { iov_base: message.text.as_mut_ptr().cast(), iov_len: MOST_BYTES };
        let mut room = [0_usize; MOST_FILES];
        // SAFETY: the header points at the two buffers and has their sizes, and the second is aligned
        // for control messages. The kernel fills each of those with what its type says. Nothing else
        // owns the descriptors, which it has just made.
        unsafe {
            let mut header: libc::msghdr = std::mem::zeroed();
            (header.msg_iov, header.msg_iovlen) = (&raw mut part, 1);
            (header.msg_control, header.msg_controllen) =
                (room.as_mut_ptr().cast(), size_of_val(&room));
            let flags = libc::MSG_DONTWAIT | libc::MSG_CMSG_CLOEXEC;
            let length = libc::recvmsg(socket.as_raw_fd(), &mut header, flags);
            let length = usize::try_from(length).map_err(|_| io::Error::last_os_error())?;
            let is_whole = header.msg_flags & (libc::MSG_TRUNC | libc::MSG_CTRUNC) == 0;
            message.text.truncate(if is_whole { length } else { 0 });
            let mut control = libc::CMSG_FIRSTHDR(&header);
            while !control.is_null() {
                let data = libc::CMSG_DATA(control);
                let count = ((*control).cmsg_len - libc::CMSG_LEN(0) as usize) / size_of::<c_int>();
                let file = |index| OwnedFd::from_raw_fd(*data.cast::<c_int>().add(index));
                match (*control).cmsg_type {
                    libc::SCM_CREDENTIALS => message.sender = (*data.cast::<libc::ucred>()).pid,
                    libc::SCM_RIGHTS => message.files.extend((0..count).map(file)),
                    _ => {}
                }
                control = libc::CMSG_NXTHDR(&header, control);
            }
        }
        Ok(message)
    }
}
