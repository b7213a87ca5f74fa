//! Carries the library, the invitation and the doorbell into a program that may not look into the
//! recorder's `/proc`. It inherits them at consecutive numbers, and closes them before its own code runs.

use core::ffi::{CStr, c_int};
use core::mem::ManuallyDrop;
use core::ops::Range;

use stackbeat_sampler::{Descriptor, Doorbell, Errno, Invitation, Text, sys};

const FILES: c_int = 3;
/// Where to look for free numbers: out of the host's way, or under a low limit out of a shell's.
const LOWEST_NUMBERS: [c_int; 2] = [200, 10];
const MOST_ATTEMPTS: usize = 64;
/// How far from its own a program looks for the files that another thread of its parent had borrowed.
const NEIGHBOURHOOD: c_int = 16 * FILES;

/// A file's device and inode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileId(u64, u64);

impl FileId {
    pub fn at(path: &CStr) -> Result<Self, Errno> {
        sys::status(libc::AT_FDCWD, path).map(|file| Self(file.st_dev, file.st_ino))
    }

    fn of(descriptor: c_int) -> Option<Self> {
        sys::status(descriptor, c"").ok().map(|file| Self(file.st_dev, file.st_ino))
    }
}

pub struct Loan {
    /// As they came from the recorder. They are closed once the copies are inheritable.
    originals: Option<[Descriptor; 3]>,
    /// The number of the first copy.
    first: c_int,
    ids: [Option<FileId>; 3],
    path: [u8; 32],
}

fn control(file: c_int, command: c_int, argument: c_int) -> Result<c_int, Errno> {
    // SAFETY: no command that is given here takes a pointer.
    unsafe { sys::call(libc::SYS_fcntl, [file as usize, command as usize, argument as usize]) }
        .map(|result| result as c_int)
}

/// Copies the files to consecutive numbers, and returns the first.
fn copy_side_by_side(files: &[Descriptor; 3], mut lowest: c_int) -> Option<c_int> {
    let copy = |file: &Descriptor, lowest| {
        control(file.0, libc::F_DUPFD_CLOEXEC, lowest).ok().map(Descriptor)
    };
    let [library, invitation, doorbell] = files;
    for _ in 0..MOST_ATTEMPTS {
        let first = copy(library, lowest)?;
        let second = copy(invitation, first.0)?;
        let third = copy(doorbell, second.0)?;
        if third.0 == first.0 + FILES - 1 {
            return Some(ManuallyDrop::new([first, second, third])[0].0);
        }
        lowest = second.0;
    }
    None
}

impl Loan {
    /// `library` is the one that this process runs, since no other code may go into the next program.
    pub fn new(files: [Descriptor; 3], library: FileId) -> Result<Self, Errno> {
        let ids = files.each_ref().map(|file| FileId::of(file.0));
        if ids[0] != Some(library) {
            return Err(Errno(libc::EINVAL));
        }
        let first = LOWEST_NUMBERS.into_iter().find_map(|lowest| copy_side_by_side(&files, lowest));
        let first = first.ok_or(Errno(libc::EMFILE))?;
        let mut path = [0; 32];
        Text::new(&mut path).push(Invitation::BORROWED_FOLDER).push_number::<10>(first as u64);
        let loan = Self { originals: Some(files), first, ids, path };
        // A loader that may not open it would complain.
        Descriptor::open(libc::AT_FDCWD, loan.path(), libc::O_RDONLY)?;
        Ok(loan)
    }

    pub fn path(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.path).unwrap_or_default()
    }

    pub fn numbers(&self) -> Range<c_int> {
        self.first..self.first + FILES
    }

    /// Each original's number, with the one that it must have in the new program.
    pub fn moves(&self) -> impl Iterator<Item = (c_int, c_int)> {
        self.originals.iter().flatten().map(|file| file.0).zip(self.numbers())
    }

    pub fn make_inheritable(&mut self) {
        self.originals = None;
        self.numbers().for_each(|number| _ = control(number, libc::F_SETFD, 0));
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // During a long `system`, the host may have put files of its own at those numbers.
        close_copies(self.numbers(), &self.ids);
    }
}

fn close_copies(numbers: Range<c_int>, ids: &[Option<FileId>; 3]) {
    let is_ours = |&number: &c_int| FileId::of(number).is_some_and(|id| ids.contains(&Some(id)));
    numbers.filter(is_ours).for_each(|number| drop(Descriptor(number)));
}

/// In the new program: reads the invitation, maps the doorbell, and closes the three files.
pub fn take_over(first: c_int) -> Result<(Invitation, &'static Doorbell), Errno> {
    let file = |index| ManuallyDrop::new(Descriptor(first.wrapping_add(index)));
    // This also shows that no library's constructor has put files of its own at those numbers.
    let invitation = Invitation::read(&file(1))?;
    let doorbell = Doorbell::map(&file(2));
    let around = first.wrapping_sub(NEIGHBOURHOOD).max(0)..first.wrapping_add(NEIGHBOURHOOD);
    close_copies(around, &[0, 1, 2].map(|index| FileId::of(file(index).0)));
    Ok((invitation, doorbell?))
}
