//! Functions whose code was identical, and that a compiler or linker folded into one.
//!
//! Their symbols share an address, but so do the aliases of one function. Two names are two functions
//! if they demangle differently, or if DWARF has a definition of each. Some linkers remove the
//! symbols of what they fold, and then only DWARF tells.

use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::demangle::{is_mangled, is_symbol_of, readable, stem};
use super::table::{FunctionSymbol, SymbolTable};
use crate::text::ELLIPSIS;

/// Hundreds of small functions can be one.
const MAX_NAMES_SHOWN: usize = 3;

/// What DWARF tells of folding.
#[derive(Default)]
pub struct Evidence {
    /// The doubtful names that have a definition of their own.
    pub defined: FxHashSet<Vec<u8>>,
    /// The start and name of each function with a wanted address. It may have no symbol.
    pub described: BTreeSet<(u64, Vec<u8>)>,
    /// Where the lines of different functions start. mold can leave no other trace of a folded one.
    pub with_rival_lines: FxHashSet<u64>,
}

/// The symbols that share a wanted address.
pub struct Aliases<'a> {
    table: &'a SymbolTable,
    /// By the function's start.
    shared: FxHashMap<u64, Vec<&'a [u8]>>,
    /// The names of which only DWARF can tell whether they are functions of their own.
    pub doubtful: FxHashSet<&'a [u8]>,
}

impl<'a> Aliases<'a> {
    pub fn at(addresses: &[u64], table: &'a SymbolTable) -> Self {
        let mut shared = FxHashMap::default();
        for symbols in addresses.iter().map(|&at| table.at(at)).filter(|it| it.len() > 1) {
            shared.entry(symbols[0].start).or_insert_with(|| names(symbols));
        }
        shared.retain(|_, names| names.len() > 1);
        let doubtful = shared.values().flatten().copied().filter(|it| !is_mangled(it)).collect();
        Self { table, shared, doubtful }
    }

    pub fn has_doubtful(&self, address: u64) -> bool {
        let names = self.table.at(address).first().and_then(|it| self.shared.get(&it.start));
        names.is_some_and(|names| names.iter().any(|name| !is_mangled(name)))
    }

    /// By their start, the folded functions.
    pub fn folded(&self, evidence: &Evidence) -> FxHashMap<u64, Folded<'a>> {
        let mut folded = FxHashMap::default();
        let at = |start| Folded { symbols: self.table.starting_at(start), names: BTreeSet::new() };
        for (&start, names) in &self.shared {
            let proven =
                names.iter().filter(|&&it| is_mangled(it) || evidence.defined.contains(it));
            folded.entry(start).or_insert(at(start)).names.extend(proven.map(|it| readable(it)));
        }
        for (start, described) in &evidence.described.iter().chunk_by(|(start, _)| *start) {
            let described = Vec::from_iter(described.filter(|(_, name)| !name.is_empty()));
            if described.len() > 1 {
                let functions = folded.entry(start).or_insert(at(start));
                let names = Vec::from_iter(described.iter().map(|(_, it)| functions.full_name(it)));
                functions.names.extend(names);
            }
        }
        folded.retain(|_, functions| functions.names.len() > 1);
        for &start in &evidence.with_rival_lines {
            folded.entry(start).or_insert(at(start));
        }
        folded
    }
}

/// Leaves out the names that a C library keeps for itself, since most of its functions have some.
fn names(symbols: &[FunctionSymbol]) -> Vec<&[u8]> {
    let names = symbols.iter().map(|symbol| stem(&symbol.name));
    BTreeSet::from_iter(names.filter(|name| !name.starts_with(b"__"))).into_iter().collect()
}

pub struct Folded<'a> {
    symbols: &'a [FunctionSymbol],
    /// Empty if the names of the others are lost.
    names: BTreeSet<Vec<u8>>,
}

impl Folded<'_> {
    /// As in `a|b`. First comes `described`, the function whose lines and inlined calls are shown.
    pub fn name(&self, described: &[u8]) -> Vec<u8> {
        let first = match described {
            [] => self.symbols.first().map(|symbol| readable(&symbol.name)),
            described => Some(self.full_name(described)),
        };
        let others = self.names.iter().filter(|&name| Some(name) != first.as_ref());
        let mut names = first.iter().chain(others).map(Vec::as_slice);
        let ellipsis = ELLIPSIS.to_string();
        let mut shown = Vec::from_iter(names.by_ref().take(MAX_NAMES_SHOWN));
        if names.next().is_some() || shown.len() == 1 {
            shown.push(ellipsis.as_bytes());
        }
        shown.join(&b'|')
    }

    /// Of the function that DWARF calls `described`.
    fn full_name(&self, described: &[u8]) -> Vec<u8> {
        let symbols = if is_mangled(described) { &[] } else { self.symbols };
        let symbol = symbols.iter().find(|symbol| is_symbol_of(&symbol.name, described));
        readable(symbol.map_or(described, |symbol| &symbol.name))
    }
}
