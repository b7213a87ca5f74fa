//! Sends the recorder the files that this process samples into, and the libraries that it loads. The
//! files that it borrows come back the same way.
//!
//! They go over a socket, so that the kernel and not the process says whose they are.

use core::ffi::{CStr, c_int};

use stackbeat_sampler::{Address, Descriptor, Errno, Greeting, Invitation, Mode, Nanos, sys};

/// What a user namespace shows for a user that it does not know.
const UNKNOWN_USER: u32 = 65534;

pub struct Connection(Descriptor);

/// An anonymous file, which is still empty if `ulimit -f` forbids its size.
pub struct MemoryFile {
    pub file: Descriptor,
    bytes: usize,
}

impl MemoryFile {
    pub fn new(name: &CStr, bytes: usize) -> Result<Self, Errno> {
        let flags = (libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING) as usize;
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the kernel reads a terminated name, and writes one limit.
        unsafe {
            let file = sys::call(libc::SYS_memfd_create, [name.as_ptr() as usize, flags])?;
            let file = Descriptor(file as c_int);
            libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit);
            // Going over the limit raises a fatal signal.
            if bytes as u64 <= limit.rlim_cur {
                sys::call(libc::SYS_ftruncate, [file.0 as usize, bytes])?;
            }
            Ok(Self { file, bytes })
        }
    }

    pub fn is_whole(&self) -> bool {
        sys::status(self.file.0, c"").is_ok_and(|status| status.st_size as usize == self.bytes)
    }
}

impl Connection {
    /// It fails with `EAGAIN` while the recorder has too many callers.
    pub fn open(invitation: &Invitation) -> Result<Self, Errno> {
        let [path, name] = &invitation.sockets;
        Self::open_by(invitation, |socket| {
            socket.connect(path).or_else(|cause| match cause {
                Errno(libc::EAGAIN) => Err(cause),
                _ => socket.connect(name),
            })
        })
    }

    /// By the only address that a program of another user can reach.
    pub fn open_by_name(invitation: &Invitation) -> Result<Self, Errno> {
        Self::open_by(invitation, |socket| socket.connect(&invitation.sockets[1]))
    }

    fn open_by(
        invitation: &Invitation,
        connect: impl Fn(&Self) -> Result<usize, Errno>,
    ) -> Result<Self, Errno> {
        let kind = libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
        // SAFETY: it takes no pointer.
        let socket = unsafe { sys::call(libc::SYS_socket, [libc::AF_UNIX as usize, kind as _]) }?;
        let connection = Self(Descriptor(socket as c_int));
        connect(&connection)?;
        // Once the recorder has ended, anybody can take its addresses.
        connection.is_to_recorder(invitation).then_some(connection).ok_or(Errno(libc::ECONNREFUSED))
    }

    fn connect(&self, address: &Address) -> Result<usize, Errno> {
        #[repr(C)]
        struct Unix(libc::sa_family_t, Address);
        let address = Unix(libc::AF_UNIX as _, *address);
        let arguments = [self.0.0 as usize, &raw const address as usize, size_of::<Unix>()];
        // SAFETY: the kernel only reads the address.
        unsafe { sys::call(libc::SYS_connect, arguments) }
    }

    fn is_to_recorder(&self, invitation: &Invitation) -> bool {
        let mut peer = libc::ucred { pid: -1, uid: u32::MAX, gid: 0 };
        let mut length = size_of_val(&peer) as libc::socklen_t;
        let (level, option) = (libc::SOL_SOCKET as usize, libc::SO_PEERCRED as usize);
        let (peer_at, length_at) = (&raw mut peer as usize, &raw mut length as usize);
        // SAFETY: the kernel writes within the structure, and the other call takes nothing.
        let own_uid = unsafe {
            let _ =
                sys::call(libc::SYS_getsockopt, [self.0.0 as _, level, option, peer_at, length_at]);
            libc::geteuid()
        };
        // In a user namespace the recorder's user has another number, and is our own.
        let is_renumbered = peer.uid == own_uid
            && own_uid != UNKNOWN_USER
            && (peer.pid == 0
                || invitation.settings.mode() == Mode::Recorded { recorder: peer.pid as u32 });
        u64::from(peer.uid) == invitation.recorder_uid || is_renumbered
    }

    /// Whether the recorder replies or closes its end in that time.
    pub fn is_answered_within(&self, time_ns: Nanos) -> bool {
        let mut socket = libc::pollfd { fd: self.0.0, events: libc::POLLIN, revents: 0 };
        let mut left = sys::timespec(time_ns);
        let arguments = [&raw mut socket as usize, 1, &raw mut left as usize, 0, 0];
        loop {
            // SAFETY: the kernel writes only to those two, and leaves the remaining time in the second.
            match unsafe { sys::call(libc::SYS_ppoll, arguments) } {
                Err(Errno(libc::EINTR)) => {}
                result => return result != Ok(0),
            }
        }
    }

    pub fn send(
        &self,
        greeting: &Greeting,
        first: Option<&Descriptor>,
        second: Option<&Descriptor>,
    ) -> Result<(), Errno> {
        #[repr(C)]
        struct Rights(libc::cmsghdr, [c_int; 2]);
        let count = first.iter().chain(&second).count();
        let cmsg_len = size_of::<libc::cmsghdr>() + count * size_of::<c_int>();
        let mut rights = Rights(
            libc::cmsghdr { cmsg_len, cmsg_level: libc::SOL_SOCKET, cmsg_type: libc::SCM_RIGHTS },
            [first, second].map(|file| file.map_or(0, |it| it.0)),
        );
        let iov_base = core::ptr::from_ref(greeting).cast_mut().cast();
        let mut text = libc::iovec { iov_base, iov_len: size_of::<Greeting>() };
        // SAFETY: zeros are a message, and the kernel only reads what it points to.
        unsafe {
            let mut message: libc::msghdr = core::mem::zeroed();
            (message.msg_iov, message.msg_iovlen) = (&raw mut text, 1);
            (message.msg_control, message.msg_controllen) = ((&raw mut rights).cast(), cmsg_len);
            let flags = libc::MSG_NOSIGNAL as usize;
            sys::call(libc::SYS_sendmsg, [self.0.0 as usize, &raw const message as usize, flags])?;
        }
        Ok(())
    }

    /// The three files of the recorder's reply.
    pub fn receive(&self) -> Result<[Descriptor; 3], Errno> {
        #[repr(C)]
        struct Rights(libc::cmsghdr, [c_int; 3]);
        let header = libc::cmsghdr { cmsg_len: 0, cmsg_level: 0, cmsg_type: 0 };
        let (mut rights, mut byte) = (Rights(header, [-1; 3]), 0_u8);
        let mut text = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
        // SAFETY: zeros are a message, and the kernel writes only within what it points to.
        let length = unsafe {
            let mut message: libc::msghdr = core::mem::zeroed();
            (message.msg_iov, message.msg_iovlen) = (&raw mut text, 1);
            message.msg_control = (&raw mut rights).cast();
            message.msg_controllen = size_of::<libc::cmsghdr>() + size_of_val(&rights.1);
            let flags = libc::MSG_CMSG_CLOEXEC as usize;
            sys::call(libc::SYS_recvmsg, [self.0.0 as usize, &raw mut message as usize, flags])?
        };
        if length == 0 {
            return Err(Errno(libc::ECONNREFUSED));
        }
        // The kernel drops the files for which this process has no descriptor.
        let files = rights.1.map(Descriptor);
        files.iter().all(|file| file.0 >= 0).then_some(files).ok_or(Errno(libc::EMFILE))
    }
}
