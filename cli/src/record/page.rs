//! `--open`: shows the trace's page once the recording is over. A failure is only told, since the
//! exit status is the command's.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use stackbeat_sampler::SignalSet;

use super::child::Child;
use crate::output::{Browser, tell, tell_error};
use crate::report;
use crate::text::printable_path;

pub struct PageOpener<'a> {
    trace: &'a Path,
    browser: Browser,
}

impl<'a> PageOpener<'a> {
    pub fn new(trace: &'a Path) -> Result<Self> {
        // A pipe cannot be read back.
        ensure!(
            fs::metadata(trace).map_or(true, |it| it.is_file()),
            "--open needs -o to name a file"
        );
        Ok(Self { trace, browser: Browser::of_user() })
    }

    /// Call when no command is left to pass signals on to. A large page takes a while, so the user
    /// can now end this process.
    pub fn open(&self) {
        let mask = SignalSet::of(libc::SIGINT).with(libc::SIGTERM).apply(libc::SIG_UNBLOCK);
        self.write().inspect(|page| self.browser.show(page));
        mask.apply(libc::SIG_SETMASK);
    }

    /// Call while the command, or what is followed, runs on.
    pub fn open_beside(&self, child: &Child) {
        let Some(page) = self.write() else { return };
        if child.is_supervised {
            // A browser would be taken for the service's daemon.
            return tell(&format!("wrote {}; a service starts no browser", printable_path(&page)));
        }
        // The stand-in reaps every child, and would take the browser's status.
        let _no_reaping = child.descendants.lock();
        self.browser.show(&page);
    }

    fn write(&self) -> Option<PathBuf> {
        report::write_page(self.trace).inspect_err(tell_error).ok()
    }
}
