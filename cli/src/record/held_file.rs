//! Keeps hold of a module's file, so that its names can be read after it has been deleted or replaced.
//!
//! An open file keeps its file system from being unmounted. So a file on one that the command has
//! mounted is copied, and only others stay open.

use std::fs::{self, File, Metadata};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::{Arc, LazyLock};

use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache, elf};
use stackbeat_engine::{Maps, open_mapped_file, open_regular_file};
use stackbeat_format::Module;
use stackbeat_sampler::Descriptor;
use stackbeat_sampler::sys::DELETED_SUFFIX;

/// A larger file stays open wherever it is.
const LARGEST_COPY: u64 = 64 << 20;
const LARGEST_FILE: u64 = 2 << 30;
/// NFS and FUSE keep an open file that is deleted in its folder, which then cannot be removed.
const KEEPING_FILE_SYSTEMS: [i64; 2] = [0x6969, 0x6573_5546];

/// The ids of the mounts that the recorder started with.
static FIRST_MOUNTS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mounts = fs::read("/proc/self/mountinfo").unwrap_or_default();
    let first_word = |line: &str| line.split(' ').next().map(String::from);
    String::from_utf8_lossy(&mounts).lines().filter_map(first_word).collect()
});

/// Call before the command starts.
pub fn learn_mounts() {
    LazyLock::force(&FIRST_MOUNTS);
}

/// It differs once a file has been replaced or written to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileVersion {
    place: (u64, u64),
    modified_unix_ns: u64,
    pub bytes: u64,
}

impl FileVersion {
    fn of(file: &Metadata) -> Self {
        let seconds = (file.mtime() as u64).wrapping_mul(1_000_000_000);
        let modified_unix_ns = seconds.wrapping_add(file.mtime_nsec() as u64);
        Self { place: (file.dev(), file.ino()), modified_unix_ns, bytes: file.len() }
    }
}

/// An ELF file that is open for now.
pub struct FoundFile {
    file: File,
    identity: FileIdentity,
}

/// What tells whether a file is a module's.
pub struct FileIdentity {
    pub version: FileVersion,
    build_id: Vec<u8>,
    /// Those by which a process may know it.
    paths: Vec<Vec<u8>>,
}

impl FileIdentity {
    pub fn is_of(&self, module: &Module) -> bool {
        let has_date = [0, self.version.modified_unix_ns].contains(&module.modified_unix_ns);
        self.build_id == module.build_id
            && (!self.build_id.is_empty() || (has_date && self.paths.contains(&module.path)))
    }
}

fn as_file(descriptor: Descriptor) -> File {
    // SAFETY: it is open, and its only owner gives it up.
    unsafe { File::from_raw_fd(std::mem::ManuallyDrop::new(descriptor).0) }
}

/// Empty once it has ended.
pub fn maps_of(pid: u32) -> Maps {
    Maps::parse(&fs::read(format!("/proc/{pid}/maps")).unwrap_or_default())
}

/// Empty if it has none. The file is read, as a mapping could fault if the file were cut.
fn build_id(file: &File) -> Option<Vec<u8>> {
    let data = &ReadCache::new(file);
    let header = elf::FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, data).ok()?.iter();
    let small = segments.filter(|segment| segment.p_filesz(endian) <= 64 << 10);
    let mut notes = small.filter_map(|it| it.notes(endian, data).ok()?).flatten().flatten();
    let is_id = |name, kind| name == elf::ELF_NOTE_GNU && kind == elf::NT_GNU_BUILD_ID;
    let found = notes.find(|note| is_id(note.name(), note.n_type(endian)));
    Some(found.map(|note| note.desc().into()).unwrap_or_default())
}

impl FoundFile {
    /// `path` is the name by which a process knows it.
    pub fn new(file: File, path: &[u8]) -> Option<Self> {
        let status = file.metadata().ok().filter(|it| it.is_file() && it.len() <= LARGEST_FILE)?;
        let link = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
        let paths = [path, link.as_os_str().as_bytes()];
        let paths =
            paths.map(|path| path.strip_suffix(DELETED_SUFFIX).unwrap_or(path).into()).into();
        let (version, build_id) = (FileVersion::of(&status), build_id(&file)?);
        Some(Self { file, identity: FileIdentity { version, build_id, paths } })
    }

    /// The module's file, if a report would find it now.
    pub fn at_path(module: &Module) -> Option<Self> {
        let file = as_file(open_regular_file(&module.path)?);
        Self::new(file, &module.path).filter(|found| found.identity.is_of(module))
    }

    /// The module's file, among those whose code the process has mapped.
    pub fn in_process(module: &Module, pid: u32) -> Option<Self> {
        let maps = maps_of(pid);
        let code = maps.0.iter().filter(|region| region.is_executable && region.inode != 0);
        let mut files =
            code.filter_map(|it| Self::new(as_file(open_mapped_file(pid, it)?), &it.path));
        files.find(|found| found.identity.is_of(module))
    }

    fn is_on_first_mount(&self) -> bool {
        let details = fs::read_to_string(format!("/proc/self/fdinfo/{}", self.file.as_raw_fd()));
        let details = details.unwrap_or_default();
        let mount = details.lines().find_map(|line| line.strip_prefix("mnt_id:"));
        mount.is_none_or(|mount| FIRST_MOUNTS.iter().any(|first| first == mount.trim()))
    }

    /// `None` if holding it could get in the command's way.
    pub fn hold(self) -> Option<Arc<HeldFile>> {
        let version = self.identity.version;
        let contents = if version.bytes <= LARGEST_COPY && !self.is_on_first_mount() {
            Contents::Copied(read_whole(&self.file, version)?)
        } else if KEEPING_FILE_SYSTEMS.contains(&rustix::fs::fstatfs(&self.file).ok()?.f_type) {
            return None;
        } else {
            Contents::Open(self.file)
        };
        Some(Arc::new(HeldFile { identity: self.identity, contents }))
    }
}

enum Contents {
    Open(File),
    Copied(Vec<u8>),
}

pub struct HeldFile {
    pub identity: FileIdentity,
    contents: Contents,
}

/// `None` if it has been written to.
fn read_whole(file: &File, version: FileVersion) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(version.bytes as usize).ok()?;
    bytes.resize(version.bytes as usize, 0);
    file.read_exact_at(&mut bytes, 0).ok()?;
    (FileVersion::of(&file.metadata().ok()?) == version).then_some(bytes)
}

impl HeldFile {
    pub fn read(&self) -> Option<Vec<u8>> {
        match &self.contents {
            Contents::Open(file) => read_whole(file, self.identity.version),
            Contents::Copied(bytes) => Some(bytes.clone()),
        }
    }

    /// Whether that path leads to it.
    pub fn is_at(&self, path: &[u8]) -> bool {
        let status = fs::metadata(std::ffi::OsStr::from_bytes(path));
        status.is_ok_and(|status| FileVersion::of(&status) == self.identity.version)
    }

    pub fn is_mapped_by(&self, pid: u32) -> bool {
        let (_, inode) = self.identity.version.place;
        maps_of(pid).0.iter().any(|region| region.is_executable && region.inode == inode)
    }

    /// The memory or disk space that would be free without this hold.
    pub fn cost_bytes(&self) -> u64 {
        let has_name = |file: &File| file.metadata().is_ok_and(|status| status.nlink() > 0);
        match &self.contents {
            Contents::Open(file) if has_name(file) => 0,
            _ => self.identity.version.bytes,
        }
    }
}
