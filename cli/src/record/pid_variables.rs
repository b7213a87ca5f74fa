//! The variables in which a supervisor names the process that it started. They name the recorder, and a
//! service disregards its sockets and its watchdog unless they name the service itself.

use std::ffi::CStr;

use stackbeat_sampler::{Text, sys};

const NAMES: [&CStr; 3] = [c"LISTEN_PID", c"WATCHDOG_PID", c"SYSTEMD_EXEC_PID"];
/// As long as any pid.
const PLACEHOLDER: &str = "0000000000";

/// The addresses of their values in the environment.
pub struct PidVariables(Vec<usize>);

/// `None` if the variable is not set.
pub fn names_recorder(name: &str) -> Option<bool> {
    std::env::var_os(name).map(|value| value == *std::process::id().to_string())
}

impl PidVariables {
    /// Makes room in them for another pid.
    ///
    /// # Safety
    /// No other thread may exist.
    pub unsafe fn prepare() -> Self {
        if names_recorder("LISTEN_PID") == Some(true) {
            // SAFETY: there is no other thread. The variable identifies the recorder too, and is optional.
            unsafe { std::env::remove_var("LISTEN_PIDFDID") };
        }
        let widen = |name: &CStr| {
            let text = name.to_str().ok().filter(|text| names_recorder(text) == Some(true))?;
            // SAFETY: there is no other thread, and the name is terminated.
            unsafe {
                std::env::set_var(text, PLACEHOLDER);
                Some(libc::getenv(name.as_ptr()) as usize)
            }
        };
        Self(NAMES.into_iter().filter_map(widen).collect())
    }

    /// Has them name the calling process. It is async-signal-safe.
    ///
    /// # Safety
    /// Call only between `fork` and `exec`.
    pub unsafe fn claim(&self) {
        for &value in &self.0 {
            // SAFETY: libc never frees its copy of the placeholder, and no other thread reads it.
            let room = unsafe { std::slice::from_raw_parts_mut(value as _, PLACEHOLDER.len() + 1) };
            Text::new(room).push_number::<10>(sys::process_id().into()).as_c_str();
        }
    }
}
