//! Shows a page in the user's browser.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::SigSet;

use super::tell;
use crate::text::{printable, printable_path};

/// An opener fails at once, and a browser that was not running yet stays until it is closed.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Browser {
    program: OsString,
    environment: Vec<(OsString, OsString)>,
}

impl Browser {
    /// Call before `record` changes the environment, or the browser would be recorded too.
    pub fn of_user() -> Self {
        let program = std::env::var_os("BROWSER").filter(|name| !name.is_empty());
        Self {
            program: program.unwrap_or("xdg-open".into()),
            environment: std::env::vars_os().collect(),
        }
    }

    /// The page has been written, so a failure only needs telling.
    pub fn show(&self, page: &Path) {
        let (name, program) = (printable_path(page), printable(self.program.as_encoded_bytes()));
        match self.start(page) {
            Ok(()) => tell(&format!("opened {name}")),
            Err(cause) => tell(&format!(
                "wrote {name}, but cannot open it with {program}: {cause}; BROWSER can name another program"
            )),
        }
    }

    fn start(&self, page: &Path) -> io::Result<()> {
        let mut command = Command::new(&self.program);
        // An absolute path cannot be read as an option.
        command.arg(std::path::absolute(page)?).env_clear().envs(self.environment.iter().cloned());
        // A browser outlives us, so it must not hold a pipe open or get the terminal's Ctrl-C.
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        // SAFETY: setting the mask, which `record` has filled, is async-signal-safe.
        unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
        let (mut child, start) = (command.spawn()?, Instant::now());
        while start.elapsed() < PATIENCE {
            match child.try_wait()? {
                None => std::thread::sleep(PATIENCE / 50),
                Some(status) if status.success() => break,
                Some(status) => return Err(io::Error::other(status.to_string())),
            }
        }
        Ok(())
    }
}
