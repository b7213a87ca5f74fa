//! How a failure reaches Java.

use stackbeat::Error;

/// Java's throwables, each with its message.
pub enum Exception {
    /// The JVM has thrown one already.
    Pending,
    IllegalArgument(String),
    IllegalState(String),
    Io(String),
    Timeout(String),
    Internal(String),
}

impl From<Error> for Exception {
    fn from(error: Error) -> Self {
        use Error::*;
        let class = match error {
            Output { .. } | RingFile { .. } => Self::Io,
            NoAnswer(_) | HiddenWait(_) => Self::Timeout,
            AlreadyRunning
            | NotRunning
            | RingInUse
            | InCallback
            | HangCaptureAttached
            | LoggerTaken
            | NoSuchBuffer
            | System { .. } => Self::IllegalState,
            _ => Self::IllegalArgument,
        };
        class(error.to_string())
    }
}
