//! Libraries inside zip files, such as APKs. A path names one as Android's loader does:
//! `base.apk!/lib/arm64-v8a/libgame.so`.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use flate2::bufread::DeflateDecoder;
use memmap2::Mmap;
use rawzip::{CompressionMethod, ZipArchive, ZipFileHeaderRecord, ZipSliceArchive};

use super::elf_file;
use crate::input::allowance::UNPACKED_BYTES;

const SEPARATOR: &[u8] = b"!/";
const EXTENSIONS: [&str; 4] = ["apk", "aar", "aab", "zip"];

/// Whether the file's name says that it is a zip file that may hold libraries.
pub fn is_named_as_one(path: &Path) -> bool {
    path.extension()
        .is_some_and(|found| EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

/// The zip file and the entry that `path` names, unless it names a plain file.
pub fn split(path: &Path) -> Option<(&Path, &[u8])> {
    let bytes = path.as_os_str().as_bytes();
    let at = bytes.windows(SEPARATOR.len()).rposition(|window| window == SEPARATOR)?;
    let archive = Path::new(OsStr::from_bytes(&bytes[..at]));
    (!path.exists()).then_some((archive, &bytes[at + SEPARATOR.len()..]))
}

/// The paths of the ELF files in a zip file, and of the entries too damaged to tell.
pub fn libraries(path: &Path) -> Result<Vec<PathBuf>> {
    let archive = open(path)?;
    let (mut entries, mut found) = (archive.entries(), Vec::new());
    // Entries can share their packed bytes, so a limit on each is not enough.
    let mut allowance = UNPACKED_BYTES.for_input(path.metadata()?.len());
    while let Some(entry) = entries.next_entry().context(DAMAGED)? {
        let mut magic = Vec::new();
        let start =
            contents(&archive, &entry).and_then(|data| Ok(data.take(4).read_to_end(&mut magic)?));
        let name = entry.file_path();
        if magic == object::elf::ELFMAG || start.is_err() && name.as_ref().ends_with(b".so") {
            let stated = entry.uncompressed_size_hint() as usize;
            // One that is past its own limit is never unpacked, and costs the others nothing.
            if UNPACKED_BYTES.for_input(entry.compressed_size_hint()).covers(stated)
                && start.is_ok()
            {
                allowance.spend(stated)?;
            }
            let whole = [path.as_os_str().as_bytes(), SEPARATOR, name.as_ref()].concat();
            found.push(OsStr::from_bytes(&whole).into());
        }
    }
    Ok(found)
}

/// The unpacked bytes of one entry.
pub fn read(path: &Path, name: &[u8]) -> Result<Vec<u8>> {
    let archive = open(path)?;
    let mut entries = archive.entries();
    while let Some(entry) = entries.next_entry().context(DAMAGED)? {
        if entry.file_path().as_ref() == name {
            let (packed, stated) = (entry.compressed_size_hint(), entry.uncompressed_size_hint());
            return elf_file::unpack(contents(&archive, &entry)?, packed, stated);
        }
    }
    bail!("the zip file has no such entry")
}

const DAMAGED: &str = "the zip file is damaged";

fn open(path: &Path) -> Result<ZipSliceArchive<Mmap>> {
    ZipArchive::from_slice(elf_file::map(path)?).context("it is not a zip file, or a damaged one")
}

/// Reading this to its end checks its size and checksum.
fn contents<'a>(
    archive: &'a ZipSliceArchive<Mmap>,
    entry: &ZipFileHeaderRecord,
) -> Result<impl Read + use<'a>> {
    let stored = archive.get_entry(entry.wayfinder()).context(DAMAGED)?;
    let unpacked: Box<dyn Read> = match entry.compression_method() {
        CompressionMethod::STORE => Box::new(stored.data()),
        CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(stored.data())),
        _ => bail!("it is packed by another method than deflate"),
    };
    Ok(stored.verifying_reader(unpacked))
}
