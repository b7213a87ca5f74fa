//! The modules of a process that its stacks have met, and whether each is still there.

use std::ffi::CString;

use stackbeat_sampler::unwind::cfi::{GoTables, Row};
use stackbeat_sampler::unwind::frame_word::NativeFrame;
use stackbeat_sampler::unwind::isa::Isa;
use stackbeat_sampler::unwind::{Image, Memory, Registry};
use stackbeat_sampler::{Nanos, ensure, now_ns, sys};

use super::images::{FoundImage, ImageSearch};
use crate::tracee::debug_info::DebugInfo;
use crate::tracee::{ReadError, Tracee, files};

const LONGEST_BUILD_ID: u64 = 64;

/// `None` if the file cannot be opened.
type OpenedFile = Option<Result<Box<DebugInfo>, ReadError>>;

pub struct RemoteModule {
    /// Never reused, so what is cached for a module lapses with it.
    pub serial: u32,
    /// For a second mapping of some code, its start, end and bias are those of that mapping.
    pub image: Image,
    /// How far the code lies from where its tables say that it is.
    pub shift: u64,
    /// Where the file's header is.
    header: u64,
    /// The process's loader does not know of it, so its handlers give bare addresses.
    pub is_unlisted: bool,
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
    go_tables: Option<GoTables>,
}

#[derive(Default)]
pub struct Modules {
    known: Vec<RemoteModule>,
    last_serial: u32,
    walk: u64,
    search: ImageSearch,
}

impl Modules {
    pub fn begin_walk(&mut self) {
        self.walk += 1;
    }

    pub fn get(&self, index: usize) -> Option<&RemoteModule> {
        self.known.get(index)
    }

    pub fn mark_unlisted(&mut self, index: usize) {
        self.known.get_mut(index).into_iter().for_each(|module| module.is_unlisted = true);
    }

    pub fn unlisted(&self) -> impl Iterator<Item = &Image> {
        self.known.iter().filter(|module| module.is_unlisted).map(|module| &module.image)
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
            let seen = seen.or(tracee.source.has_ended().then_some(word));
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
        let found = self.search.find(tracee, address)?;
        let mut module = RemoteModule::register(tracee, registry, found)?;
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
            let mut read = files::open(tracee, module.header)?;
            Some(DebugInfo::read(&mut read, wants_symbols).map(Box::new))
        });
        Some(file.as_mut()?.as_deref_mut().map_err(|error| *error))
    }

    /// The row that the module's loaded tables have, of those that take some work to find.
    pub fn hidden_row(&mut self, tracee: &mut Tracee, index: usize, address: u64) -> Option<Row> {
        let RemoteModule { image, shift, ref mut go_tables, .. } = *self.known.get_mut(index)?;
        let (isa, mut memory) = (tracee.isa, tracee as &mut dyn Memory);
        let in_go = go_tables.get_or_insert_with(|| GoTables::find(isa, &mut memory, &image));
        in_go.row(isa, &mut memory, address).or_else(|| {
            ensure!(image.eh_frame_header == 0 && isa != Isa::Arm);
            let bias = image.bias.wrapping_sub(shift);
            let row = self.debug_info(tracee, index)?.ok()?.loaded_row(tracee, bias, address);
            tracee.shortage.note(row)?
        })
    }

    pub fn has_go(&self) -> bool {
        self.known.iter().any(|module| module.go_tables.is_some_and(|tables| tables.0 != 0))
    }

    pub fn held_bytes(&self) -> usize {
        let files = self.known.iter().filter_map(|module| module.file.as_ref()?.as_ref());
        files.flatten().map(|info| info.held_bytes()).sum()
    }

    pub fn forget_searches(&mut self) {
        self.search = ImageSearch::default();
        self.known.iter_mut().for_each(|module| module.go_tables = None);
    }

    /// Drops all that can be read again.
    pub fn release(&mut self) {
        self.known.iter_mut().for_each(|module| module.file = None);
    }
}

impl RemoteModule {
    fn register(
        tracee: &mut Tracee,
        registry: &dyn Registry,
        FoundImage { mut image, path, second_mapping }: FoundImage,
    ) -> Option<Self> {
        let mut build_id = vec![0; image.build_id_length.min(LONGEST_BUILD_ID) as usize];
        tracee.fill(image.build_id, &mut build_id).ok()?;
        let status = || sys::status(libc::AT_FDCWD, &CString::new(&*path).ok()?).ok();
        let modified_unix_ns =
            build_id.is_empty().then(status).flatten().map_or(0, sys::modified_unix_ns);
        // With no build id, the offset of the section headers is what differs most between files.
        let mut place = if build_id.len() >= 8 { image.build_id } else { image.start + 40 };
        let (header, mut shift) = (image.start, 0);
        if let Some((addresses, distance)) = second_mapping {
            (image.start, image.end) = (addresses.start, addresses.end);
            (image.bias, shift, place) = (image.bias.wrapping_add(distance), distance, image.start);
        }
        let id = registry.add_module([&path, &build_id, &modified_unix_ns.to_le_bytes()], &image);
        Some(Self {
            serial: 0,
            image,
            shift,
            header,
            is_unlisted: false,
            path,
            addend: id.map_or(0, |id| NativeFrame::addend(id, image.bias)),
            fingerprint: (place, tracee.word(place)?),
            confirmed_in: 0,
            certain_from_ns: Nanos::ZERO,
            file: None,
            go_tables: None,
        })
    }

    /// Whether ART compiled the module from Java.
    pub fn is_compiled_java(&self) -> bool {
        self.image.eh_frame_header == 0 && files::has_oat_name(&self.path)
    }
}
