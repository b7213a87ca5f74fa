//! Results, and the messages that explain them.

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use profiler::Error;

/// STACKBEAT_OK, or a STACKBEAT_ERROR code that stackbeat_last_error explains.
pub type stackbeat_status = c_int;

/// Success.
pub const STACKBEAT_OK: stackbeat_status = 0;
/// An argument or an option is wrong.
pub const STACKBEAT_ERROR_ARGUMENT: stackbeat_status = 1;
/// Profiling is on already.
pub const STACKBEAT_ERROR_ALREADY_RUNNING: stackbeat_status = 2;
/// Profiling is not on in this process.
pub const STACKBEAT_ERROR_NOT_RUNNING: stackbeat_status = 3;
/// A trace cannot be written, or a file cannot be used as a ring.
pub const STACKBEAT_ERROR_OUTPUT: stackbeat_status = 4;
/// The system refused something that sampling needs.
pub const STACKBEAT_ERROR_SYSTEM: stackbeat_status = 5;
/// A bug in Stackbeat.
pub const STACKBEAT_ERROR_INTERNAL: stackbeat_status = 6;
/// A thread gave no stack in time, or is blocked where the kernel will not show it.
pub const STACKBEAT_ERROR_NO_ANSWER: stackbeat_status = 7;

/// With the other thread-locals, a message must fit in the 512 bytes that `loading` relies on.
type Message = [u8; 320];

thread_local! {
    static LAST_ERROR: Cell<Message> = const { Cell::new([0; _]) };
}

pub struct Failure(stackbeat_status, String);

impl Failure {
    pub fn argument(message: String) -> Self {
        Self(STACKBEAT_ERROR_ARGUMENT, message)
    }

    pub fn null(name: &str) -> Self {
        Self::argument(format!("`{name}` is a null pointer"))
    }

    /// Leaves the message for `stackbeat_last_error`.
    fn report(self) -> stackbeat_status {
        let Self(status, text) = self;
        let mut message: Message = [0; _];
        let length = text.len().min(message.len() - 1);
        message[..length].copy_from_slice(&text.as_bytes()[..length]);
        LAST_ERROR.set(message);
        status
    }
}

/// Refuses a null pointer. `name` is the argument's.
pub fn required<T>(pointer: Option<T>, name: &str) -> Result<T, Failure> {
    pointer.ok_or_else(|| Failure::null(name))
}

/// As [`required`], for a pointer that cannot be a reference.
pub fn check_not_null<T>(pointer: *const T, name: &str) -> Result<(), Failure> {
    if pointer.is_null() { Err(Failure::null(name)) } else { Ok(()) }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::AlreadyRunning => STACKBEAT_ERROR_ALREADY_RUNNING,
            Error::NotRunning => STACKBEAT_ERROR_NOT_RUNNING,
            Error::Output { .. } | Error::RingFile { .. } => STACKBEAT_ERROR_OUTPUT,
            Error::NoAnswer(_) | Error::HiddenWait(_) => STACKBEAT_ERROR_NO_ANSWER,
            Error::System { .. } => STACKBEAT_ERROR_SYSTEM,
            _ => STACKBEAT_ERROR_ARGUMENT,
        };
        Self(status, error.to_string())
    }
}

/// Runs the body of an exported function. No panic leaves it.
pub fn guarded(body: impl FnOnce() -> Result<(), Failure>) -> stackbeat_status {
    let panicked = |_| Err(Failure(STACKBEAT_ERROR_INTERNAL, "Stackbeat panicked".into()));
    stackbeat_engine::without_cancellation(|| {
        let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(panicked);
        outcome.map_or_else(Failure::report, |()| STACKBEAT_OK)
    })
}

/// Why the calling thread's last failed call failed. Never null; valid until its next failure.
#[unsafe(no_mangle)]
pub extern "C" fn stackbeat_last_error() -> *const c_char {
    LAST_ERROR.with(|message| message.as_ptr().cast())
}
