//! What the test suites share.
//!
//! A test profiles either its own process, in a child that [`isolated!`] gives it, or another
//! program, which it builds and runs in a `Folder` of its own. The second kind needs the feature
//! `commands`, and finds the command, the libraries and the jar in the folder that it was built in.

mod chance;
#[cfg(feature = "commands")]
mod host;
mod in_process;
#[cfg(feature = "commands")]
pub mod namesakes;
#[cfg(feature = "commands")]
pub mod readers;
#[cfg(feature = "commands")]
mod shell;
#[cfg(feature = "commands")]
pub mod synthetic;

pub use chance::*;
#[cfg(feature = "commands")]
pub use host::*;
pub use in_process::*;
#[cfg(feature = "commands")]
pub use shell::*;

/// Whether `SOAK` is set, which asks for the tests' full sizes.
pub fn is_soak() -> bool {
    std::env::var_os("SOAK").is_some()
}

/// The short size, or in a soak the full one.
pub fn sized(short: u32, full: u32) -> u32 {
    if is_soak() { full } else { short }
}

/// Any run of spaces counts as one, so that tests do not depend on the widths of columns.
#[track_caller]
pub fn assert_holds(text: &str, expected: &str) {
    let squeezed = |text: &str| Vec::from_iter(text.split(' ').filter(|s| !s.is_empty())).join(" ");
    assert!(squeezed(text).contains(&squeezed(expected)), "expected {expected:?} in:\n{text}");
}

#[track_caller]
pub fn assert_at_least<T: PartialOrd + std::fmt::Debug>(figure: T, least: T) {
    assert!(figure >= least, "{figure:?} is less than {least:?}");
}

#[track_caller]
pub fn assert_at_most<T: PartialOrd + std::fmt::Debug>(figure: T, most: T) {
    assert!(figure <= most, "{figure:?} is more than {most:?}");
}
