//! Finds the files that describe a module, and accepts only those that are provably its own.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use object::Object;
use stackbeat_format::Module;

use super::archive;
use super::debuginfod::{Debuginfod, Kind};
use super::elf_file::ElfFile;
use super::supplied::SuppliedFiles;
use crate::text::{hex, printable_path};

const SYSTEM_DEBUG_DIRECTORY: &str = "/usr/lib/debug";
/// What a trace has in place of the vDSO's path.
const VDSO: &str = "[vdso]";

pub struct Locator<'a> {
    places: &'a [PathBuf],
    supplied: OnceCell<SuppliedFiles>,
    servers: Option<Debuginfod>,
}

impl<'a> Locator<'a> {
    pub fn new(places: &'a [PathBuf], servers: Option<Debuginfod>) -> Result<Self> {
        for place in places {
            let opened = if place.is_file() {
                fs::File::open(place).map(drop)
            } else {
                fs::read_dir(place).map(drop)
            };
            opened
                .with_context(|| format!("cannot search {} for symbols", printable_path(place)))?;
        }
        Ok(Self { places, supplied: OnceCell::new(), servers })
    }

    /// What was wrong with the supplied files, if they were needed.
    pub fn into_warnings(self) -> Vec<String> {
        self.supplied.into_inner().unwrap_or_default().warnings
    }

    /// The module's binary and debug files, as far as they are to be had.
    pub fn find(&self, module: &Module, problems: &mut Vec<String>) -> Vec<ElfFile> {
        let path = as_path(&module.path);
        let mut files = self.with_build_id(&module.build_id);
        if module.build_id.is_empty() {
            // An APK has a library of one name for each ABI, in a folder named after that.
            let abi = archive::split(path).and(path.parent()).and_then(Path::file_name);
            let is_for_abi =
                |copy: &&Path| abi.is_none_or(|abi| copy.with_file_name("").ends_with(abi));
            let namesakes = self.supplied_as(path.file_name()).filter(is_for_abi);
            files.extend(namesakes.filter_map(|copy| open_as(module, copy).ok()));
        }
        let recorded = open_as(module, path).map(|file| files.push(file));
        if !files.is_empty() && module.build_id.is_empty() && module.modified_unix_ns == 0 {
            problems.push("it has no build id or date, so its names may be another build's".into());
        }
        self.add_linked(&mut files);
        if !files.iter().any(ElfFile::has_dwarf) {
            files.extend(self.fetch(&module.build_id, Kind::DebugInfo));
        }
        if files.is_empty() {
            files.extend(self.fetch(&module.build_id, Kind::Executable));
        }
        if !module.build_id.is_empty() && !files.iter().any(ElfFile::has_dwarf) || files.is_empty()
        {
            let failures = self.server_failures();
            match recorded {
                Err(cause) if files.is_empty() => {
                    let causes = [format!("{cause:#}")].iter().chain(&failures).join("; ");
                    problems.push(format!("no symbols ({causes}); {}", advice(module)));
                }
                _ if failures.is_empty() => {}
                _ => problems.push(format!(
                    "names and lines may be missing ({}); {}",
                    failures.join("; "),
                    advice(module)
                )),
            }
        }
        files
    }

    /// `binary`, after its debug files.
    pub fn with_debug_files(&self, binary: ElfFile) -> Vec<ElfFile> {
        let mut files = self.with_build_id(binary.build_id());
        files.push(binary);
        self.add_linked(&mut files);
        files
    }

    fn add_linked(&self, files: &mut Vec<ElfFile>) {
        if !files.iter().any(ElfFile::has_dwarf) {
            let linked = files.iter().find_map(|file| self.follow_debug_link(file));
            files.extend(linked);
        }
    }

    /// The file of DWARF shared between binaries that `file` refers to, as `dwz` makes them.
    pub fn supplement(&self, file: &ElfFile) -> Result<Option<ElfFile>> {
        let Some((name, build_id)) = file.object().gnu_debugaltlink()? else { return Ok(None) };
        let path = real_path(&file.path).with_file_name("").join(as_path(name));
        let found = (ElfFile::open(&path).ok().filter(|found| found.build_id() == build_id))
            .or_else(|| self.with_build_id(build_id).pop())
            .or_else(|| self.fetch(build_id, Kind::DebugInfo));
        found.map(Some).with_context(|| {
            let failures =
                String::from_iter(self.server_failures().iter().map(|it| format!(" ({it})")));
            format!("it needs {}{failures}; supply that with --symbols DIR", printable_path(&path))
        })
    }

    /// The `.dwp` files that may hold the split DWARF of these binaries. Each unit has an id to check.
    pub fn packages(&self, binaries: [&Path; 2]) -> Vec<ElfFile> {
        let paths = binaries.into_iter().flat_map(|path| [path.into(), real_path(path)]);
        // The package of `app.debug` is `app.dwp`.
        let beside = paths.flat_map(|path: PathBuf| {
            let mut longer = path.clone().into_os_string();
            longer.push(".dwp");
            [longer.into(), path.with_extension("dwp")]
        });
        let supplied = self.supplied().iter().map(|(path, _)| path.clone());
        let supplied = supplied.filter(|path| path.extension() == Some("dwp".as_ref()));
        beside.chain(supplied).unique().filter_map(|path| ElfFile::open(&path).ok()).collect()
    }

    /// The files that may be the `.dwo` file which a compiler in `folder` wrote as `name`.
    pub fn split_objects(
        &self,
        folder: &Path,
        name: &Path,
        binaries: [&Path; 2],
    ) -> impl Iterator<Item = ElfFile> {
        let beside = binaries.into_iter().flat_map(move |binary| {
            let folder = real_path(binary).with_file_name("");
            [folder.join(name), folder.join(name.file_name().unwrap_or_default())]
        });
        let supplied = self.supplied_as(name.file_name()).map(Path::to_owned);
        let paths = [folder.join(name)].into_iter().chain(beside).chain(supplied);
        paths.unique().filter_map(|path| ElfFile::open(&path).ok())
    }

    fn fetch(&self, build_id: &[u8], kind: Kind) -> Option<ElfFile> {
        self.servers.as_ref()?.fetch(build_id, kind)
    }

    fn server_failures(&self) -> Vec<String> {
        self.servers.as_ref().map(Debuginfod::take_failures).unwrap_or_default()
    }

    fn with_build_id(&self, build_id: &[u8]) -> Vec<ElfFile> {
        let Some((first, rest)) = build_id.split_first() else { return Vec::new() };
        let system = format!("{SYSTEM_DEBUG_DIRECTORY}/.build-id/{first:02x}/{}.debug", hex(rest));
        let supplied = self.supplied().iter().filter(|(_, id)| id == build_id);
        let paths = supplied.map(|(path, _)| path.as_path()).chain([Path::new(&system)]);
        let files = paths.filter_map(|path| ElfFile::open(path).ok());
        files.filter(|file| file.build_id() == build_id).collect()
    }

    fn follow_debug_link(&self, file: &ElfFile) -> Option<ElfFile> {
        let (name, checksum) = file.object().gnu_debuglink().ok()??;
        let name = as_path(name).file_name()?;
        let real = real_path(&file.path);
        let folder = real.parent()?;
        let system = Path::new(SYSTEM_DEBUG_DIRECTORY).join(folder.strip_prefix("/").ok()?);
        let usual = [folder.join(name), folder.join(".debug").join(name), system.join(name)];
        (usual.iter().map(PathBuf::as_path))
            .chain(self.supplied_as(Some(name)))
            .filter_map(|path| ElfFile::open(path).ok())
            .find(|found| match file.build_id() {
                [] => crc32fast::hash(found.bytes()) == checksum,
                build_id => found.build_id() == build_id && found.has_dwarf(),
            })
    }

    fn supplied_as(&self, name: Option<&OsStr>) -> impl Iterator<Item = &Path> {
        let paths = self.supplied().iter().map(|(path, _)| path.as_path());
        paths.filter(move |path| path.file_name() == name)
    }

    fn supplied(&self) -> &[(PathBuf, Vec<u8>)] {
        &self.supplied.get_or_init(|| SuppliedFiles::search(self.places)).files
    }
}

/// Opens `path` if it is the very build that was recorded.
fn open_as(module: &Module, path: &Path) -> Result<ElfFile> {
    let file = if path == Path::new(VDSO) { own_vdso()? } else { ElfFile::open(path)? };
    if !module.build_id.is_empty() {
        ensure!(
            file.build_id() == module.build_id,
            "build id mismatch: the one here has {}",
            if file.build_id().is_empty() { "none".into() } else { hex(file.build_id()) }
        );
    } else if module.modified_unix_ns != 0 {
        let outer = archive::split(path).map_or(path, |(archive, _)| archive);
        let modified = fs::metadata(outer)?.modified()?.duration_since(UNIX_EPOCH)?;
        ensure!(
            modified.as_nanos() == u128::from(module.modified_unix_ns),
            "the file has changed since the recording"
        );
    }
    Ok(file)
}

/// The vDSO is in no file, but this process has a copy of the running kernel's.
fn own_vdso() -> Result<ElfFile> {
    let address_range = |line: &str| {
        let mut numbers = line.split(['-', ' ']).map(|digits| u64::from_str_radix(digits, 16).ok());
        numbers.next()?.zip(numbers.next()?)
    };
    let (start, end) = String::from_utf8_lossy(&fs::read("/proc/self/maps")?)
        .lines()
        .find(|line| line.split_ascii_whitespace().nth(5) == Some(VDSO))
        .and_then(address_range)
        .context("this system has no vDSO")?;
    let mut image = vec![0; usize::try_from(end - start)?];
    fs::File::open("/proc/self/mem")?.read_exact_at(&mut image, start)?;
    ElfFile::from_bytes(Path::new(VDSO), image)
}

fn advice(module: &Module) -> String {
    let wanted = if module.build_id.is_empty() {
        "the recorded file, with its name and modification time,".into()
    } else {
        format!("the binary or debug file with build id {}", hex(&module.build_id))
    };
    format!("put {wanted} in a folder and pass --symbols DIR")
}

/// With links resolved, if the file is still there.
fn real_path(path: &Path) -> PathBuf {
    fs::canonicalize(path).or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into())
}

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
