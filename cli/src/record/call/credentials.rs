//! Who may call a process, and how root takes on its user for that.
//!
//! As that user, root can be tricked into nothing that the user could not do. It is also the one
//! identity that the process is sure to recognise from inside a user namespace.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result, ensure};
use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{self, CapabilitySet, LinkNameSpaceType};

/// With ids as the recorder sees them.
pub struct User {
    pub real_uid: u32,
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

impl User {
    pub fn check_is_ours(&self, pid: u32) -> Result<()> {
        let own = geteuid().as_raw();
        let owner = if self.uid == own { self.real_uid } else { self.uid };
        ensure!(
            own == 0 || owner == own,
            "process {pid} belongs to another user (uid {owner}); only that user, or root, may \
             record it"
        );
        Ok(())
    }

    /// Runs `work` on a thread that has this user's rights, and is in that network namespace if we
    /// may enter it. The kernel keeps both for each thread, so the rest of the recorder is as it was.
    pub fn act<T: Send>(
        &self,
        pid: u32,
        network: Option<&OwnedFd>,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        let as_user = || {
            if let Some(network) = network {
                let kind = Some(LinkNameSpaceType::Network);
                let _ = thread::move_into_link_name_space(network.as_fd(), kind);
            }
            if geteuid().is_root() {
                self.take_on().with_context(|| {
                    format!("cannot act as uid {}, so record process {pid} as that user", self.uid)
                })?;
            }
            work()
        };
        std::thread::scope(|scope| {
            let outcome = std::thread::Builder::new().spawn_scoped(scope, as_user)?.join();
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// The real and saved uids stay root's, so the user can neither signal nor trace the thread.
    fn take_on(&self) -> rustix::io::Result<()> {
        let groups: Vec<_> = self.groups.iter().map(|&gid| Gid::from_raw(gid)).collect();
        let joined = thread::set_thread_groups(&groups)
            .and_then(|()| thread::set_thread_res_gid(None, Gid::from_raw(self.gid), None));
        // A user namespace may forbid its root to change groups.
        if self.uid != 0 {
            joined?;
            thread::set_thread_res_uid(None, Uid::from_raw(self.uid), None)?;
        }
        // These two let us look at the process and signal it. Neither gives a right to any folder.
        let mut sets = thread::capabilities(None)?;
        sets.effective = sets.permitted & (CapabilitySet::SYS_PTRACE | CapabilitySet::KILL);
        thread::set_capabilities(None, sets)
    }
}
