//! Finds the path and build id by which a reader of the trace will find a module of this process.

use super::loader::{self, LoadedModule, ModuleKind};
use super::{Memory, Registry};
use crate::sys;
use crate::sys::text::Text;

pub const PATH_BYTES: usize = 4096;
const LONGEST_BUILD_ID: usize = 64;

/// Returns the module's id.
#[inline(never)]
pub fn register(
    registry: &dyn Registry,
    memory: &mut impl Memory,
    loaded: &LoadedModule,
) -> Option<u32> {
    let image = &loaded.image;
    let (mut name, mut path) = ([0; PATH_BYTES], [0; PATH_BYTES]);
    let mut path = Text::new(&mut path);
    find_path(loaded, loaded.name(memory, &mut name)?, &mut path);

    let mut build_id = [0; LONGEST_BUILD_ID];
    let build_id = build_id.get_mut(..image.build_id_length as usize).unwrap_or_default();
    memory.fill(image.build_id, build_id).ok()?;
    let file = build_id.is_empty().then(|| sys::status(libc::AT_FDCWD, path.as_c_str()).ok());
    let modified_unix_ns = file.flatten().map_or(0, sys::modified_unix_ns);

    registry.add_module([path.as_bytes(), build_id, &modified_unix_ns.to_le_bytes()], image)
}

/// The loader keeps no name for the program. A relative name means nothing after `chdir`, and that
/// of a descriptor nothing to another process. Without a build id only its path identifies a file,
/// so that must be the kernel's, which a walk from outside finds too.
fn find_path(loaded: &LoadedModule, name: &[u8], path: &mut Text) {
    let is_absolute = name.starts_with(b"/");
    let is_descriptor = name.starts_with(b"/proc/") || name.starts_with(b"/dev/fd/");
    let is_usable = is_absolute && !is_descriptor;
    // The kernel knows only the archive.
    let is_in_archive = name.windows(2).any(|pair| pair == b"!/");
    let is_enough = loaded.image.build_id_length != 0 || is_in_archive;
    if (is_usable && is_enough) || matches!(loaded.kind, ModuleKind::Vdso) {
        path.push(name);
        return;
    }
    let mut link = [0; 64];
    let mut link = Text::new(&mut link);
    let in_page = loader::page_bytes() - 1;
    let end = loaded.image.first_segment_end.wrapping_add(in_page);
    link.push(b"/proc/self/map_files/").push_number::<16>(loaded.image.start & !in_page);
    link.push(b"-").push_number::<16>(end & !in_page);
    let mut target = [0; PATH_BYTES];
    let mut follow = |link, may_be_deleted: bool| {
        let length = sys::read_link(libc::AT_FDCWD, link, &mut target).ok()?;
        let found = target
            .get(..length)
            .filter(|it| may_be_deleted || !it.ends_with(sys::DELETED_SUFFIX))?;
        path.push(found);
        Some(())
    };
    // A program that has moved its code to huge pages shows their nameless file there.
    let has_other_name = is_usable || (name.is_empty() && !loader::is_run_by_loader());
    if follow(link.as_c_str(), !has_other_name).is_some() {
        return;
    }
    if name.is_empty() {
        // Emulators know only the first name, and only the second outlasts the main thread.
        _ = follow(c"/proc/self/exe", true).or_else(|| follow(c"/proc/thread-self/exe", true));
    } else if !is_absolute && follow(c"/proc/thread-self/cwd", true).is_some() {
        path.push(b"/");
    }
    path.push(name);
}
