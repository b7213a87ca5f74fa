//! A JVM's reply to `load`, which matters only if the library does not connect.

use std::io::{self, ErrorKind, Read};
use std::os::unix::net::UnixStream;

use super::obstacle::Obstacle;
use crate::record::call::waiting::PATIENCE;
use crate::text::printable;

const MOST_BYTES: usize = 2048;
/// `JNI_EINVAL`, with which an agent turns down a command that it does not know.
const UNKNOWN_COMMAND: i32 = -6;

pub struct Reply {
    socket: UnixStream,
    text: Vec<u8>,
}

pub enum Refusal {
    HungUp,
    AgentsDisabled,
    /// With the loader's message, which JDK 8 does not pass on.
    NotLoaded(String),
    /// The agent ran, and returned this.
    Code(i32),
}

impl Reply {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, text: Vec::new() }
    }

    /// `None` until the reply is complete.
    pub fn poll(&mut self) -> Option<Refusal> {
        let room = MOST_BYTES - self.text.len();
        match (&self.socket).take(room as u64).read_to_end(&mut self.text) {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => None,
            _ => Some(Refusal::parse(&self.text)),
        }
    }

    /// Keeps the socket open meanwhile, or the JVM would get a SIGPIPE, which not every host ignores.
    pub fn discard_rest(self) {
        let _ = std::thread::Builder::new().spawn(move || {
            self.socket.set_nonblocking(false)?;
            self.socket.set_read_timeout(Some(10 * PATIENCE))?;
            io::copy(&mut self.socket.take(MOST_BYTES as u64), &mut io::sink())
        });
    }
}

impl Refusal {
    /// The first line is the listener's own status, whose meaning differs between releases.
    fn parse(reply: &[u8]) -> Self {
        let lines = reply.split(|&byte| byte == b'\n').skip(1).filter(|line| !line.is_empty());
        let message = lines.map(printable).collect::<Vec<_>>().join(" ");
        match message.strip_prefix("return code: ").unwrap_or(&message).parse() {
            _ if reply.is_empty() => Self::HungUp,
            Ok(code) => Self::Code(code),
            Err(_) if message.contains("EnableDynamicAgentLoading") => Self::AgentsDisabled,
            Err(_) => Self::NotLoaded(message),
        }
    }

    pub fn into_obstacle(self) -> Obstacle {
        Obstacle(match self {
            Self::HungUp => "its JVM hung up, as it does on a caller with another group id. Record \
                             it with its own user and group, or as root"
                .into(),
            Self::AgentsDisabled => "its JVM refuses to load agents while it runs; start it with \
                                     -XX:+EnableDynamicAgentLoading"
                .into(),
            Self::NotLoaded(message) => format!(
                "its JVM could not load the library ({}). Use a stackbeat that is built for the \
                 JVM's processor, on a glibc no newer than the JVM's",
                if message.is_empty() { "it gives no reason" } else { &message }
            ),
            Self::Code(UNKNOWN_COMMAND) => "it has loaded an older libstackbeat.so, which cannot \
                                            answer; restart it with the library or jar of this release"
                .into(),
            Self::Code(code) => format!(
                "the library in its JVM did not connect, and returned {code}; the JVM's standard \
                 error may say why"
            ),
        })
    }
}
