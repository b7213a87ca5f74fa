//! The way by which the library gets into the next program.

use core::ffi::CStr;

use stackbeat_sampler::{Doorbell, Errno};

use crate::loan::Loan;
use crate::recording::Recording;

const IN_SANDBOX: &str = "runs in a sandbox with its own root, /proc or network";

pub enum Passage {
    /// The program opens the library in the recorder's `/proc`. The recorder stays until it has, or
    /// until this is dropped with its doorbell.
    ThroughRecorder(&'static CStr, Option<&'static Doorbell>),
    /// The program may not look there, so it inherits the library.
    Borrowed(Loan),
}

impl Passage {
    /// An error says why no program could load the library, worded to follow that program's name.
    #[inline(never)]
    pub fn find(recording: &'static Recording) -> Result<Self, &'static str> {
        let Recording { origin, membership, .. } = recording;
        // SAFETY: they have no preconditions.
        if unsafe { libc::getuid() != libc::geteuid() || libc::getgid() != libc::getegid() } {
            // The loader takes such a program for a setuid one.
            return Err("has an effective user or group that is not its real one");
        }
        if origin.is_open_to_next_program() && membership.doorbell().begin_load() {
            return Ok(Self::ThroughRecorder(origin.path, Some(membership.doorbell())));
        }
        if !origin.has_same_view() {
            return Err(IN_SANDBOX);
        }
        let loan = membership.borrow_files().and_then(|files| Loan::new(files, origin.library));
        loan.map(Self::Borrowed).map_err(|cause| match cause {
            Errno(libc::EAGAIN) => "was started while the recorder did not answer",
            Errno(libc::EMFILE) => "was started with too few free descriptors",
            _ => IN_SANDBOX,
        })
    }

    pub fn loan(&self) -> Option<&Loan> {
        match self {
            Self::ThroughRecorder(..) => None,
            Self::Borrowed(loan) => Some(loan),
        }
    }

    /// Returns the path to preload, which holds for any program that this process starts until the drop.
    pub fn open_to_children(&mut self) -> &CStr {
        match self {
            Self::ThroughRecorder(path, _) => path,
            Self::Borrowed(loan) => {
                loan.make_inheritable();
                loan.path()
            }
        }
    }

    /// The program has started, and will tell the recorder itself when it has the library.
    pub fn leave_to_program(mut self) {
        if let Self::ThroughRecorder(_, doorbell) = &mut self {
            *doorbell = None;
        }
    }
}

impl Drop for Passage {
    fn drop(&mut self) {
        if let Self::ThroughRecorder(_, Some(doorbell)) = self {
            doorbell.end_load();
        }
    }
}
