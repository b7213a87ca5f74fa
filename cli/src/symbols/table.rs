//! The functions in a module's symbol tables, by address.

use std::cmp::Reverse;
use std::ops::Range;

use anyhow::Result;
use object::{Object, ObjectSymbol, SymbolKind};

use super::elf_file::ElfFile;
use super::plt;
use crate::input::allowance::Allowance;

pub struct FunctionSymbol {
    pub start: u64,
    pub end: u64,
    /// Without one, it covers its first byte.
    pub has_size: bool,
    /// Weak or hidden, as a function is that many units have a copy of.
    pub may_be_inline: bool,
    is_local: bool,
    pub name: Vec<u8>,
}

#[derive(Default)]
pub struct SymbolTable {
    /// By start, then the longer first, and then the better name.
    functions: Vec<FunctionSymbol>,
    /// For each function, the furthest end of it and those before: ranges can nest.
    reach: Vec<u64>,
}

impl SymbolTable {
    /// Symbols can share their text, so there is an allowance for it.
    pub fn read(files: &[ElfFile], embedded: &[ElfFile], text: &mut Allowance) -> Result<Self> {
        let mut table = Self::default();
        for file in files.iter().chain(embedded) {
            table.add_symbols(file, text)?;
        }
        table.sort();
        let mut stubs = Vec::new();
        for file in files {
            for (Range { start, end }, name) in plt::stubs(file, &table) {
                text.spend(name.len())?;
                let name = [name, b"@plt"].concat();
                stubs.push(FunctionSymbol {
                    start,
                    end,
                    has_size: true,
                    may_be_inline: false,
                    is_local: true,
                    name,
                });
            }
        }
        table.functions.extend(stubs);
        table.sort();
        Ok(table)
    }

    /// The symbols of the innermost function whose range holds `address`, the best name first.
    pub fn at(&self, address: u64) -> &[FunctionSymbol] {
        let after = self.functions.partition_point(|function| function.start <= address);
        let last = (0..after)
            .rev()
            .take_while(|&index| self.reach[index] > address)
            .find(|&index| self.functions[index].end > address);
        let Some(last) = last else { return &[] };
        let bounds = |function: &FunctionSymbol| (function.start, Reverse(function.end));
        let first = self.functions.partition_point(|it| bounds(it) < bounds(&self.functions[last]));
        &self.functions[first..=last]
    }

    pub fn starting_at(&self, address: u64) -> &[FunctionSymbol] {
        let rest = &self.functions[self.functions.partition_point(|it| it.start < address)..];
        &rest[..rest.partition_point(|function| function.start == address)]
    }

    fn add_symbols(&mut self, file: &ElfFile, text: &mut Allowance) -> Result<()> {
        let object = file.object();
        let mask = file.address_mask();
        for symbol in object.symbols().chain(object.dynamic_symbols()) {
            // Hand-written assembly often gives a size and no type.
            let is_code = symbol.kind() == SymbolKind::Text
                || symbol.kind() == SymbolKind::Unknown && symbol.size() > 0;
            let versioned = symbol.name_bytes().unwrap_or_default();
            text.spend(versioned.len())?;
            let name = versioned.split(|&byte| byte == b'@').next().unwrap_or_default();
            if is_code && symbol.section_index().is_some() && !name.is_empty() {
                let start = symbol.address() & mask;
                let end = start.saturating_add(symbol.size().max(1));
                let (has_size, is_local, name) =
                    (symbol.size() > 0, symbol.is_local(), name.into());
                let is_hidden = symbol.flags().elf_visibility() == Some(object::elf::STV_HIDDEN);
                let may_be_inline = symbol.is_weak() || is_hidden;
                self.functions.push(FunctionSymbol {
                    start,
                    end,
                    has_size,
                    may_be_inline,
                    is_local,
                    name,
                });
            }
        }
        Ok(())
    }

    /// Of a function's aliases, the one that callers most likely wrote comes first.
    fn sort(&mut self) {
        fn order(f: &FunctionSymbol) -> impl Ord {
            let underscores = f.name.iter().take_while(|&&byte| byte == b'_').count();
            (f.start, Reverse(f.end), f.is_local, underscores, f.name.len(), &f.name)
        }
        self.functions.sort_unstable_by(|a, b| order(a).cmp(&order(b)));
        self.functions.dedup_by(|a, b| (a.start, a.end, &a.name) == (b.start, b.end, &b.name));
        let ends = self.functions.iter().scan(0, |furthest, function| {
            *furthest = function.end.max(*furthest);
            Some(*furthest)
        });
        self.reach = ends.collect();
    }
}
