//! Names the addresses of traces: `locate` finds each module's files, and `lookup` reads them.

mod addresses;
mod archive;
mod debuginfod;
mod demangle;
mod dwarf;
mod elf_file;
mod folded;
mod go;
mod locate;
mod lookup;
pub mod mapping;
mod plt;
mod supplied;
mod table;
mod unwind_entries;

use std::collections::BTreeMap;
use std::iter::zip;
use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use stackbeat_format::read::PackedTrace;
use stackbeat_format::{Module, SourceFrame};

use self::debuginfod::Debuginfod;
use self::elf_file::ElfFile;
use self::locate::{Locator, as_path};
use self::lookup::ModuleFiles;
use crate::input::allowance::SYMBOL_TEXT;
use crate::progress;
use crate::text::{file_name, printable};

/// The option shared by every command that looks up symbols.
#[derive(clap::Args)]
pub struct SymbolSearch {
    /// Also look for binaries and debug files under DIR, or in an APK, AAR or zip file; may be repeated
    #[arg(long = "symbols", value_name = "DIR")]
    places: Vec<PathBuf>,
}

/// One binary, and what is known of the addresses sampled in it.
pub struct Binary {
    /// It knows where the functions start that have no name.
    pub module: Module,
    /// The functions at each address, outermost first: `None` until a file has been consulted, and
    /// empty if that had no name for it.
    pub symbols: BTreeMap<u64, Option<Vec<SourceFrame>>>,
    /// The addresses that have only the name of another address in their function.
    pub borrowed: FxHashSet<u64>,
}

/// The binaries of any number of traces. One build id is one binary, wherever it was loaded from.
#[derive(Default)]
pub struct Binaries {
    pub list: Vec<Binary>,
    positions: FxHashMap<BinaryKey, usize>,
}

#[derive(PartialEq, Eq, Hash)]
enum BinaryKey {
    BuildId(Vec<u8>),
    File { path: Vec<u8>, modified_unix_ns: u64 },
}

impl Binaries {
    /// Asks for the name of an address, unless the trace carries it. `key` is a frame's
    /// `symbol_key`. Returns the position of its binary in the list.
    pub fn want(&mut self, trace: &PackedTrace, key @ (module, address): (u64, u64)) -> usize {
        let module = &trace.modules[&module];
        let identity = if module.build_id.is_empty() {
            BinaryKey::File { path: module.path.clone(), modified_unix_ns: module.modified_unix_ns }
        } else {
            BinaryKey::BuildId(module.build_id.clone())
        };
        let position = *self.positions.entry(identity).or_insert_with(|| {
            let (symbols, borrowed) = Default::default();
            self.list.push(Binary { module: module.clone(), symbols, borrowed });
            self.list.len() - 1
        });
        if let Some(start) = module.function_at(address) {
            self.list[position].module.add_function(start, address);
        }
        let known = self.list[position].symbols.entry(address).or_default();
        if let Some(carried) = trace.symbols.get(&key)
            && known.as_ref().is_none_or(Vec::is_empty)
        {
            *known = Some(carried.clone());
        }
        position
    }

    /// Names every wanted address, opening each binary once. Returns warnings.
    pub fn resolve(&mut self, search: &SymbolSearch) -> Result<Vec<String>> {
        let locator = Locator::new(&search.places, Some(Debuginfod::from_environment()))?;
        let bar = progress::bar("Finding symbols", self.list.len() as u64);
        let mut warnings = Vec::new();
        for binary in &mut self.list {
            let path = printable(&binary.module.path);
            bar.set_message(file_name(&path).to_owned());
            let problems = binary.resolve(&locator);
            warnings.extend(problems.iter().map(|problem| format!("{path}: {problem}")));
            bar.inc(1);
        }
        Ok([locator.into_warnings(), warnings].concat())
    }

    /// Names the addresses in the binaries whose paths are chosen, as far as this machine's files
    /// do. It draws nothing, and never uses the network.
    pub fn resolve_locally(&mut self, is_chosen: impl Fn(&str) -> bool) {
        let Ok(locator) = Locator::new(&[], None) else { return };
        for binary in self.list.iter_mut().filter(|it| is_chosen(&printable(&it.module.path))) {
            binary.resolve(&locator);
        }
    }
}

impl Binary {
    pub fn holds_java(&self) -> bool {
        lookup::holds_java(&self.module)
    }

    fn resolve(&mut self, locator: &Locator) -> Vec<String> {
        let is_named = |frames: &Option<Vec<_>>| frames.as_ref().is_some_and(|f| !f.is_empty());
        if self.symbols.values().all(is_named) {
            return Vec::new();
        }
        let mut problems = Vec::new();
        let files = locator.find(&self.module, &mut problems);
        if files.is_empty() {
            self.borrow_names();
            // A symbolized trace has had its answer, even where that was "no name".
            return if self.symbols.values().all(Option::is_some) { Vec::new() } else { problems };
        }
        let files = ModuleFiles::new(files, &mut problems);
        let unnamed = |binary: &Self| {
            let unnamed = binary.symbols.iter().filter(|(_, frames)| !is_named(frames));
            Vec::from_iter(unnamed.map(|(&address, _)| address))
        };
        let addresses = unnamed(self);
        match files.name(&self.module, &addresses, locator, &mut problems) {
            Ok(found) => self.symbols.extend(zip(addresses, found.into_iter().map(Some))),
            Err(cause) => problems.push(format!("no symbols ({cause:#})")),
        }
        let mut loose = unnamed(self);
        loose.retain(|&address| self.module.function_at(address).is_none());
        for (&address, start) in zip(&loose, files.function_starts(&loose, &mut problems)) {
            start.inspect(|&start| self.module.add_function(start, address));
        }
        problems
    }

    /// Gives each address that has no answer the name that the trace stores for its function.
    fn borrow_names(&mut self) {
        let path_bytes = self.module.path.len();
        let stored = self.symbols.values().flatten().flatten().map(|it| it.function.len() as u64);
        let mut text = SYMBOL_TEXT.for_input(stored.sum());
        let functions = self.symbols.iter_mut().chunk_by(|(at, _)| self.module.function_at(**at));
        for (_, addresses) in functions.into_iter().filter(|(start, _)| start.is_some()) {
            let (open, stored): (Vec<_>, Vec<_>) = addresses.partition(|(_, it)| it.is_none());
            let names = stored.iter().filter_map(|(_, frames)| frames.as_ref()?.first());
            // One unwind entry can cover several functions, as it covers all PLT stubs.
            let Ok(name) = names.map(|frame| &frame.function).all_equal_value() else { continue };
            for (&address, frames) in open.into_iter().filter(|_| !name.ends_with(b"@plt")) {
                if text.spend(name.len() + path_bytes).is_ok() {
                    *frames = Some(vec![SourceFrame::new(name, b"", 0)]);
                    self.borrowed.insert(address);
                }
            }
        }
    }
}

/// Names `addresses` from the `bytes` of a module whose file is gone, and from local debug files.
/// The caller vouches for the bytes. This draws nothing and never uses the network.
pub fn name_from_bytes(
    module: &Module,
    bytes: impl AsRef<[u8]> + 'static,
    addresses: &[u64],
) -> Result<Vec<Vec<SourceFrame>>> {
    let locator = Locator::new(&[], None)?;
    let files = locator.with_debug_files(ElfFile::from_bytes(as_path(&module.path), bytes)?);
    let ascending = Vec::from_iter(addresses.iter().copied().sorted_unstable().dedup());
    let problems = &mut Vec::new();
    let found = ModuleFiles::new(files, problems).name(module, &ascending, &locator, problems)?;
    let frames = |address| found[ascending.partition_point(|other| other < address)].clone();
    Ok(addresses.iter().map(frames).collect())
}
