//! The ART tracer's view of Android's runtime: its JIT code and its dex files.
//!
//! `descriptor` reads the two lists that ART publishes for debuggers, `list` keeps our copies of them,
//! and `dex` names bytecode. `compiled` reads a frame of machine code through ART's stack maps, on the
//! releases that `version` knows. `remote` asks for all this, and `stack` puts it together.

mod art_method;
mod bit_table;
mod code_info;
#[cfg(all(test, target_arch = "x86_64", target_os = "linux"))]
mod code_info_tests;
mod code_search;
mod compiled;
mod descriptor;
mod dex;
#[cfg(all(test, target_arch = "x86_64", target_os = "linux"))]
mod dex_tests;
mod inlining;
mod list;
mod method;
mod position;
mod quick_frame;
pub(crate) mod stack;
mod version;

use std::ops::Range;

use stackbeat_sampler::unwind::isa::Isa;
use stackbeat_sampler::unwind::{Image, Memory};
use stackbeat_sampler::{Nanos, ensure, now_ns};

use crate::tracee::ReadError::{self, Damaged};
use crate::tracee::debug_info::DebugInfo;
use crate::tracee::elf::{ReadAt, Sections};
use crate::tracee::live::ThisProcess;
use crate::tracee::maps::Region;
use crate::tracee::{Tracee, files};
use compiled::CompiledFrames;
pub(crate) use compiled::{CodeOrigin, CompiledFrame, FrameQuery};
use descriptor::{DebugDescriptor, ListEntry};
use dex::Dex;
use inlining::DexFiles;
use list::{DebugList, FileContents, Inspection};
pub(crate) use method::JavaMethod;
pub(crate) use quick_frame::invoke_stub_exit;
use version::OatVersion;

const SEARCH_AGAIN_AFTER_NS: Nanos = Nanos::from_millis(500);
/// How often a search starts again because the entry that it found has gone.
const MAX_ATTEMPTS: usize = 4;

#[derive(Default)]
pub(crate) struct Art {
    /// Where `libart.so` lies. Empty until it is found.
    library: Range<u64>,
    /// `None` while no oat file has been found.
    version: Option<OatVersion>,
    next_search_ns: Nanos,
    code: DebugList,
    dex: DebugList,
    dex_changes_told: u64,
    compiled: CompiledFrames,
    /// When the stack was taken that is being walked.
    time_ns: Nanos,
}

/// An entry of the JIT's list, until the next search.
#[derive(Clone)]
pub(crate) struct JitCode {
    place: usize,
    pub covers: Range<u64>,
    /// Tells it from all other entries.
    pub id: u64,
}

/// Lends a reader of the entry's file.
fn with_file<T>(tracee: &mut Tracee, entry: &ListEntry, action: impl FnOnce(ReadAt) -> T) -> T {
    tracee.forget_copies();
    action(&mut |offset, bytes| {
        ensure!(offset + bytes.len() as u64 <= entry.file_bytes, Damaged);
        Ok(tracee.fill(entry.file + offset, bytes)?)
    })
}

fn inspect_code(tracee: &mut Tracee, entry: &ListEntry) -> Inspection {
    let covers = with_file(tracee, entry, |read| match Sections::read(read)?.code {
        // On Android 9 only the packed file inside tells the code's addresses.
        code if code.is_empty() => DebugInfo::read(read, true).map(|info| info.code()),
        code => Ok(code),
    });
    Ok((covers?, FileContents::UnreadCode))
}

fn inspect_dex(tracee: &mut Tracee, entry: &ListEntry) -> Inspection {
    let dex = Dex::at(&mut (tracee as &mut dyn Memory), entry.file).ok_or(Damaged)?;
    Ok((dex.data.clone(), FileContents::Dex(dex)))
}

/// Whether this process runs an ART whose Java stacks the ART tracer can follow: by the stack maps, or
/// else by debug info. Android 9 gives a release app none for its JIT code.
pub fn has_art() -> bool {
    const ANDROID_10: u32 = 170;
    let (mut art, source) = (Art::default(), Box::new(ThisProcess::open()));
    let tracee = &mut Tracee::new(Isa::HOST, source);
    art.begin_walk(tracee, Nanos::ZERO);
    art.code.has_known_version(tracee)
        && art.dex.has_known_version(tracee)
        && art.version.is_some_and(|version| {
            version.layout().is_some() || (version.0 >= ANDROID_10 && has_all_debug_info(tracee))
        })
}

/// Whether this process's ART can be asked for a stack with no risk that it aborts.
pub fn can_pause_threads_safely() -> bool {
    let tracee = &mut Tracee::new(Isa::HOST, Box::new(ThisProcess::open()));
    tracee.reread_maps();
    OatVersion::of_process(tracee).is_some_and(OatVersion::gives_up_on_a_pause)
}

/// Whether each oat file that holds code describes it.
fn has_all_debug_info(tracee: &mut Tracee) -> bool {
    version::oat_files(tracee).into_iter().all(|start| {
        let sections =
            files::open(tracee, start).and_then(|mut read| Sections::read(&mut read).ok());
        sections.is_none_or(|it| {
            it.code.is_empty() || !it.gnu_debugdata.is_empty() || !it.debug_frame.is_empty()
        })
    })
}

/// ART lists JIT code only if it makes mini debug info, so only its mapping's name always tells.
pub(crate) fn is_jit_cache(region: &Region) -> bool {
    let has =
        |name: &&[u8]| files::file_name(&region.path).windows(name.len()).any(|part| part == *name);
    let names: [&[u8]; 3] = [b"jit-code-cache", b"jit-cache", b"jit-zygote-cache"];
    region.is_executable && names.iter().any(has)
}

impl Art {
    pub fn begin_walk(&mut self, tracee: &mut Tracee, time_ns: Nanos) {
        // A thread that stands still has no time of its own.
        self.time_ns = time_ns.min(now_ns());
        if self.version.is_none() && self.time_ns >= self.next_search_ns {
            self.next_search_ns = self.time_ns + SEARCH_AGAIN_AFTER_NS;
            if !self.has_library() {
                let searched = self.find_descriptors(tracee);
                tracee.shortage.note(searched);
            }
            self.version = self.has_library().then(|| OatVersion::of_process(tracee)).flatten();
        }
    }

    fn has_library(&self) -> bool {
        !self.library.is_empty()
    }

    /// Whether the address is in ART's own native code.
    pub fn is_runtime(&self, address: u64) -> bool {
        self.library.contains(&address)
    }

    /// If dex files have come or gone since the last call: a word that will change when the next one
    /// comes, and its value now.
    pub fn take_dex_change(&mut self, tracee: &mut Tracee) -> Option<(u64, u64)> {
        ensure!(self.has_library());
        self.dex.update(tracee, self.time_ns, false, inspect_dex);
        let is_news =
            std::mem::replace(&mut self.dex_changes_told, self.dex.changes) != self.dex.changes;
        let head = is_news.then(|| self.dex.descriptor.head(tracee.isa.word_bytes()) & !7)?;
        Some((head, tracee.aligned_word(head)?))
    }

    /// Whether, since the last call, JIT code was met that is likely to be freed soon.
    pub fn take_passing_code(&mut self) -> bool {
        std::mem::take(&mut self.compiled.has_met_passing_code)
    }

    /// When ART last listed a dex file.
    pub fn newest_dex_ns(&self) -> Nanos {
        self.dex.files.first().map_or(Nanos::ZERO, |newest| newest.entry.time_ns)
    }

    pub fn has_loaded_code_since_sample(&self) -> bool {
        self.newest_dex_ns() > self.time_ns
    }

    /// Whether the JIT describes its code for debuggers.
    pub fn lists_jit_code(&self) -> bool {
        !self.code.span.is_empty()
    }

    /// The oat version, if it is one whose stack maps this release cannot read.
    pub fn unknown_version(&self) -> Option<u32> {
        self.version.filter(|version| version.layout().is_none()).map(|version| version.0)
    }

    pub fn can_follow_jit_code(&self) -> bool {
        self.lists_jit_code() || self.version.and_then(OatVersion::layout).is_some()
    }

    /// `None` if this ART's stack maps cannot be read.
    #[inline(never)]
    pub fn describe(&mut self, tracee: &mut Tracee, query: FrameQuery) -> Option<CompiledFrame> {
        let layout = self.version?.layout()?;
        self.dex.update(tracee, self.time_ns, false, inspect_dex);
        let (list, time_ns) = (&mut self.dex, self.time_ns);
        let dex = &mut DexFiles { list, tracee, layout, time_ns, newest_ns: Nanos::ZERO };
        Some(self.compiled.describe(dex, query))
    }

    /// Linker namespaces keep `dlsym` from the library, so this reads its file.
    fn find_descriptors(&mut self, tracee: &mut Tracee) -> Result<(), ReadError> {
        for place in 0..tracee.maps.0.len() {
            let region = &tracee.maps.0[place];
            let start = region.addresses.start;
            // A crash reporter may have mapped the whole file as data, so the image must hold code.
            if files::is_art_library(&region.path)
                && let Some(image) = Image::at(tracee, start)
                && tracee.maps.0[place..]
                    .iter()
                    .take_while(|region| region.addresses.start < image.end)
                    .any(|region| region.is_executable && region.path == tracee.maps.0[place].path)
            {
                self.library = image.start..image.end;
                let read = &mut files::open(tracee, start).ok_or(Damaged)?;
                let sections = Sections::read(read)?;
                let lists = [
                    (&mut self.code, "__jit_debug_descriptor"),
                    (&mut self.dex, "__dex_debug_descriptor"),
                ];
                for (list, name) in lists {
                    let address = sections.export(read, name)?.wrapping_add(image.bias);
                    list.descriptor = DebugDescriptor(address);
                }
                break;
            }
        }
        Ok(())
    }

    /// The entry for the code that was at the address when the stack was taken. `is_unknown` says
    /// that no module holds it. It is an error if the code should have had an entry.
    pub fn jit_code(
        &mut self,
        tracee: &mut Tracee,
        address: u64,
        is_unknown: bool,
    ) -> Result<Option<JitCode>, ReadError> {
        if !self.has_library() {
            return Ok(None);
        }
        let list = &mut self.code;
        for _ in 0..MAX_ATTEMPTS {
            list.update(tracee, self.time_ns, is_unknown, inspect_code);
            if !list.span.contains(&address) {
                return if is_unknown && list.is_damaged { Err(Damaged) } else { Ok(None) };
            }
            let mut has_gone = false;
            for place in 0..list.files.len() {
                let (entry, covers) = (list.files[place].entry, list.files[place].covers.clone());
                if !covers.contains(&address) {
                    continue;
                }
                // A younger entry may be of old code that ART has packed, but as well of new code.
                let earlier_name = (entry.time_ns > self.time_ns)
                    .then(|| list.retired_symbol(&mut tracee.shortage, address, self.time_ns));
                if earlier_name == Some(None) {
                    continue;
                }
                if matches!(list.files[place].file, FileContents::UnreadCode) {
                    let info = with_file(tracee, &entry, |read| DebugInfo::read(read, true));
                    if !list.still_holds(tracee, &entry) {
                        has_gone = true;
                        break;
                    }
                    let info = tracee.shortage.note(info).map(Box::new);
                    list.files[place].file = info.map_or(FileContents::Damaged, FileContents::Code);
                }
                // Packed entries have gaps.
                if let FileContents::Code(info) = &mut list.files[place].file
                    && (!info.has_several_symbols()
                        || tracee.shortage.note(info.describes(address)) == Some(true))
                    && earlier_name
                        .is_none_or(|name| tracee.shortage.note(info.symbol(address)) == Some(name))
                {
                    return Ok(Some(JitCode { place, covers, id: entry.time_ns.0 }));
                }
            }
            if !has_gone {
                break;
            }
        }
        if is_unknown { Err(Damaged) } else { Ok(None) }
    }

    pub fn debug_info(&mut self, code: &JitCode) -> Option<&mut DebugInfo> {
        self.code.files.get_mut(code.place)?.file.code()
    }

    /// What tells the dex file that holds the bytecode from all others.
    pub fn dex_id(&mut self, tracee: &mut Tracee, pc: u64) -> Option<Nanos> {
        ensure!(self.has_library());
        self.dex.update(tracee, self.time_ns, false, inspect_dex);
        let listed = self.dex.files.iter().find(|listed| listed.covers.contains(&pc))?;
        Some(listed.entry.time_ns).filter(|&listed_ns| listed_ns <= self.time_ns)
    }

    /// The method that holds the bytecode. Call after [`dex_id`](Self::dex_id).
    pub fn interpreted(
        &mut self,
        tracee: &mut Tracee,
        pc: u64,
        tells_line: bool,
    ) -> Option<JavaMethod> {
        let mut found = Vec::new();
        for place in 0..self.dex.files.len() {
            let listed = &mut self.dex.files[place];
            let (FileContents::Dex(dex), true) = (&mut listed.file, listed.covers.contains(&pc))
            else {
                continue;
            };
            let (memory, entry) = (&mut (tracee as &mut dyn Memory), listed.entry);
            if dex.prepare(memory).is_err() {
                listed.file = FileContents::Damaged;
                continue;
            }
            found.extend(dex.methods_at(memory, pc, tells_line)?);
            ensure!(self.dex.still_holds(tracee, &entry));
        }
        found.into_iter().reduce(JavaMethod::merge)
    }

    pub fn held_bytes(&self) -> usize {
        self.code.held_bytes() + self.dex.held_bytes()
    }

    /// Drops all that can be read again.
    pub fn release(&mut self) {
        // The search for ART's lists may have failed for lack of memory, so the next walk repeats it.
        if self.dex.descriptor.0 == 0 {
            (self.library, self.version, self.next_search_ns) = Default::default();
        }
        self.code.release();
        self.dex.release();
    }
}
