//! Hands the preload library and the channel to the command's processes.
//!
//! Both are anonymous files that they open through this process's `/proc` entry. So nothing is
//! written to a disk that may be read-only or `noexec`, and they inherit no descriptor.

use std::ffi::{CStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::Arc;

use anyhow::{Context, Result};
use stackbeat::internal::sys::Descriptor;
use stackbeat::internal::{Channel, Geometry, Settings};

static LIBRARY: &[u8] = include_bytes!(env!("STACKBEAT_PRELOAD_LIBRARY"));

/// Only the slots in use take memory.
pub const GEOMETRY: Geometry = Geometry { slots: 2048, depth: 512, text_bytes: 512, copy_bytes: 0 };

pub struct Delivery {
    pub channel: Arc<Channel>,
    pub library_path: String,
    /// The library, and at the next number the channel.
    _descriptors: [Descriptor; 2],
}

fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// An anonymous file that `fill` prepares, and that then cannot change in the ways `seals` name.
pub fn sealed_file(
    name: &CStr,
    seals: i32,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<File> {
    let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
    // SAFETY: the name is terminated, and the new descriptor is nobody else's.
    let mut file = unsafe { File::from_raw_fd(checked(libc::memfd_create(name.as_ptr(), flags))?) };
    fill(&mut file)?;
    // SAFETY: it takes no pointer.
    checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals) })?;
    Ok(file)
}

/// The limit on file size applies to anonymous files too, and going over it raises a fatal signal.
pub fn without_file_size_limit<T>(make: impl FnOnce() -> T) -> T {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: each call reads or writes one structure, and the action that goes back is our own.
    unsafe {
        libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit);
        libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: limit.rlim_max, ..limit });
        let action = libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        let made = make();
        libc::signal(libc::SIGXFSZ, action);
        libc::setrlimit(libc::RLIMIT_FSIZE, &limit);
        made
    }
}

/// Copies of the two at consecutive numbers.
fn side_by_side(first: &File, second: &File) -> io::Result<[Descriptor; 2]> {
    let copy = |file: &File, least: libc::c_int| {
        // SAFETY: it takes no pointer.
        checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, least) })
    };
    let mut least = 0;
    loop {
        let low = Descriptor(copy(first, least)?);
        let high = Descriptor(copy(second, low.0)?);
        if high.0 == low.0 + 1 {
            return Ok([low, high]);
        }
        least = high.0;
    }
}

impl Delivery {
    pub fn new(settings: Settings, copy_bytes: usize) -> Result<Self> {
        let geometry =
            if settings.copies() { Geometry { copy_bytes, ..GEOMETRY } } else { GEOMETRY };
        let make = || {
            let library =
                sealed_file(c"stackbeat", libc::F_SEAL_SHRINK, |file| file.write_all(LIBRARY))?;
            let resize = |file: &mut File| file.set_len(geometry.bytes() as u64);
            let descriptors = side_by_side(
                &library,
                &sealed_file(c"stackbeat-slots", libc::F_SEAL_SHRINK, resize)?,
            )?;
            io::Result::Ok((
                Channel::create(geometry, settings, Some(&descriptors[1]))?,
                descriptors,
            ))
        };
        let (channel, descriptors) = without_file_size_limit(make).with_context(|| {
            let mebibytes = geometry.bytes().div_ceil(1 << 20);
            format!(
                "cannot set up {mebibytes} MiB of shared memory, which `ulimit -H -f` must allow"
            )
        })?;
        let pid = std::fs::read_link("/proc/self").context("recording needs /proc")?;
        let library_path = format!("/proc/{}/fd/{}", pid.display(), descriptors[0].0);
        File::open(&library_path)
            .with_context(|| format!("recording needs access to {library_path}"))?;
        Ok(Self { channel: Arc::new(channel), library_path, _descriptors: descriptors })
    }

    /// Changes our own environment, because `Command::env` would reorder the child's.
    pub fn preload_in_children(&self) {
        let mut preloads = OsString::from(&self.library_path);
        if let Some(users) = std::env::var_os("LD_PRELOAD") {
            preloads.extend([":".into(), users]);
        }
        // SAFETY: no other thread has been started.
        unsafe { std::env::set_var("LD_PRELOAD", preloads) };
    }
}
