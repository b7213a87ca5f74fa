//! Where an address finds its module, its row of CFI, and the frame that it stands for.
//!
//! CFI comes from `.eh_frame` in the process's memory, or else from `debug_info`: that of a module's
//! file, or of an entry in ART's list of JIT code.

use stackbeat_format::NATIVE_TRACER;
use stackbeat_sampler::unwind::cfi::{Row, Saved};
use stackbeat_sampler::unwind::frame_word::{FunctionStart, NativeFrame};
use stackbeat_sampler::unwind::rule::Rule;
use stackbeat_sampler::unwind::{CallFrame, Memory};
use stackbeat_sampler::{Nanos, ensure};

use super::RemoteTarget;
use super::cache::{AddressFacts, FactCache};
use super::java::JavaState;
use crate::art::{self, Art, JavaMethod, JitCode};
use crate::remote::modules::{Modules, RemoteModule};
use crate::remote::registry::Finding;
use crate::tracee::debug_info::DebugInfo;
use crate::tracee::maps::Region;
use crate::tracee::{ReadError, Tracee, files};

/// Past this, all that was read from files is dropped, and read again as needed.
const MAX_HELD_BYTES: usize = 48 << 20;
/// Above all real addresses. A row's expressions appear here if they are not in the process's memory.
const DEBUG_INFO_WINDOW: u64 = 0x7f << 56;
/// The cache's owners are modules' serials, and with this bit the ids of ART's entries.
pub(super) const LISTED_BY_ART: u64 = 1 << 63;

/// What holds an address of code.
pub enum CodeOwner {
    Unknown,
    Module(usize),
    /// In a mapped file that cannot be read, so only its place in there is known.
    Unreadable,
    Jit(JitCode),
    /// ART compiled it, but its entry is gone, damaged or was never made.
    LostJit,
}

/// What is known of one process's code.
#[derive(Default)]
pub struct CodeTables {
    pub modules: Modules,
    /// Present if Java frames are wanted.
    pub art: Option<Box<Art>>,
    pub(super) cache: FactCache,
    may_have_grown: bool,
    pub(super) java: JavaState,
}

impl CodeTables {
    pub fn begin_walk(&mut self, tracee: &mut Tracee, time_ns: Nanos) {
        self.modules.begin_walk();
        let is_full = std::mem::take(&mut self.may_have_grown)
            && self.modules.held_bytes() + self.art.as_ref().map_or(0, |art| art.held_bytes())
                > MAX_HELD_BYTES;
        // A table that there was no memory for is remembered as unreadable, so it must be forgotten.
        let has_recovered = tracee.shortage.has_ended();
        if has_recovered {
            self.cache = FactCache::default();
        }
        if is_full || has_recovered {
            self.release();
        }
        if let Some(art) = &mut self.art {
            art.begin_walk(tracee, time_ns);
        }
    }

    /// After a read that failed by chance, which leaves a table remembered as absent.
    pub fn forget_findings(&mut self) {
        self.cache = FactCache::default();
        self.modules.forget_searches();
        self.release();
    }

    /// Drops all that was read from files.
    fn release(&mut self) {
        self.modules.release();
        self.art.iter_mut().for_each(|art| art.release());
    }
}

impl RemoteTarget<'_> {
    pub fn module(&self) -> Option<&RemoteModule> {
        let CodeOwner::Module(index) = self.code else { return None };
        self.tables.modules.get(index)
    }

    pub(super) fn find_owner(&mut self, address: u64) -> CodeOwner {
        // Finding that no module holds an address is slow, so the JIT's list comes first.
        let is_in_jit_cache = self.is_in_jit_cache(address);
        self.jit_code(address, is_in_jit_cache)
            .or(is_in_jit_cache.then_some(CodeOwner::LostJit))
            .or_else(|| {
                let (modules, time_ns) = (&mut self.tables.modules, self.thread.time_ns);
                modules.find(self.tracee, self.registry, address, time_ns).map(CodeOwner::Module)
            })
            .or_else(|| self.jit_code(address, true))
            // The search for a module may have read the maps again.
            .or_else(|| self.is_in_jit_cache(address).then_some(CodeOwner::LostJit))
            .unwrap_or_else(|| {
                let is_code = |it: &Region| it.is_executable && it.path.starts_with(b"/");
                let is_hidden = self.tracee.maps.at(address).is_some_and(is_code)
                    && self.tracee.byte(address).is_none();
                if is_hidden { CodeOwner::Unreadable } else { CodeOwner::Unknown }
            })
    }

    fn is_in_jit_cache(&self, address: u64) -> bool {
        self.tables.art.is_some() && self.tracee.maps.at(address).is_some_and(art::is_jit_cache)
    }

    fn jit_code(&mut self, address: u64, is_unknown: bool) -> Option<CodeOwner> {
        let code = self.tables.art.as_mut()?.jit_code(self.tracee, address, is_unknown);
        code.map_or(Some(CodeOwner::LostJit), |code| code.map(CodeOwner::Jit))
    }

    /// The word of a frame that is native, or that a symbol names as one Java method.
    pub(super) fn plain_word(&mut self, frame: CallFrame) -> u64 {
        let facts = self.facts();
        self.has_met_damage |= facts.is_damaged;
        if facts.java_frame != 0 {
            return facts.java_frame;
        }
        let addend = match self.code {
            CodeOwner::Unreadable => self.file_addend(self.address),
            _ => self.module().map(|module| module.addend),
        };
        NativeFrame::new(frame.pc, addend.unwrap_or(0), frame.is_return).0
    }

    /// A word of the process, or of an expression in the current row.
    pub(super) fn word_outside_copy(&mut self, address: u64) -> Option<u64> {
        if address >> 56 != DEBUG_INFO_WINDOW >> 56 {
            return self.tracee.aligned_word(address);
        }
        let word =
            self.debug_info()?.and_then(|info| info.aligned_word(address - DEBUG_INFO_WINDOW));
        self.tracee.shortage.note(word)
    }

    /// The frame of the method whose bytecode is at `pc`, by the interpreter's row. With no name, it
    /// is a place in a file.
    pub fn interpreted(&mut self, row: &Row, pc: u64) -> Option<u64> {
        let (tracee, tables, registry) = (&mut *self.tracee, &mut *self.tables, self.registry);
        // The switch interpreter always gives a method's start. Only its entry has so small a frame.
        let tells_line = row.cfa.expression.is_some() || row.cfa.offset > 16;
        let key = pc | u64::from(tells_line);
        let art = tables.art.as_mut()?;
        if let Some(owner) = art.dex_id(tracee, pc).map(|id| id.0 | LISTED_BY_ART) {
            let facts = tables.cache.get(owner, key).unwrap_or_else(|| {
                tables.may_have_grown = true;
                let mut facts = AddressFacts::NONE;
                facts.java_frame =
                    art.interpreted(tracee, pc, tells_line).map_or(0, |it| it.frame(registry));
                tables.cache.put(owner, key, facts, None)
            });
            if facts.java_frame != 0 {
                return Some(facts.java_frame);
            }
        }
        self.has_met_damage = true;
        // A place in a file is a native frame, which may be unwanted.
        ensure!(registry.channel.settings().traces(NATIVE_TRACER));
        if tracee.maps.at(pc).is_none() {
            tracee.reread_maps();
        }
        Some(NativeFrame::new(pc, self.file_addend(pc)?, false).0)
    }

    /// `None` if there is no file to read.
    #[inline(never)]
    pub fn debug_info(&mut self) -> Option<Result<&mut DebugInfo, ReadError>> {
        match &self.code {
            CodeOwner::Module(index) => self.tables.modules.debug_info(self.tracee, *index),
            CodeOwner::Jit(code) => self.tables.art.as_mut()?.debug_info(code).map(Ok),
            _ => None,
        }
    }

    #[inline(never)]
    pub(super) fn facts(&mut self) -> AddressFacts {
        let owner = match (&self.code, self.module()) {
            (_, Some(module)) => module.serial.into(),
            (CodeOwner::Jit(code), _) => code.id | LISTED_BY_ART,
            // With no row, a general rule ends the walk.
            (CodeOwner::LostJit, _) => return AddressFacts::LOST,
            // Generated code may change at any time.
            _ => return self.learn().0,
        };
        self.tables.cache.get(owner, self.address).unwrap_or_else(|| {
            self.tables.may_have_grown = true;
            let (facts, row) = self.learn();
            self.tables.cache.put(owner, self.address, facts, row)
        })
    }

    #[inline(never)]
    fn learn(&mut self) -> (AddressFacts, Option<Row>) {
        let (address, registry, mut facts) = (self.address, self.registry, AddressFacts::NONE);
        let follows_art = self.tables.art.is_some();
        let is_java = matches!(self.code, CodeOwner::Jit(_))
            || self.module().is_some_and(RemoteModule::is_compiled_java);
        let image = self.module().map(|module| module.image);
        let (header, bias) = image.map_or((0, 0), |image| (image.eh_frame_header, image.bias));
        let shift = self.module().map_or(0, |module| module.shift);
        let original = address.wrapping_sub(shift);
        let memory = &mut (self.tracee as &mut dyn Memory);
        let mut row =
            Row::find(memory, header, original).or_else(|| Row::scan(memory, header, original));
        // Arm's own tables spare us unpacking a file. But assembly, of which ART has much, is
        // described only in `.debug_frame`, while they say that it has no frame.
        let mut by_exidx = image.and_then(|image| image.exidx.row(memory, original));
        if let (None, false, &CodeOwner::Module(index)) = (&row, is_java, &self.code) {
            row = self.tables.modules.hidden_row(self.tracee, index, original);
        }
        row.iter_mut().chain(&mut by_exidx).for_each(|row| row.shift(shift, 0));
        let is_art = self.module().is_some_and(|it| files::is_art_library(&it.path));
        row = row.or(by_exidx.filter(|row| !is_art && row.return_address() != Saved::Unchanged));
        if self.is_in_art() {
            row = art::invoke_stub_exit(self.tracee, address).or(row);
        }
        if row.is_none() {
            let linked = address.wrapping_sub(bias);
            let mut read = |info: &mut DebugInfo| {
                row = info.row(linked)?;
                row.iter_mut().for_each(|row| row.shift(bias, DEBUG_INFO_WINDOW));
                if is_java && follows_art {
                    let method =
                        info.symbol(linked)?.map(|symbol| JavaMethod::from_symbol(&symbol));
                    facts.java_frame = method.map_or(0, |method| method.frame(registry));
                }
                Ok(())
            };
            let outcome = self.debug_info().map(|info| read(info?));
            facts.is_damaged =
                outcome.map_or(is_java, |outcome| self.tracee.shortage.note(outcome).is_none());
            row = row.or(by_exidx);
        }
        let addend = self.module().filter(|_| !is_java).map_or(0, |module| module.addend);
        let start = row.as_ref().and_then(|row| FunctionStart::of(row, address, addend));
        registry.found.borrow_mut().extend(start.map(Finding::FunctionStart));
        // ART's code keeps no frame pointer, so a guess would skip frames; a general rule with no row
        // ends the walk. And only a general rule has its dex pc looked for.
        let is_general = row.as_ref().map_or(is_java, |row| {
            follows_art && row.registers.iter().any(|saved| matches!(saved, Saved::IsExpression(_)))
        });
        facts.rule = match is_general {
            true => Rule::GENERAL,
            false => Rule::learn(self.tracee.isa, self.tracee, address, row.as_ref()),
        };
        (facts, row)
    }

    /// What turns the address into a frame that gives its mapped file, and its offset in there.
    #[inline(never)]
    fn file_addend(&self, address: u64) -> Option<u64> {
        let region = self.tracee.maps.at(address).filter(|region| !region.path.is_empty())?;
        let file = self.registry.channel.catalog().intern_module([&region.path, &[], &[0; 8]])?;
        Some(NativeFrame::addend(file, region.addresses.start.wrapping_sub(region.file_offset)))
    }
}
