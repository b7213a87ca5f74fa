//! Callbacks on their way to Java. A Java thread comes for them, so no thread of ours is attached to
//! the JVM, and a slow listener holds up no logger.

use std::collections::VecDeque;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Condvar, Mutex, PoisonError};

use jni_sys::jlong;

const MAX_WAITING: usize = 1024;

static WAITING: Mutex<VecDeque<Vec<u8>>> = Mutex::new(VecDeque::new());
static HAS_EVENT: Condvar = Condvar::new();

/// An event is a list of its listener's number, a file, and further numbers.
fn post(listener: jlong, path: &Path, numbers: &[u64]) {
    let mut event = format!("{listener}\0").into_bytes();
    event.extend(path.as_os_str().as_bytes().iter().chain(&[0]));
    numbers.iter().for_each(|number| event.extend(format!("{number}\0").bytes()));
    let mut waiting = WAITING.lock().unwrap_or_else(PoisonError::into_inner);
    if waiting.len() >= MAX_WAITING && !path.as_os_str().is_empty() {
        return log::error!("a listener is stuck, and is not told of {path:?}");
    }
    waiting.push_back(event);
    HAS_EVENT.notify_one();
}

/// Sleeps until there is one.
pub fn take() -> Vec<u8> {
    let waiting = WAITING.lock().unwrap_or_else(PoisonError::into_inner);
    let waiting = HAS_EVENT.wait_while(waiting, |waiting| waiting.is_empty());
    waiting.unwrap_or_else(PoisonError::into_inner).pop_front().unwrap_or_default()
}

/// Tells Java that a listener gets no more events, when the callback that owns this is dropped.
pub struct Listener(pub jlong);

impl Listener {
    pub fn tell(&self, path: &Path, numbers: &[u64]) {
        post(self.0, path, numbers);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.tell(Path::new(""), &[]);
    }
}
