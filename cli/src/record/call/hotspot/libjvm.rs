//! Tells HotSpot from other JVMs, and what its release can do, by its `libjvm.so`.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use object::{Object, ObjectSymbol, ReadCache};
use stackbeat_engine::Maps;

use super::obstacle::Obstacle;
use crate::record::call::folder::FileSystem;

/// Several times the size of a release's library.
const MOST_BYTES: u64 = 256 << 20;

pub struct Libjvm {
    /// `None` if it has been deleted or replaced, as by an upgrade.
    file: Option<File>,
    /// JDK 8 may leave its threads without names that the kernel knows.
    pub is_before_jdk_9: bool,
}

/// The paths of the mapped files, each with whether it has been deleted.
pub fn mapped_files(maps: &Maps) -> impl Iterator<Item = (&Path, bool)> {
    let first_parts = maps.0.iter().filter(|it| it.file_offset == 0 && it.path.starts_with(b"/"));
    first_parts.map(|region| {
        let deleted = region.path.strip_suffix(b" (deleted)");
        (Path::new(OsStr::from_bytes(deleted.unwrap_or(&region.path))), deleted.is_some())
    })
}

pub fn maps_file_starting(maps: &Maps, start: &str) -> bool {
    let mut names = mapped_files(maps).filter_map(|(path, _)| path.file_name());
    names.any(|name| name.as_bytes().starts_with(start.as_bytes()))
}

impl Libjvm {
    /// `None` for a process that is no JVM.
    pub fn find(files: &FileSystem, maps: &Maps) -> Result<Option<Self>, Obstacle> {
        let Some((path, is_deleted)) = mapped_files(maps).find(|it| it.0.ends_with("libjvm.so"))
        else {
            return Ok(None);
        };
        let inner_path = files.inner_path(path).filter(|_| !is_deleted);
        let file = inner_path.and_then(|path| files.find(path).ok()?.open().ok());
        if maps_file_starting(maps, "libj9vm") || file.as_ref().is_some_and(|it| !is_hotspot(it)) {
            return Err(Obstacle("its JVM is not HotSpot, or lacks the attach mechanism".into()));
        }
        // It was lib/amd64/server/libjvm.so, and has been lib/server/libjvm.so since.
        let is_before_jdk_9 = path.ancestors().nth(2).is_some_and(|it| !it.ends_with("lib"));
        Ok(Some(Self { file, is_before_jdk_9 }))
    }

    /// Whether it is known to make its attach socket again. Older releases print a thread dump.
    pub fn restarts_listener(&self) -> bool {
        let mut bytes = Vec::new();
        let _ = self.file.as_ref().map(|mut file| {
            std::io::Seek::rewind(&mut file)?;
            file.take(MOST_BYTES).read_to_end(&mut bytes)
        });
        // The function's log message, and for JDK 8, which has none, its symbol.
        [&b"Restart Attach Listener"[..], b"AttachListener17check_socket_file"]
            .iter()
            .any(|mark| bytes.windows(mark.len()).any(|part| part == *mark))
    }
}

/// Only HotSpot exports this table. Its minimal build lacks both the table and the mechanism.
fn is_hotspot(file: &File) -> bool {
    let cache = ReadCache::new(file);
    let is_bounded = file.metadata().is_ok_and(|it| it.len() < 16 * MOST_BYTES);
    is_bounded
        && object::File::parse(&cache).is_ok_and(|elf| {
            elf.dynamic_symbols().any(|symbol| symbol.name() == Ok("gHotSpotVMStructs"))
        })
}
