//! The files behind a process's modules, for what is not in their loaded segments.

use stackbeat_sampler::sys;
use stackbeat_sampler::unwind::{Image, Memory};

use super::ReadError::{self, Damaged};
use super::Tracee;
use super::elf::ReadAt;

/// Opens the ELF file whose header is mapped at the address, which may be inside an APK. `None` if
/// another file has taken its name.
pub(crate) fn open(
    tracee: &mut Tracee,
    header: u64,
) -> Option<impl FnMut(u64, &mut [u8]) -> Result<(), ReadError> + use<>> {
    let region = tracee.maps.at(header).filter(|region| region.path.starts_with(b"/"))?;
    let start = region.offset_of(header);
    let file = tracee.source.open_file(region)?;
    // ART renames an oat file away when it compiles a new one, whose first bytes may be the same.
    let is_same_file = region.inode == 0 || sys::status(file.0, c"").ok()?.st_ino == region.inode;
    let mut read = move |offset, bytes: &mut [u8]| {
        if file.read_at(start + offset, bytes) == Ok(bytes.len()) { Ok(()) } else { Err(Damaged) }
    };
    let (mut mapped, mut stored) = ([0; 64], [0; 64]);
    tracee.fill(header, &mut mapped).ok()?;
    read(0, &mut stored).ok()?;
    (mapped == stored && (is_same_file || has_build_id(tracee, header, &mut read))).then_some(read)
}

/// Whether the file has the mapped one's build id. Some file systems give a file two inode numbers.
fn has_build_id(tracee: &mut Tracee, header: u64, read: ReadAt) -> bool {
    let (mut mapped, mut stored) = ([0; 8], [0; 8]);
    Image::at(tracee, header).is_some_and(|image| {
        image.build_id_length >= 8
            && tracee.fill(image.build_id, &mut mapped).is_ok()
            && read(image.build_id.wrapping_sub(header), &mut stored).is_ok()
            && mapped == stored
    })
}

pub(crate) fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// Whether the path names ART's runtime, in its release or its debug build.
pub fn is_art_library(path: &[u8]) -> bool {
    let name = file_name(path);
    name.starts_with(b"libart.so") || name.starts_with(b"libartd.so")
}

/// Whether the path names a file that ART compiled. In ART's cache folder those end in `.dex`.
pub(crate) fn has_oat_name(path: &[u8]) -> bool {
    let mut extensions = file_name(path).split(|&byte| byte == b'.').skip(1);
    let of_art: [&[u8]; 3] = [b"oat", b"odex", b"dex"];
    extensions.any(|extension| of_art.iter().any(|start| extension.starts_with(start)))
}
