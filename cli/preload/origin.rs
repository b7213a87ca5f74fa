//! Where this program got the library from, and whether the next one can get it there too.

use core::ffi::{CStr, c_int};

use stackbeat_sampler::{Descriptor, Doorbell, Errno, Invitation, Text, decimal, sys};

use crate::loan::{self, FileId};

pub struct Origin {
    /// `/proc/RECORDER/fd/N`, or a borrowed descriptor's path. The invitation has the next number.
    pub path: &'static CStr,
    pub library: FileId,
    /// The user and group that could open that path; `None` if the library was borrowed.
    opener: Option<[u32; 2]>,
    /// The root folder and `/proc`, as the program found them.
    view: [Option<FileId>; 2],
}

fn effective_ids() -> [u32; 2] {
    // SAFETY: they have no preconditions.
    unsafe { [libc::geteuid(), libc::getegid()] }
}

fn view() -> [Option<FileId>; 2] {
    [c"/", c"/proc"].map(|path| FileId::at(path).ok())
}

impl Origin {
    /// Also reads the invitation and maps the doorbell. It closes the files if they were borrowed.
    pub fn open(path: &'static CStr) -> Result<(Self, (Invitation, &'static Doorbell)), Errno> {
        let bytes = path.to_bytes();
        let slash = bytes.iter().rposition(|&byte| byte == b'/');
        let parts = slash.and_then(|at| bytes.split_at_checked(at + 1));
        let (folder, number) = parts.ok_or(Errno(libc::ENOENT))?;
        let (is_borrowed, number) = (folder == Invitation::BORROWED_FOLDER, decimal(number));
        let library = FileId::at(path)?;
        let files = match is_borrowed {
            true => loan::take_over(number as c_int)?,
            false => open_in_recorder(folder, number)?,
        };
        Ok((
            Self { path, library, opener: (!is_borrowed).then(effective_ids), view: view() },
            files,
        ))
    }

    /// Whether a program that this process started now could open the library by the same path.
    pub fn is_open_to_next_program(&self) -> bool {
        self.opener == Some(effective_ids())
            && FileId::at(self.path) == Ok(self.library)
            && !loses_capabilities_at_exec()
    }

    /// Under another root there may be a libc that cannot load the library, which is fatal. With another
    /// `/proc`, pids are not the recorder's.
    pub fn has_same_view(&self) -> bool {
        self.view == view()
    }
}

fn open_in_recorder(folder: &[u8], library: u64) -> Result<(Invitation, &'static Doorbell), Errno> {
    let open = |path: &CStr, flags| Descriptor::open(libc::AT_FDCWD, path, flags);
    let mut path = [0; 64];
    let mut path = Text::new(&mut path);
    path.push(folder).push_number::<10>(library.wrapping_add(1));
    let invitation = Invitation::read(&open(path.as_c_str(), libc::O_RDONLY)?)?;
    let path = CStr::from_bytes_until_nul(&invitation.doorbell).unwrap_or_default();
    let doorbell = Doorbell::map(&open(path, libc::O_RDWR)?)?;
    doorbell.end_load();
    Ok((invitation, doorbell))
}

/// Root keeps only its bounding set, and with less than the recorder has cannot open its files.
fn loses_capabilities_at_exec() -> bool {
    const TRACE_ANY_PROCESS: usize = 19;
    const VERSION_3: u32 = 0x2008_0522;
    let mut header = [VERSION_3, 0];
    // Effective, permitted and inheritable, for each half of the set.
    let mut sets = [[0_u32; 3]; 2];
    // SAFETY: `capget` writes two halves, and the other calls take no pointer.
    unsafe {
        let is_dropped = |capability| {
            sys::call(libc::SYS_prctl, [libc::PR_CAPBSET_READ as usize, capability]) == Ok(0)
        };
        if libc::geteuid() != 0 {
            return false;
        }
        let secure_bits = sys::call(libc::SYS_prctl, [libc::PR_GET_SECUREBITS as usize]);
        if secure_bits.is_ok_and(|bits| bits & libc::SECBIT_NOROOT as usize != 0) {
            return true;
        }
        if !is_dropped(TRACE_ANY_PROCESS) {
            return false;
        }
        let _ = sys::call(libc::SYS_capget, [&raw mut header as usize, &raw mut sets as usize]);
        let permitted = u64::from(sets[1][1]) << 32 | u64::from(sets[0][1]);
        (0..64).any(|capability| permitted >> capability & 1 == 1 && is_dropped(capability))
    }
}
