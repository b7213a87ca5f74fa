//! Stores in the trace the names that a report could not look up, as their file is gone: deleted,
//! replaced, or never in the recorder's sight.
//!
//! Each sampled module's file is held while its processes live. Once its path no longer leads to it,
//! its addresses are named in batches, on a thread of their own, as reading DWARF can take seconds.

use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;

use rustc_hash::{FxHashMap, FxHashSet};
use stackbeat_engine::Sink;
use stackbeat_format::write::Entry;
use stackbeat_format::{Module, SourceFrame};
use stackbeat_sampler::{Nanos, now_ns};

use super::door::OfferedLibrary;
use super::held_file::{FileVersion, FoundFile, HeldFile};
use crate::symbols::name_from_bytes;

const CHECK_INTERVAL_NS: Nanos = Nanos::from_millis(500);
/// How long a file is held after its last process, since a script may remove a program that it has run.
const GRACE_NS: Nanos = Nanos::from_secs(2);
/// Naming rests for this many times as long as it has worked.
const REST_FOR_EACH_NS: u64 = 20;
/// As much as a report has, whose demanglers recurse.
const NAMER_STACK_BYTES: usize = 8 << 20;
/// Past either limit, the files that were wanted longest ago go.
const MOST_FILES: usize = 256;
const MOST_COST_BYTES: u64 = 512 << 20;

struct Hold {
    file: Arc<HeldFile>,
    pids: FxHashSet<u32>,
    /// When one of those was last seen alive, and when it was last sampled or offered.
    used_ns: Nanos,
    wanted_ns: Nanos,
}

#[derive(Default)]
struct SampledModule {
    module: Module,
    addresses: FxHashSet<u64>,
    unnamed: Vec<u64>,
    /// The living processes for which its file has been looked for.
    pids: FxHashSet<u32>,
    file: Option<Arc<HeldFile>>,
    is_gone: bool,
    was_sampled: bool,
    /// It stands for several files that have one path, and no build id or date.
    is_ambiguous: bool,
    first_version: Option<FileVersion>,
}

type Batch = Vec<(Module, Arc<HeldFile>, Vec<u64>)>;
/// By module and address.
type Names = Vec<(u64, u64, Vec<SourceFrame>)>;

#[derive(Default)]
pub struct StoredNames {
    modules: FxHashMap<u64, SampledModule>,
    holds: Vec<Hold>,
    checked_ns: Nanos,
    /// It also gives the time until which it has to rest.
    namer: Option<JoinHandle<(Names, Nanos)>>,
    resting_until_ns: Nanos,
}

impl StoredNames {
    pub fn take_library(&mut self, OfferedLibrary { pid, file }: OfferedLibrary) {
        let file = hold(&mut self.holds, file, pid);
        self.modules.values_mut().for_each(|sampled| sampled.consider(&file));
        self.let_go();
    }

    /// Notes that a process was sampled at that address.
    pub fn want(&mut self, pid: u32, module: &Module, address: u64) {
        let sampled = self.modules.entry(module.id).or_insert_with(|| {
            let Module { id, path, build_id, modified_unix_ns, .. } = module;
            let module = Module::new(*id, path, build_id, *modified_unix_ns);
            SampledModule { module, ..SampledModule::default() }
        });
        sampled.was_sampled = true;
        if sampled.addresses.insert(address) {
            sampled.unnamed.push(address);
        }
        if sampled.pids.insert(pid) {
            sampled.find_file(&self.holds, pid);
            sampled.file = sampled.file.take().map(|file| hold(&mut self.holds, file, pid));
        }
    }

    /// Call after each pass.
    pub fn tend(&mut self, sink: &mut dyn Sink) {
        if self.namer.as_ref().is_some_and(JoinHandle::is_finished) {
            self.await_namer(sink);
        }
        let now_ns = now_ns();
        if now_ns - self.checked_ns < CHECK_INTERVAL_NS {
            return;
        }
        self.checked_ns = now_ns;
        self.check_files(now_ns);
        if self.namer.is_none() && now_ns >= self.resting_until_ns {
            // A second file could yet turn up under a vague module's path.
            self.start_namer(|sampled| !sampled.is_vague());
        }
        self.let_go();
    }

    /// Stores all the names that are still missing.
    pub fn finish(&mut self, sink: &mut dyn Sink) {
        self.await_namer(sink);
        self.check_files(now_ns());
        self.start_namer(|_| true);
        self.await_namer(sink);
    }

    fn batch(&self, is_ready: fn(&SampledModule) -> bool) -> Batch {
        let due = self.modules.values().filter(|it| it.lacks_names() && is_ready(it));
        due.filter_map(|it| Some((it.module.clone(), it.file.clone()?, it.unnamed.clone())))
            .collect()
    }

    /// A panic over a damaged file ends only that thread. With none to be had, the addresses wait.
    fn start_namer(&mut self, is_ready: fn(&SampledModule) -> bool) {
        let (batch, start_ns) = (self.batch(is_ready), now_ns());
        let ids = Vec::from_iter(batch.iter().map(|(module, ..)| module.id));
        let work = move || (name(&batch), start_ns + REST_FOR_EACH_NS * (now_ns() - start_ns));
        let thread = std::thread::Builder::new().stack_size(NAMER_STACK_BYTES);
        self.namer = (!ids.is_empty()).then(|| thread.spawn(work).ok()).flatten();
        for id in ids.into_iter().filter(|_| self.namer.is_some()) {
            self.modules.entry(id).and_modify(|sampled| sampled.unnamed.clear());
        }
    }

    fn await_namer(&mut self, sink: &mut dyn Sink) {
        if let Some(Ok((names, rested_ns))) = self.namer.take().map(JoinHandle::join) {
            self.resting_until_ns = rested_ns;
            for &(module, address, ref frames) in &names {
                sink.write(&Entry::Symbol { module, address, frames });
            }
        }
    }

    fn check_files(&mut self, now_ns: Nanos) {
        let mut living = FxHashMap::default();
        let mut lives = |&pid: &u32| {
            *living.entry(pid).or_insert_with(|| Path::new(&format!("/proc/{pid}")).exists())
        };
        for held in self.holds.iter_mut().filter(|held| !held.pids.is_empty()) {
            held.pids.retain(&mut lives);
            held.used_ns = now_ns;
        }
        for sampled in self.modules.values_mut() {
            sampled.pids.retain(&mut lives);
            let (Some(file), module) = (&sampled.file, &sampled.module) else { continue };
            sampled.is_gone |= !file.is_at(&module.path) && FoundFile::at_path(module).is_none();
            if std::mem::take(&mut sampled.was_sampled) {
                let holds = self.holds.iter_mut().filter(|held| Arc::ptr_eq(&held.file, file));
                holds.for_each(|held| held.wanted_ns = now_ns);
            }
        }
    }

    fn let_go(&mut self) {
        self.holds.sort_by_key(|held| std::cmp::Reverse(held.wanted_ns));
        let (now_ns, mut cost_bytes, mut count) = (now_ns(), 0, 0);
        self.holds.retain(|held| {
            let is_own = |sampled: &&mut SampledModule| {
                sampled.file.as_ref().is_some_and(|file| Arc::ptr_eq(file, &held.file))
            };
            let mut users = Vec::from_iter(self.modules.values_mut().filter(is_own));
            let is_needed = now_ns - held.used_ns < GRACE_NS
                || !held.pids.is_empty()
                || users.iter().any(|sampled| sampled.lacks_names());
            let stays = is_needed && count < MOST_FILES && cost_bytes < MOST_COST_BYTES;
            if stays {
                (count, cost_bytes) = (count + 1, cost_bytes + held.file.cost_bytes());
            } else {
                users.iter_mut().for_each(|sampled| sampled.file = None);
            }
            stays
        });
    }
}

impl SampledModule {
    /// Whether only its path tells which file it is.
    fn is_vague(&self) -> bool {
        self.module.build_id.is_empty() && self.module.modified_unix_ns == 0
    }

    fn lacks_names(&self) -> bool {
        self.is_gone && !self.is_ambiguous && !self.unnamed.is_empty()
    }

    fn find_file(&mut self, holds: &[Hold], pid: u32) {
        holds.iter().for_each(|held| self.consider(&held.file));
        let (module, is_vague) = (&self.module, self.is_vague());
        // A vague module is only as good as each of its processes' claim to the one file.
        let is_its_own = |file: &Arc<HeldFile>| {
            let mut own = holds.iter().filter(|held| held.pids.contains(&pid));
            !is_vague || own.any(|held| Arc::ptr_eq(&held.file, file)) || file.is_mapped_by(pid)
        };
        // The vDSO is in no file.
        if self.file.as_ref().is_some_and(is_its_own) || !module.path.starts_with(b"/") {
            return;
        }
        let at_path = (!is_vague).then(|| FoundFile::at_path(module)).flatten();
        match at_path.or_else(|| FoundFile::in_process(module, pid)).and_then(FoundFile::hold) {
            Some(file) => self.consider(&file),
            None => self.is_ambiguous |= is_vague,
        }
    }

    /// Takes the file if it is the module's.
    fn consider(&mut self, file: &Arc<HeldFile>) {
        if file.identity.is_of(&self.module) {
            let first = *self.first_version.get_or_insert(file.identity.version);
            self.is_ambiguous |= self.is_vague() && first != file.identity.version;
            self.file.get_or_insert_with(|| Arc::clone(file));
        }
    }
}

/// Returns the file, or the equal one that is held already.
fn hold(holds: &mut Vec<Hold>, file: Arc<HeldFile>, pid: u32) -> Arc<HeldFile> {
    let now_ns = now_ns();
    let known = holds.iter().position(|held| held.file.identity.version == file.identity.version);
    let index = known.unwrap_or_else(|| {
        holds.push(Hold { file, pids: FxHashSet::default(), used_ns: now_ns, wanted_ns: now_ns });
        holds.len() - 1
    });
    holds[index].pids.insert(pid);
    Arc::clone(&holds[index].file)
}

/// A file that cannot be read leaves its addresses to the report, which says what to supply.
fn name(batch: &Batch) -> Names {
    let named = batch.iter().filter_map(|(module, file, addresses)| {
        let found = name_from_bytes(module, file.read()?, addresses).ok()?;
        Some(addresses.iter().zip(found).map(|(&address, frames)| (module.id, address, frames)))
    });
    named.flatten().collect()
}
