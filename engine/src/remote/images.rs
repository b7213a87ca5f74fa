//! Finds the ELF image whose code is at an address: through the maps, or else the loader's list.

use std::ops::Range;

use stackbeat_sampler::ensure;
use stackbeat_sampler::sys::DELETED_SUFFIX;
use stackbeat_sampler::unwind::isa::Isa;
use stackbeat_sampler::unwind::loader::{self, LoadedModule, ModuleKind};
use stackbeat_sampler::unwind::{Image, Memory};

use crate::tracee::Tracee;
use crate::tracee::maps::Region;

const DT_STRTAB: u64 = 5;
const DT_SONAME: u64 = 14;
/// How many regions before its code a module's header can lie.
const MOST_SEGMENTS: usize = 8;
const MOST_REMEMBERED_REGIONS: usize = 64;

pub struct FoundImage {
    pub image: Image,
    pub path: Vec<u8>,
    /// For code that is mapped a second time: its addresses, and how far they lie from the image's.
    pub second_mapping: Option<(Range<u64>, u64)>,
}

#[derive(Default)]
pub struct ImageSearch {
    /// The main program, once it has been looked for.
    program: Option<Option<Image>>,
    /// Code with no library, such as a JIT's. A search for each frame would be slow.
    without_library: Vec<Range<u64>>,
}

impl ImageSearch {
    pub fn find(&mut self, tracee: &mut Tracee, address: u64) -> Option<FoundImage> {
        let code = tracee.maps.at(address).filter(|region| region.is_executable)?.clone();
        let is_anonymous = code.path.is_empty() || code.path.starts_with(b"[anon:");
        let in_file = (!is_anonymous).then(|| match mapped_file_at(tracee, &code, address) {
            Some((whole, true)) => Some(whole),
            part => second_mapping(tracee, &code, address).or(part.map(|(part, _)| part)),
        });
        in_file.flatten().or_else(|| self.loaded_at(tracee, code.addresses, address))
    }

    /// For what the maps do not explain. A program can move its code to huge pages, and a tool can
    /// move a file's program headers. In 16 KB compatibility mode, Android's loader reads a library into
    /// anonymous memory, some 4 KiB pages from its start, with no label if the path is long.
    fn loaded_at(
        &mut self,
        tracee: &mut Tracee,
        region: Range<u64>,
        address: u64,
    ) -> Option<FoundImage> {
        ensure!(!self.without_library.contains(&region));
        let program = (*self.program.get_or_insert_with(|| find_program(tracee)))?;
        let found = |tracee: &mut Tracee, address| match program.holds(address) {
            true => Some(LoadedModule { image: program, kind: ModuleKind::Program }),
            false => loader::find_in_list(tracee, &program, address),
        };
        let Some(loaded) = found(tracee, address) else {
            // The region is longer than its library, so a stray address in it proves nothing.
            if found(tracee, region.start.midpoint(region.end)).is_none() {
                self.without_library.truncate(MOST_REMEMBERED_REGIONS - 1);
                self.without_library.insert(0, region);
            }
            return None;
        };
        let path = match path_of_data(tracee, &loaded.image) {
            Some(path) => path,
            None => loaded.name(tracee, &mut vec![0; libc::PATH_MAX as usize])?.to_vec(),
        };
        Some(FoundImage { image: loaded.image, path, second_mapping: None })
    }
}

/// A snapshot does not tell where the program is.
fn find_program(tracee: &mut Tracee) -> Option<Image> {
    if let [table @ (1..), count] = tracee.program_headers {
        return Image::with_table(tracee, table, count);
    }
    let regions = &tracee.maps.0;
    let starts_code = |&place: &usize| {
        let (first, mut segments) = (&regions[place], regions[place..].iter().take(MOST_SEGMENTS));
        first.file_offset == 0
            && first.path.starts_with(b"/")
            && segments.any(|region| region.is_executable && region.path == first.path)
    };
    let places = (0..regions.len()).filter(starts_code);
    let headers: Vec<u64> = places.map(|place| regions[place].addresses.start).collect();
    headers
        .into_iter()
        .find_map(|header| Image::at(tracee, header).filter(|it| loader::has_list(tracee, it)))
}

/// The image whose header is mapped just below the code, if that puts the code where it is; and
/// whether its unwind tables are in their place too.
fn mapped_file_at(tracee: &mut Tracee, code: &Region, address: u64) -> Option<(FoundImage, bool)> {
    let before = tracee.maps.up_to(address).iter().rev().take(MOST_SEGMENTS);
    let same_file = before.filter(|region| region.path == code.path);
    let starts: Vec<_> = same_file.map(|it| (it.addresses.start, it.file_offset)).collect();
    let (image, file_offset) = starts.into_iter().find_map(|(start, file_offset)| {
        let image = Image::at(tracee, start)?;
        is_in_place(tracee, (&image, file_offset), address).then_some((image, file_offset))
    })?;
    let tables = image.eh_frame_header;
    let is_whole = tables == 0 || is_in_place(tracee, (&image, file_offset), tables);
    // Huge pages have a file of their own, and can hold the header along with the code.
    let moved = code.path.ends_with(DELETED_SUFFIX).then(|| path_of_data(tracee, &image));
    let mut path = moved.flatten().unwrap_or_else(|| code.path.clone());
    if file_offset != 0 {
        path.extend(place_in_archive(tracee, &image).unwrap_or_default());
    }
    Some((FoundImage { image, path, second_mapping: None }, is_whole))
}

/// Whether the address maps the part of the file that the image, at that offset in it, has there.
fn is_in_place(tracee: &mut Tracee, (image, start): (&Image, u64), address: u64) -> bool {
    let offset = tracee.maps.at(address).and_then(|it| it.offset_of(address).checked_sub(start));
    offset.and_then(|offset| image.place_of(tracee, offset)).is_some_and(|it| it.0 == address)
}

fn path_of_data(tracee: &Tracee, image: &Image) -> Option<Vec<u8>> {
    tracee.maps.at(image.dynamic).filter(|data| data.inode != 0).map(|data| data.path.clone())
}

/// V8, for one, maps a part of its own file again, to have it near the code that it generates.
fn second_mapping(tracee: &mut Tracee, code: &Region, address: u64) -> Option<FoundImage> {
    let is_header = |it: &&Region| it.file_offset == 0 && it.path == code.path;
    let headers = tracee.maps.0.iter().filter(is_header).take(MOST_SEGMENTS);
    let headers: Vec<u64> = headers.map(|region| region.addresses.start).collect();
    let offset = code.offset_of(address);
    headers.into_iter().find_map(|header| {
        let image = Image::at(tracee, header)?;
        let (original, segment) = image.place_of(tracee, offset)?;
        // The first mapping of the code may have been moved to huge pages.
        let first =
            tracee.maps.at(original).filter(|it| it.is_executable && original != address)?;
        ensure!(first.path != code.path || first.offset_of(original) == offset);
        let start = address.saturating_sub(original - segment.start).max(code.addresses.start);
        let end = address.saturating_add(segment.end - original).min(code.addresses.end);
        let second_mapping = Some((start..end, address.wrapping_sub(original)));
        Some(FoundImage { image, path: code.path.clone(), second_mapping })
    })
}

/// What Android's loader adds to an APK's path for a library that it maps from inside.
fn place_in_archive(tracee: &mut Tracee, image: &Image) -> Option<Vec<u8>> {
    let strings = image.dynamic_value(tracee, DT_STRTAB)?;
    // glibc adds the bias in place, and bionic does not.
    let strings = if image.holds(strings) { strings } else { strings.wrapping_add(image.bias) };
    let name = strings.wrapping_add(image.dynamic_value(tracee, DT_SONAME)?);
    let mut place = Vec::from(match tracee.isa {
        Isa::X86_64 => "!/lib/x86_64/",
        Isa::Aarch64 => "!/lib/arm64-v8a/",
        Isa::Arm => "!/lib/armeabi-v7a/",
    });
    let letters = (0..255).map_while(|at| tracee.byte(name.wrapping_add(at)));
    place.extend(letters.take_while(|&letter| letter != 0));
    Some(place)
}
