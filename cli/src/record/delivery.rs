//! Hands the preload library and an invitation to the command's processes.
//!
//! Both are anonymous files that they open through this process's `/proc` entry. So nothing is
//! written to a disk that may be read-only or `noexec`, and they inherit no descriptor. A process that has
//! lost the right to do so, as by a change of user, borrows them at the door for its next program.

use std::ffi::{CStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use stackbeat_engine::io_error;
use stackbeat_sampler::calls::area::Area;
use stackbeat_sampler::{Address, Channel, Descriptor, Doorbell, Geometry, Invitation, Settings};

use super::door::Door;
use super::signals::{Disposition, is_ignored, set_disposition};

static LIBRARY: &[u8] = include_bytes!(env!("STACKBEAT_PRELOAD_LIBRARY"));

const FIXED_SIZE: SealFlags = SealFlags::SHRINK.union(SealFlags::GROW).union(SealFlags::SEAL);
/// Otherwise one process could put its own code into the next.
const READ_ONLY: SealFlags = FIXED_SIZE.union(SealFlags::WRITE);
const LOADING_PATIENCE: Duration = Duration::from_secs(1);

pub struct Delivery {
    /// The recorder's own, which no other process maps.
    pub channel: Arc<Channel>,
    pub library_path: String,
    /// The library, at the next number the invitation, and the doorbell.
    files: Arc<[OwnedFd; 3]>,
}

/// An anonymous file with these contents, that cannot change in the ways `seals` name.
fn sealed_file(name: &CStr, seals: SealFlags, contents: &[u8]) -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut file = File::from(rustix::fs::memfd_create(name, flags)?);
    without_file_size_limit(|| file.write_all(contents))?;
    rustix::fs::fcntl_add_seals(&file, seals)?;
    Ok(file)
}

pub fn address_of(text: &str) -> io::Result<Address> {
    let mut address = [0; size_of::<Address>()];
    (&mut address[..size_of::<Address>() - 1]).write_all(text.as_bytes())?;
    Ok(address)
}

/// The limit on file size applies to anonymous files too, and going over it raises a fatal signal.
pub fn without_file_size_limit<T>(make: impl FnOnce() -> T) -> T {
    let limit = getrlimit(Resource::Fsize);
    let _ = setrlimit(Resource::Fsize, Rlimit { current: limit.maximum, ..limit });
    let was_ignored = is_ignored(libc::SIGXFSZ);
    set_disposition(libc::SIGXFSZ, Disposition::Ignore);
    let made = make();
    if !was_ignored {
        set_disposition(libc::SIGXFSZ, Disposition::Default);
    }
    let _ = setrlimit(Resource::Fsize, limit);
    made
}

/// Copies of the two at consecutive numbers.
fn side_by_side(first: &File, second: &File) -> io::Result<[OwnedFd; 2]> {
    let mut least = 0;
    loop {
        let low = rustix::io::fcntl_dupfd_cloexec(first, least)?;
        let high = rustix::io::fcntl_dupfd_cloexec(second, low.as_raw_fd())?;
        least = high.as_raw_fd();
        if least == low.as_raw_fd() + 1 {
            return Ok([low, high]);
        }
    }
}

/// Waits for the programs that are about to open the library by its path, whose loaders would complain
/// if the recorder had ended. One that was killed on its way never reports, so the wait has a limit.
pub fn withdraw_library(doorbell: &Doorbell) {
    let deadline = Instant::now() + LOADING_PATIENCE;
    while doorbell.forbid_loads() > 0 && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
}

impl Delivery {
    pub fn new(settings: Settings, geometry: Geometry) -> Result<(Self, Door)> {
        // Processes under a lower limit have us enlarge their files.
        let area_bytes = if settings.has(Settings::CALLS) { Area::BYTES } else { 0 };
        let largest = geometry.shared_bytes().max(area_bytes);
        let hard_limit = getrlimit(Resource::Fsize).maximum;
        anyhow::ensure!(
            hard_limit.is_none_or(|limit| limit >= largest as u64),
            "cannot set up {} MiB of shared memory, which `ulimit -H -f` must allow",
            largest.div_ceil(1 << 20)
        );
        let pid = std::fs::read_link("/proc/self").context("recording needs /proc")?;
        let descriptors = format!("/proc/{}/fd", pid.display());
        let mut invitation = Invitation::new(geometry, settings);
        let mut door = Door::open(&mut invitation, &descriptors)
            .context("cannot open a Unix socket for the command's processes")?;
        let delivery =
            Self::share(invitation, &descriptors).context("cannot set up shared memory")?;
        File::open(&delivery.library_path)
            .with_context(|| format!("recording needs access to {}", delivery.library_path))?;
        door.lend(Arc::clone(&delivery.files));
        Ok((delivery, door))
    }

    fn share(mut invitation: Invitation, descriptors: &str) -> io::Result<Self> {
        let doorbell = sealed_file(c"stackbeat-doorbell", FIXED_SIZE, &[0; size_of::<Doorbell>()])?;
        invitation.doorbell = address_of(&format!("{descriptors}/{}", doorbell.as_raw_fd()))?;
        let Invitation { geometry, settings, .. } = invitation;
        let mapped = Doorbell::map(&ManuallyDrop::new(Descriptor(doorbell.as_raw_fd())));
        let channel = Channel::create(geometry, settings, Some(mapped.map_err(io_error)?))
            .map_err(io_error)?;
        let [library, invitation] = side_by_side(
            &sealed_file(c"stackbeat", READ_ONLY, LIBRARY)?,
            &sealed_file(c"stackbeat-invitation", READ_ONLY, invitation.as_bytes())?,
        )?;
        let library_path = format!("{descriptors}/{}", library.as_raw_fd());
        let files = Arc::new([library, invitation, doorbell.into()]);
        Ok(Self { channel: Arc::new(channel), library_path, files })
    }

    /// Changes our own environment, because `Command::env` would reorder the child's.
    pub fn preload_in_children(&self) {
        let mut preloads = OsString::from(&self.library_path);
        if let Some(users) = std::env::var_os("LD_PRELOAD") {
            preloads.extend([":".into(), users]);
        }
        self.channel.doorbell().begin_load();
        // SAFETY: no other thread has been started.
        unsafe { std::env::set_var("LD_PRELOAD", preloads) };
    }
}
