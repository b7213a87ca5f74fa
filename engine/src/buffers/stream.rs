//! A trace that streams to `stackbeat record -p`.
//!
//! Each flush sends a batch: its length in four bytes, and a trace that stands alone. So the recorder
//! need remember nothing between batches. No send blocks, since the recorder may be stopped.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};
use stackbeat_format::write::{Encoder, Entry, file_header};
use stackbeat_sampler::{Descriptor, Nanos, now_ns, sys};

use super::Sink;
use crate::attach::MAX_UNSENT_BYTES;
use crate::os::kept_file::KeptFile;
use crate::os::lock;

/// How long the end of a trace waits for the recorder, which a host that is exiting must sit out.
const PATIENCE_NS: Nanos = Nanos::from_secs(1);
const PAUSE_NS: Nanos = Nanos::from_millis(1);

/// A socket that is connected to the recorder. The recorder sees its end when this is dropped.
pub struct Connection(Mutex<KeptFile>);

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}

impl Connection {
    pub fn new(socket: Descriptor) -> io::Result<Self> {
        // A socket that the host has closed cannot be opened again, and nor can this path.
        KeptFile::adopt(socket, Path::new(""), 0).map(|kept| Self(Mutex::new(kept)))
    }

    /// Returns how many bytes the socket had room for.
    pub fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        match net::send(&*lock(&self.0).file()?, bytes, flags) {
            Err(Errno::AGAIN | Errno::INTR) => Ok(0),
            sent => Ok(sent?),
        }
    }

    /// Returns how many bytes had come. It fails once the recorder has stopped writing.
    pub fn receive(&self, room: &mut [u8]) -> io::Result<usize> {
        match net::recv(&*lock(&self.0).file()?, room, RecvFlags::DONTWAIT) {
            Ok((0, _)) => Err(io::ErrorKind::UnexpectedEof.into()),
            Err(Errno::AGAIN | Errno::INTR) => Ok(0),
            received => Ok(received?.0),
        }
    }
}

impl Drop for Connection {
    /// Closing is not enough, as a forked child may have the socket too.
    fn drop(&mut self) {
        if let Ok(socket) = lock(&self.0).file() {
            let _ = net::shutdown(&*socket, net::Shutdown::Both);
        }
    }
}

pub struct StreamBuffer {
    connection: Arc<Connection>,
    encoder: Encoder,
    unsent: Vec<u8>,
    /// The recorder tells its user of a stream that has no end, so the host's log is left alone.
    pub(super) has_failed: bool,
}

impl StreamBuffer {
    /// `greeting` goes before the first batch.
    pub fn new(connection: Arc<Connection>, greeting: &[u8]) -> Self {
        Self { connection, encoder: Encoder::default(), unsent: greeting.into(), has_failed: false }
    }

    pub(super) fn flush(&mut self) {
        self.has_failed = self.has_failed || self.send_pending().is_err();
    }

    fn send_pending(&mut self) -> io::Result<()> {
        if self.encoder.pending_bytes() > 0 {
            let (header, chunks) = (file_header(), std::mem::take(&mut self.encoder).take_chunks());
            let length = header.len() + chunks.len();
            if self.unsent.len() + length > MAX_UNSENT_BYTES {
                return Err(io::ErrorKind::TimedOut.into());
            }
            self.unsent.try_reserve(size_of::<u32>() + length)?;
            for part in [&(length as u32).to_le_bytes()[..], &header, &chunks] {
                self.unsent.extend(part);
            }
        }
        if !self.unsent.is_empty() {
            let sent = self.connection.send(&self.unsent)?;
            self.unsent.drain(..sent);
        }
        Ok(())
    }

    pub(super) fn close(mut self, time_ns: Nanos) {
        self.write(&Entry::End { time_ns: time_ns.0 });
        let deadline_ns = now_ns() + PATIENCE_NS;
        self.flush();
        while !self.has_failed && !self.unsent.is_empty() && now_ns() < deadline_ns {
            sys::sleep(PAUSE_NS);
            self.flush();
        }
    }
}

impl Sink for StreamBuffer {
    fn write(&mut self, entry: &Entry) {
        if !self.has_failed {
            self.encoder.write(entry);
        }
    }
}
