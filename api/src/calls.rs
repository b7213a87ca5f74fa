//! The API through which a program reports its own calls.

use std::marker::PhantomData;

use stackbeat_sampler::calls::{self, named};

use crate::recorder::recorder;

/// Counts and times one call of a function that has no machine code of its own, such as a script's.
///
/// `function` is any number that stands for it, and for no other while a profiler runs. Reports
/// merge functions by name, so give each name one number. The name is
/// copied, and cut at 1,024 bytes. This does nothing unless a profiler runs, or the program runs
/// under `stackbeat record --instrument`. It is safe in a signal handler, except that a thread's
/// first call makes glibc allocate if the process has over 32 pthread keys.
#[inline]
pub fn enter_function(function: u64, name: &[u8]) {
    if calls::is_on() {
        named::enter(function, name);
    }
    if let Some(recorder) = recorder() {
        // SAFETY: the pointer and the length are those of a slice.
        unsafe { (recorder.enter)(function, name.as_ptr(), name.len()) };
    }
}

/// Ends this thread's innermost call of `function`, and any inside it whose exits were skipped. An
/// exit with no [entry](enter_function) is counted as a loss.
#[inline]
pub fn exit_function(function: u64) {
    if let Some(recorder) = recorder() {
        (recorder.exit)(function);
    }
    if calls::is_on() {
        named::exit(function);
    }
}

/// Counts and times a call, from its creation until it is dropped.
///
/// ```
/// fn parse() {
///     let _scope = stackbeat::CallScope::enter("parse");
/// }
/// ```
///
/// Scopes nest like the calls on one thread, so do not hold one across an `await`.
#[derive(Debug)]
#[must_use = "the call ends when this is dropped"]
pub struct CallScope {
    function: u64,
    /// The session that saw the entry.
    session: Option<u32>,
    on_one_thread: PhantomData<*const ()>,
}

impl CallScope {
    /// Begins a call of `name`, as [`enter_function`] does.
    #[inline]
    pub fn enter(name: &'static str) -> Self {
        // Apart from the small numbers and the addresses that a script engine would choose.
        let function = !(name.as_ptr() as u64 ^ (name.len() as u64) << 48);
        let session = calls::is_on().then(calls::session);
        enter_function(function, name.as_bytes());
        Self { function, session, on_one_thread: PhantomData }
    }
}

impl Drop for CallScope {
    #[inline]
    fn drop(&mut self) {
        if self.session == Some(calls::session()) {
            exit_function(self.function);
        } else if let Some(recorder) = recorder() {
            (recorder.exit)(self.function);
        }
    }
}
