//! The modules of a process, found through its maps, or else through its loader's list.

use std::ffi::CString;
use std::ops::Range;

use stackbeat_sampler::unwind::frame_word::NativeFrame;
use stackbeat_sampler::unwind::isa::Isa;
use stackbeat_sampler::unwind::{Image, Memory, Registry, loader};
use stackbeat_sampler::{Nanos, ensure, now_ns, sys};

use crate::tracee::debug_info::DebugInfo;
use crate::tracee::{ReadError, Tracee, files};

const DT_STRTAB: u64 = 5;
const DT_SONAME: u64 = 14;
const LONGEST_BUILD_ID: u64 = 64;
/// How many regions before its code a module's header can lie.
const MOST_SEGMENTS: usize = 8;
const MOST_REMEMBERED_REGIONS: usize = 64;

/// `None` if the file cannot be opened.
type OpenedFile = Option<Result<Box<DebugInfo>, ReadError>>;

pub struct RemoteModule {
    /// Never reused, so what is cached for a module lapses with it.
    pub serial: u32,
    pub image: Image,
    pub path: Vec<u8>,
    /// See [`NativeFrame::addend`].
    pub addend: u64,
    /// The address and value of a word that tells it from another module at the same place.
    fingerprint: (u64, u64),
    /// The walk in which it was last seen to be there.
    confirmed_in: u64,
    /// It replaced another module, so an older stack may have been in either.
    certain_from_ns: Nanos,
    /// `None` until it is needed.
    file: Option<OpenedFile>,
}

#[derive(Default)]
pub struct Modules {
    known: Vec<RemoteModule>,
    last_serial: u32,
    walk: u64,
    /// The main program, once it has been looked for.
    program: Option<Option<Image>>,
    /// Anonymous code with no library, such as a JIT's. A search for each frame would be slow.
    without_library: Vec<Range<u64>>,
}

impl Modules {
    pub fn begin_walk(&mut self) {
        self.walk += 1;
    }

    pub fn get(&self, index: usize) -> Option<&RemoteModule> {
        self.known.get(index)
    }

    /// The index, which holds until the next call, of the module that was at `address` at that time.
    pub fn find(
        &mut self,
        tracee: &mut Tracee,
        registry: &dyn Registry,
        address: u64,
        time_ns: Nanos,
    ) -> Option<usize> {
        let mut certain_from_ns = Nanos::ZERO;
        if let Some(index) = self.known.iter().position(|module| module.image.holds(address)) {
            let module = &mut self.known[index];
            let (place, word) = module.fingerprint;
            let seen =
                if module.confirmed_in == self.walk { Some(word) } else { tracee.word(place) };
            if seen != Some(word) {
                ensure!(tracee.reread_maps());
            }
            // If no code is there now, the stack was taken before the module went.
            let is_vacant = || tracee.maps.at(address).is_none_or(|region| !region.is_executable);
            if seen == Some(word) || is_vacant() {
                module.confirmed_in = self.walk;
                return (time_ns >= module.certain_from_ns).then_some(index);
            }
            self.known.swap_remove(index);
            certain_from_ns = now_ns();
        } else if tracee.maps.at(address).is_none_or(|region| !region.is_executable) {
            tracee.reread_maps();
        }
        let code = tracee.maps.at(address).filter(|region| region.is_executable)?;
        let (image, path) = match code.path.is_empty() || code.path.starts_with(b"[anon:") {
            true => self.anonymous_library(tracee, address)?,
            false => mapped_file_at(tracee, address)?,
        };
        let mut module = RemoteModule::register(tracee, registry, image, path)?;
        self.last_serial += 1;
        (module.serial, module.certain_from_ns) = (self.last_serial, certain_from_ns);
        let Image { start, end, .. } = module.image;
        self.known.retain(|old| old.image.end <= start || end <= old.image.start);
        self.known.push(module);
        (time_ns >= certain_from_ns).then_some(self.known.len() - 1)
    }

    /// The debug information of the module's file, which is read once. `None` if there is no file.
    pub fn debug_info(
        &mut self,
        tracee: &mut Tracee,
        index: usize,
    ) -> Option<Result<&mut DebugInfo, ReadError>> {
        let module = self.known.get_mut(index)?;
        let wants_symbols = module.is_compiled_java();
        let file = module.file.get_or_insert_with(|| {
            let mut read = files::open(tracee, module.image.start)?;
            Some(DebugInfo::read(&mut read, wants_symbols).map(Box::new))
        });
        Some(file.as_mut()?.as_deref_mut().map_err(|error| *error))
    }

    pub fn held_bytes(&self) -> usize {
        let files = self.known.iter().filter_map(|module| module.file.as_ref()?.as_ref());
        files.flatten().map(|info| info.held_bytes()).sum()
    }

    /// Drops all that can be read again.
    pub fn release(&mut self) {
        self.known.iter_mut().for_each(|module| module.file = None);
    }

    /// In 16 KB compatibility mode, Android's loader reads a library into anonymous memory, some 4 KiB
    /// pages from its start. The mapping's label is absent if the path is long, so only the loader's
    /// list tells the library's image and path.
    fn anonymous_library(&mut self, tracee: &mut Tracee, address: u64) -> Option<(Image, Vec<u8>)> {
        let region = tracee.maps.at(address)?.addresses.clone();
        ensure!(!self.without_library.contains(&region));
        let program = (*self.program.get_or_insert_with(|| find_program(tracee)))?;
        // The region is longer than its library, so a stray address in it proves nothing.
        let middle = region.start.midpoint(region.end);
        let Some(loaded) = loader::find_in_list(tracee, &program, address) else {
            if loader::find_in_list(tracee, &program, middle).is_none() {
                self.without_library.truncate(MOST_REMEMBERED_REGIONS - 1);
                self.without_library.insert(0, region);
            }
            return None;
        };
        let mut path = vec![0; libc::PATH_MAX as usize];
        Some((loaded.image, loaded.name(tracee, &mut path)?.to_vec()))
    }
}

fn find_program(tracee: &mut Tracee) -> Option<Image> {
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

/// The file's image and path.
fn mapped_file_at(tracee: &mut Tracee, address: u64) -> Option<(Image, Vec<u8>)> {
    let (code, regions) = (tracee.maps.at(address)?, tracee.maps.up_to(address));
    let (mut path, code_start) = (code.path.clone(), code.addresses.start);
    let same_file = regions.iter().rev().take(MOST_SEGMENTS).filter(|region| region.path == path);
    let starts: Vec<_> = same_file.map(|it| (it.addresses.start, it.file_offset)).collect();
    let (image, file_offset) = starts.into_iter().find_map(|(start, file_offset)| {
        // In a small file, a later segment can share its first page with the header.
        let is_first = |image: &Image| start != code_start || address < image.first_segment_end;
        let image = Image::at(tracee, start).filter(|it| it.holds(address) && is_first(it))?;
        Some((image, file_offset))
    })?;
    if file_offset != 0 {
        path.extend(place_in_archive(tracee, &image).unwrap_or_default());
    }
    Some((image, path))
}

impl RemoteModule {
    fn register(
        tracee: &mut Tracee,
        registry: &dyn Registry,
        image: Image,
        path: Vec<u8>,
    ) -> Option<Self> {
        let mut build_id = vec![0; image.build_id_length.min(LONGEST_BUILD_ID) as usize];
        tracee.fill(image.build_id, &mut build_id).ok()?;
        let status = || sys::status(libc::AT_FDCWD, &CString::new(&*path).ok()?).ok();
        let modified_unix_ns =
            build_id.is_empty().then(status).flatten().map_or(0, sys::modified_unix_ns);
        let id = registry.add_module([&path, &build_id, &modified_unix_ns.to_le_bytes()], &image);
        // With no build id, the offset of the section headers is what differs most between files.
        let place = if build_id.len() >= 8 { image.build_id } else { image.start + 40 };
        Some(Self {
            serial: 0,
            image,
            path,
            addend: id.map_or(0, |id| NativeFrame::addend(id, image.bias)),
            fingerprint: (place, tracee.word(place)?),
            confirmed_in: 0,
            certain_from_ns: Nanos::ZERO,
            file: None,
        })
    }

    /// Whether ART compiled the module from Java.
    pub fn is_compiled_java(&self) -> bool {
        self.image.eh_frame_header == 0 && files::has_oat_name(&self.path)
    }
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
