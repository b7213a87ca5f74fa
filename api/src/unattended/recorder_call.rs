//! Takes a call from `stackbeat record -p`, as `stackbeat_engine::attach` describes it.

use std::io;
use std::os::fd::{IntoRawFd, OwnedFd};
use std::sync::Arc;

use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use stackbeat_engine::attach::{Call, REFUSED, SOCKET_FOLDERS};
use stackbeat_engine::{Config, Connection, Error, cannot, headroom};
use stackbeat_sampler::{Descriptor, Nanos, now_ns, sys};

use super::keeper::{self, Sequel};

const PATIENCE_NS: Nanos = Nanos::from_secs(2);
const PAUSE_NS: Nanos = Nanos::from_micros(500);
const MAX_REQUEST_BYTES: usize = 1024;

/// Connects to the recorder, and has `start` begin the profile that it asks for. Its options come
/// after `defaults`. The recorder hears of any refusal, so an error means that it was not reached.
pub fn answer(
    call: Call,
    defaults: &[u8],
    start: impl FnOnce(Config) -> Result<(), Error>,
) -> Result<(), Error> {
    headroom::check(0)?;
    keeper::prepare();
    let connection = Arc::new(connect(call).map_err(cannot("reach the recorder"))?);
    let request = read_line(&connection).map_err(cannot("hear the recorder"))?;
    let list = [defaults, b"standby=false", &request].join(&b',');
    let started = Config::parse(&list).and_then(|config| {
        let config = Config { destination: None, connection: Some(connection.clone()), ..config };
        keeper::keep(config, None, Sequel::default(), start).map_err(|error| error.to_string())
    });
    if let Err(refusal) = started {
        let _ = connection.send(&[&[REFUSED], refusal.as_bytes()].concat());
    }
    Ok(())
}

fn connect(call: Call) -> io::Result<Connection> {
    let name = call.socket_name();
    let files = SOCKET_FOLDERS.map(|folder| SocketAddrUnix::new(format!("{folder}/{name}")));
    let addresses = [SocketAddrUnix::new_abstract_name(name.as_bytes())].into_iter().chain(files);
    let try_address = |address: SocketAddrUnix| {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        net::connect(&socket, &address)?;
        check_user(&socket)?;
        Connection::new(Descriptor(socket.into_raw_fd()))
    };
    let mut attempts = addresses.flatten().map(try_address);
    let first = attempts.next().ok_or(io::ErrorKind::NotFound)?;
    first.or_else(|cause| attempts.flatten().next().ok_or(cause))
}

/// The kernel has let the caller signal us, but a trace is only for root and the user whose rights
/// the process has.
fn check_user(socket: &OwnedFd) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    // rustix cannot express a peer that is outside our pid namespace.
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: 0 };
    let mut length = size_of_val(&peer) as libc::socklen_t;
    let (level, option) = (libc::SOL_SOCKET, libc::SO_PEERCRED);
    // SAFETY: the kernel writes within the structure.
    unsafe {
        libc::getsockopt(socket.as_raw_fd(), level, option, (&raw mut peer).cast(), &mut length)
    };
    let is_allowed = [0, rustix::process::geteuid().as_raw()].contains(&peer.uid);
    if is_allowed { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

fn read_line(connection: &Connection) -> io::Result<Vec<u8>> {
    let (mut line, mut length, deadline_ns) = ([0; MAX_REQUEST_BYTES], 0, now_ns() + PATIENCE_NS);
    loop {
        length += connection.receive(&mut line[length..])?;
        match &line[..length] {
            [options @ .., b'\n'] => return Ok(options.into()),
            _ if now_ns() >= deadline_ns => return Err(io::ErrorKind::TimedOut.into()),
            _ => sys::sleep(PAUSE_NS),
        }
    }
}
