//! What `stackbeat record -p` and the library in a running process agree on.
//!
//! The recorder listens on a Unix socket, and then calls the process: through the JVM's attach
//! mechanism, or by a signal to the library's standby thread. The process connects, and reads one
//! line of options. It answers [`ACCEPTED`] and streams a trace, or [`REFUSED`] and a message.
//! It stops sampling as soon as the recorder stops writing, whether by choice or by death.

use std::ffi::{CStr, c_int};

/// The name of the thread that waits for a call.
pub const STANDBY_THREAD: &CStr = c"stackbeat-wait";
/// Nothing else raises it. It is queued to that thread alone, with the call as its value.
pub const CALL_SIGNAL: c_int = libc::SIGSTKFLT;
/// The agent's command that takes a call, which follows in decimal.
pub const AGENT_COMMAND: &str = "answer=";
/// Where a process looks for the socket, after its abstract name.
pub const SOCKET_FOLDERS: [&str; 3] = ["/tmp", "/dev/shm", "."];

pub const ACCEPTED: u8 = b'+';
pub const REFUSED: u8 = b'-';
/// A process gives up on a recorder that is this far behind. No batch is larger.
pub const MAX_UNSENT_BYTES: usize = 16 << 20;

/// A random number that names the recorder's socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call(pub u64);

impl Call {
    /// Both the socket's abstract name, and its file's.
    pub fn socket_name(self) -> String {
        format!(".stackbeat-{:016x}", self.0)
    }
}
