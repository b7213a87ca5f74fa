//! Names addresses: from DWARF, then the symbol tables, then PLT stubs.

mod archive;
mod demangle;
mod dwarf;
mod elf_file;
mod locate;
pub mod mapping;
mod plt;
mod supplied;
mod table;

use std::collections::BTreeMap;
use std::iter::zip;
use std::path::PathBuf;

use anyhow::Result;
use rustc_hash::FxHashMap;
use stackbeat_format::read::Trace;
use stackbeat_format::{Module, SourceFrame};

use self::elf_file::ElfFile;
use self::locate::{Locator, as_path};
use self::table::SymbolTable;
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
    pub module: Module,
    /// The functions at each address, outermost first: `None` until a file has been consulted, and
    /// empty if that had no name for it.
    pub symbols: BTreeMap<u64, Option<Vec<SourceFrame>>>,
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
    pub fn want(&mut self, trace: &Trace, key @ (module, address): (u64, u64)) -> usize {
        let module = &trace.modules[&module];
        let identity = if module.build_id.is_empty() {
            BinaryKey::File { path: module.path.clone(), modified_unix_ns: module.modified_unix_ns }
        } else {
            BinaryKey::BuildId(module.build_id.clone())
        };
        let position = *self.positions.entry(identity).or_insert_with(|| {
            self.list.push(Binary { module: module.clone(), symbols: BTreeMap::new() });
            self.list.len() - 1
        });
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
        let locator = Locator::new(&search.places)?;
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
}

impl Binary {
    /// Whether ART compiled it from Java. In ART's cache such a file is named after its dex file.
    pub fn holds_java(&self) -> bool {
        [".oat", ".odex", ".dex"].iter().any(|ending| self.module.path.ends_with(ending.as_bytes()))
    }

    fn resolve(&mut self, locator: &Locator) -> Vec<String> {
        let is_named = |frames: &Option<Vec<_>>| frames.as_ref().is_some_and(|f| !f.is_empty());
        if self.symbols.values().all(is_named) {
            return Vec::new();
        }
        let mut problems = Vec::new();
        let files = locator.find(&self.module, &mut problems);
        if files.is_empty() {
            // A symbolized trace has had its answer, even where that was "no name".
            return if self.symbols.values().all(Option::is_some) { Vec::new() } else { problems };
        }
        let unnamed = self.symbols.iter().filter(|(_, frames)| !is_named(frames));
        let addresses: Vec<u64> = unnamed.map(|(&address, _)| address).collect();
        match self.look_up(&addresses, &files, locator, &mut problems) {
            Ok(found) => self.symbols.extend(zip(addresses, found.into_iter().map(Some))),
            Err(cause) => problems.push(format!("no symbols ({cause:#})")),
        }
        problems
    }

    /// Fails only if the names are past their limit.
    fn look_up(
        &self,
        addresses: &[u64],
        files: &[ElfFile],
        locator: &Locator,
        problems: &mut Vec<String>,
    ) -> Result<Vec<Vec<SourceFrame>>> {
        let file_bytes: usize = files.iter().map(|file| file.bytes().len()).sum();
        let allowance = || SYMBOL_TEXT.for_input(file_bytes as u64);
        let table = SymbolTable::read(files, &mut allowance(), problems)?;
        let mut mangled = allowance();
        let from_dwarf = dwarf::look_up(files, locator, addresses, &mut mangled, problems);
        mangled.check()?;
        let readable = if self.holds_java() { demangle::java } else { demangle::readable };
        let mut demangled = allowance();
        let named = addresses.iter().zip(from_dwarf).map(|(&address, frames)| {
            let frames = combine(frames, table.name_at(address), readable);
            // A profile gives each frame a copy of the module's path.
            let text = frames.iter().map(|frame| frame.function.len() + self.module.path.len());
            demangled.spend(text.sum()).map(|()| frames)
        });
        named.collect()
    }
}

/// Names `addresses` from the `bytes` of a module whose file is gone, and from local debug files.
/// The caller vouches for the bytes. This draws nothing and never uses the network.
#[allow(dead_code)]
pub fn name_from_bytes(
    module: &Module,
    bytes: impl AsRef<[u8]> + 'static,
    addresses: &[u64],
) -> Result<Vec<Vec<SourceFrame>>> {
    let locator = Locator::new(&[])?;
    let files = locator.with_debug_files(ElfFile::from_bytes(as_path(&module.path), bytes)?);
    let binary = Binary { module: module.clone(), symbols: BTreeMap::new() };
    binary.look_up(addresses, &files, &locator, &mut Vec::new())
}

/// Settles the name of the outermost function, and makes all `readable`.
fn combine(
    mut frames: Vec<SourceFrame>,
    symbol: Option<&[u8]>,
    readable: fn(&[u8]) -> Vec<u8>,
) -> Vec<SourceFrame> {
    if let Some(symbol) = symbol {
        if frames.is_empty() {
            frames.push(SourceFrame::default());
        }
        // Where DWARF has only a plain name, the symbol says more: it has the namespace of a static
        // C++ function, and it is `malloc` where DWARF has `__GI___libc_malloc`.
        if !demangle::is_mangled(&frames[0].function) {
            frames[0].function = symbol.to_vec();
        }
    }
    frames.retain(|frame| !frame.function.is_empty());
    for frame in &mut frames {
        frame.function = readable(&frame.function);
    }
    frames
}
