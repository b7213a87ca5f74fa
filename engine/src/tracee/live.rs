//! Live processes as sources: this one, and those that `record` watches.

use std::ffi::{CString, c_int};
use std::io;
use std::ops::Range;
use std::path::Path;

use stackbeat_sampler::unwind::Unreadable;
use stackbeat_sampler::{Descriptor, Errno, ensure, sys};

use super::ReadError::{self, Damaged};
use super::maps::{Maps, Region};
use super::{BLOCK_BYTES, Block, TraceeSource, shortage};
use crate::os::kept_file::KeptFile;
use crate::os::{io_error, kernel_copy};

/// Parsed maps take at most this many times the room of their text.
const PARSED_PER_BYTE: usize = 4;

fn read_maps(file: c_int) -> Result<Maps, ReadError> {
    let (file, mut text) = (std::mem::ManuallyDrop::new(Descriptor(file)), Vec::new());
    let mut part = [0; 4096];
    while let length @ 1.. = file.read_at(text.len() as u64, &mut part).or(Err(Damaged))? {
        let bytes = PARSED_PER_BYTE * text.len();
        text.try_reserve(length).or(Err(ReadError::OutOfMemory { bytes }))?;
        text.extend_from_slice(&part[..length]);
    }
    // A process that has ended, or replaced its program, has no maps.
    ensure!(!text.is_empty(), Damaged);
    shortage::ask_for(PARSED_PER_BYTE * text.len())?;
    Ok(Maps::parse(&text))
}

fn whole_block(length: usize) -> Result<(), Unreadable> {
    if length == BLOCK_BYTES { Ok(()) } else { Err(Unreadable) }
}

/// Whether there was no descriptor to read with just then, which says nothing about the memory.
fn is_passing(Errno(number): Errno) -> bool {
    [libc::EMFILE, libc::ENFILE, libc::ENOMEM, libc::EAGAIN, libc::EBADF].contains(&number)
}

pub struct ThisProcess {
    maps: Option<KeptFile>,
    /// That is `process_vm_readv`.
    is_call_refused: bool,
    /// A seccomp filter may kill for that call or for a pipe, and the host has had no reason to
    /// allow them.
    avoids_new_calls: bool,
    has_missed: bool,
}

impl ThisProcess {
    pub fn open() -> Self {
        // `/proc/self` shows no memory once the main thread has ended.
        let maps = KeptFile::open(Path::new("/proc/self/maps"), libc::O_RDONLY).ok();
        Self { maps, is_call_refused: false, avoids_new_calls: false, has_missed: false }
    }
}

impl TraceeSource for ThisProcess {
    fn read(&mut self, _: &Maps, address: u64, block: &mut Block) -> Result<(), Unreadable> {
        // On a 32-bit machine, a longer address would wrap around.
        let start = usize::try_from(address).or(Err(Unreadable))?;
        if !self.is_call_refused && !self.avoids_new_calls {
            match kernel_copy::read(start, block) {
                Ok(length) => return whole_block(length),
                Err(Errno(libc::EFAULT | libc::ENOMEM)) => return Err(Unreadable),
                // A sandbox refuses the call.
                Err(_) => self.is_call_refused = true,
            }
        }
        let length = kernel_copy::read_by_memory_file(start, block).or_else(|errno| {
            ensure!(!self.avoids_new_calls && !is_passing(errno), errno);
            kernel_copy::read_by_pipe(start, block)
        });
        self.has_missed |= length.is_err_and(is_passing);
        whole_block(length.unwrap_or(0))
    }

    fn maps(&mut self) -> Result<Maps, ReadError> {
        let kept = self.maps.as_mut().and_then(|file| file.descriptor().ok());
        match kept.map_or(Err(Damaged), read_maps) {
            Err(Damaged) => {
                let file = Descriptor::open(libc::AT_FDCWD, c"/proc/thread-self/maps", 0);
                read_maps(file.or(Err(Damaged))?.0)
            }
            result => result,
        }
    }

    fn take_missed(&mut self) -> bool {
        std::mem::take(&mut self.has_missed)
    }

    fn set_chosen(&mut self, is_chosen: bool) {
        // Android's filter for apps allows both.
        self.avoids_new_calls =
            !is_chosen && !cfg!(target_os = "android") && sys::may_have_seccomp_filter();
    }
}

/// The open files keep referring to the same program, even after `exec` or the pid's reuse.
pub struct OtherProcess {
    pid: u32,
    memory: Descriptor,
    maps: Descriptor,
    has_ended: bool,
}

impl OtherProcess {
    pub fn open(pid: u32) -> io::Result<Self> {
        let open = |name| {
            let path = CString::new(format!("/proc/{pid}/{name}"))?;
            Descriptor::open(libc::AT_FDCWD, &path, libc::O_RDONLY).map_err(io_error)
        };
        // In this order, so that the maps are never of an earlier program than the memory.
        let memory = open("mem")?;
        Ok(Self { pid, maps: open("maps")?, memory, has_ended: false })
    }
}

/// Opens a path from a process's maps. By now it may lead to a device, on which opening has effects.
pub fn open_regular_file(path: &[u8]) -> Option<Descriptor> {
    let open = |path: &[u8], flags| {
        Descriptor::open(libc::AT_FDCWD, &CString::new(path).ok()?, flags).ok()
    };
    let found = open(path, libc::O_PATH)?;
    let kind = sys::status(found.0, c"").ok()?.st_mode as libc::mode_t & libc::S_IFMT;
    ensure!(kind == libc::S_IFREG);
    // `self` is empty once the main thread has ended, and `thread-self` needs Linux 3.17.
    ["self", "thread-self"].into_iter().find_map(|process| {
        let link = format!("/proc/{process}/fd/{}", found.0);
        open(link.as_bytes(), libc::O_RDONLY | libc::O_NONBLOCK)
    })
}

/// The file that a process maps there, even if that is deleted or in another mount namespace. Only
/// root may follow the last link, but anybody the others.
pub fn open_mapped_file(pid: u32, region: &Region) -> Option<Descriptor> {
    let Range { start, end } = region.addresses;
    let of_process = |rest: &[u8]| [format!("/proc/{pid}/").as_bytes(), rest].concat();
    let paths = [
        region.path.clone(),
        of_process(&[b"root", &*region.path].concat()),
        of_process(b"exe"),
        of_process(format!("map_files/{start:x}-{end:x}").as_bytes()),
    ];
    let is_mapped = |file: &Descriptor| {
        sys::status(file.0, c"").is_ok_and(|status| status.st_ino == region.inode)
    };
    paths.iter().find_map(|path| open_regular_file(path).filter(is_mapped))
}

/// The last samples of a process are unwound after its end, when only its files are left.
/// Returns how much of the block the file holds.
fn read_from_file(maps: &Maps, address: u64, block: &mut [u8]) -> Option<usize> {
    let region = maps.at(address).filter(|region| !region.is_writable && region.inode != 0)?;
    let file = open_regular_file(&region.path)?;
    ensure!(sys::status(file.0, c"").ok()?.st_ino == region.inode);
    block.fill(0);
    file.read_at(region.offset_of(address), block).ok()
}

impl TraceeSource for OtherProcess {
    fn read(&mut self, maps: &Maps, address: u64, block: &mut Block) -> Result<(), Unreadable> {
        if !self.has_ended {
            match self.memory.read_at(address, block).or(Err(Unreadable))? {
                0 => self.has_ended = true,
                length => return whole_block(length),
            }
        }
        read_from_file(maps, address, block).map(drop).ok_or(Unreadable)
    }

    fn maps(&mut self) -> Result<Maps, ReadError> {
        read_maps(self.maps.0)
    }

    fn open_file(&self, region: &Region) -> Option<Descriptor> {
        open_mapped_file(self.pid, region).or_else(|| open_regular_file(&region.path))
    }

    fn has_ended(&self) -> bool {
        self.has_ended
    }
}
