//! One program, built in every way, against `llvm-symbolizer` and against its own source.
//!
//! LLVM takes dropped code for live code and mixes up folded functions. So each of our answers must fit
//! the source and the symbol table, and must equal LLVM's wherever that fits them too.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use itertools::{Itertools, iproduct};
use object::{Object, ObjectSymbol, SymbolKind};

use crate::addr2line::{Frames, demangled, stored, theirs};
use crate::symbols::sample;
use support::{Folder, assert_at_least, root};

const SOURCES: &str = "cli/tests/programs/linked";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Compilation {
    compiler: &'static str,
    dwarf: u8,
    lto: bool,
    split: bool,
}

#[derive(Clone, Copy, Debug)]
struct Build {
    compilation: Compilation,
    linker: &'static str,
    drops: bool,
    folds: bool,
}

impl Compilation {
    fn command(self) -> String {
        let Self { compiler, dwarf, lto, split } = self;
        // GCC would fold functions by itself, before the linker could.
        let own = if compiler == "gcc" { "-fno-ipa-icf" } else { "" };
        let (lto, split) =
            (if lto { "-flto" } else { "" }, if split { "-gsplit-dwarf" } else { "" });
        format!("{compiler} -O2 -gdwarf-{dwarf} {own} {lto} {split}")
    }

    fn objects(self) -> Folder {
        let (folder, command) = (Folder::new(), self.command());
        folder.run(&format!(
            "cp $ROOT/{SOURCES}/* .
             {command} -ffunction-sections -c main.c far.c shapes.cpp
             {command} -c unused.c
             {command} -g0 -fno-lto -c vendor.c"
        ));
        folder
    }
}

impl Build {
    fn all() -> Vec<Self> {
        let both = [false, true];
        let compilations = iproduct!(["gcc", "clang"], [4, 5], both, both)
            .map(|(compiler, dwarf, lto, split)| Compilation { compiler, dwarf, lto, split });
        let builds = iproduct!(compilations, ["bfd", "gold", "lld", "mold"], both, both)
            .map(|(compilation, linker, drops, folds)| Self { compilation, linker, drops, folds });
        builds.filter(|build| !build.is_refused()).collect()
    }

    /// GNU ld has no code folding. With GCC's LTO, lld cannot read the objects, and GCC says that it
    /// does not support split DWARF.
    fn is_refused(&self) -> bool {
        let Compilation { compiler, lto, split, .. } = self.compilation;
        self.linker == "bfd" && self.folds
            || compiler == "gcc" && lto && (self.linker == "lld" || split)
    }

    fn link(&self, folder: &Folder) {
        let drops = if self.drops { "-Wl,--gc-sections" } else { "" };
        let folds = if self.folds { "-Wl,--icf=all" } else { "" };
        folder.run(&format!(
            "{} -ffunction-sections -fuse-ld={} -Wl,--build-id {drops} {folds} \
                 unused.o main.o far.o shapes.o vendor.o -o program",
            self.compilation.command(),
            self.linker
        ));
    }
}

/// The program's own functions by their addresses, each with all of its names.
fn functions(folder: &Folder, source: &Source) -> Vec<(Range<u64>, BTreeSet<String>)> {
    let bytes = folder.read("program");
    let file = object::File::parse(&*bytes).unwrap();
    let mut functions = BTreeMap::<_, BTreeSet<_>>::new();
    for symbol in file.symbols().filter(|it| it.kind() == SymbolKind::Text && it.size() > 0) {
        let bounds = (symbol.address(), symbol.address() + symbol.size());
        functions.entry(bounds).or_default().insert(demangled(symbol.name().unwrap()));
    }
    functions.retain(|_, names| names.iter().any(|name| source.defines(name)));
    functions.into_iter().map(|((start, end), names)| (start..end, names)).collect()
}

/// `perimeter` for `geometry::perimeter<3>(int)`.
fn identifier(name: &str) -> &str {
    name.split(['<', '(']).next().unwrap().rsplit([':', ' ']).next().unwrap()
}

/// By file and line: the function that the line belongs to, and its text.
struct Source(BTreeMap<(String, u32), (String, String)>);

impl Source {
    fn read() -> Self {
        let mut lines = BTreeMap::new();
        for file in ["main.c", "far.c", "vendor.c", "shapes.cpp"] {
            let text = std::fs::read_to_string(root().join(SOURCES).join(file)).unwrap();
            let mut function = "";
            for (number, line) in (1..).zip(text.lines()) {
                if !line.starts_with([' ', '}']) {
                    function = if line.ends_with(") {") { identifier(line) } else { "" };
                }
                lines.insert((file.into(), number), (function.into(), line.into()));
            }
        }
        Self(lines)
    }

    fn defines(&self, name: &str) -> bool {
        self.0.values().any(|(function, _)| function == identifier(name))
    }

    /// Whether each frame's line is in its function, and calls the next one.
    fn fits(&self, frames: &Frames) -> bool {
        frames.iter().enumerate().all(|(depth, (name, path, line))| {
            let place = (path.rsplit('/').next().unwrap().into(), *line);
            let callee = frames.get(depth + 1).map_or("", |(callee, ..)| identifier(callee));
            let fits = |(function, text): &(String, String)| {
                function == identifier(name) && text.contains(callee)
            };
            self.defines(name) && (*line == 0 || self.0.get(&place).is_some_and(fits))
        })
    }
}

#[derive(Debug, Default)]
struct Counts {
    builds: usize,
    addresses: usize,
    same_as_llvm: usize,
    folded: usize,
}

fn check(build: &Build, folder: &Folder, source: &Source, counts: &mut Counts) {
    build.link(folder);
    let functions = functions(folder, source);
    let addresses = Vec::from_iter(functions.iter().flat_map(|(range, _)| range.clone()));
    sample(folder, "program", &addresses);
    let ours = stored(folder, "t.sbt");
    // This is `llvm-symbolizer` under its other name.
    let llvm = theirs(folder, "llvm-addr2line", addresses.iter().copied());
    let (mut outermost, mut inlined) = (BTreeSet::new(), BTreeSet::new());
    for (range, symbols) in &functions {
        let distinct = Vec::from_iter(symbols.iter().filter(|name| source.defines(name)));
        let mut with_line = 0;
        for address in range.clone() {
            let (mut frames, mut expected) = (ours[&address].clone(), llvm[&address].clone());
            let told =
                format!("{build:?} at {address:#x} in {symbols:?}: {frames:?}, LLVM {expected:?}");
            let shown = Vec::from_iter(frames[0].0.split('|').map(String::from));
            // A linker may keep no symbol of a function that it folded into its twin.
            let is_twin = |name: &str| {
                build.folds
                    && (name == "…" || identifier(name).starts_with(&identifier(distinct[0])[..4]))
            };
            assert!(distinct.iter().all(|name| shown.contains(name)), "{told}");
            assert!(shown.iter().all(|name| distinct.contains(&name) || is_twin(name)), "{told}");
            outermost.extend(shown.iter().map(|name| identifier(name).to_owned()));
            frames[0].0 = shown[0].clone();
            assert!(source.fits(&frames), "{told}");
            // LLVM names the outermost function by any of its symbols.
            if distinct.len() == 1 && symbols.contains(&expected[0].0) {
                expected[0].0 = shown[0].clone();
            }
            let has_line = expected.last().unwrap().2 > 0;
            let llvm_fits = has_line && expected[0].0 == shown[0] && source.fits(&expected);
            if llvm_fits || !build.drops && !build.folds {
                assert!(frames == expected, "{told}");
                counts.same_as_llvm += 1;
            }
            with_line += usize::from(frames.last().unwrap().2 > 0);
            inlined.extend(frames[1..].iter().map(|(name, ..)| identifier(name).to_owned()));
        }
        let has_lines = with_line > range.clone().count() / 2;
        assert_eq!(has_lines, distinct != ["vendor"], "{build:?}: the lines of {symbols:?}");
        counts.folded += usize::from(distinct.len() > 1);
    }
    let twins = ["twin_left", "twin_right", "twin_far", "pair_one", "pair_two"].map(String::from);
    let loses_names = build.linker == "mold" && build.drops && build.folds;
    let has_all =
        if loses_names { outermost.contains("…") } else { outermost.is_superset(&twins.into()) };
    assert!(has_all, "{build:?}: only {outermost:?}");
    let expected = ["scale", "scale_twice", "square"].map(String::from).into();
    assert!(inlined.is_superset(&expected) && inlined.len() > 3, "{build:?}: only {inlined:?}");

    folder.run("objcopy --only-keep-debug program program.debug; strip program");
    let starts = functions
        .iter()
        .map(|(it, _)| format!("program+{:#x} {}", it.start, 1000 * (it.end - it.start)));
    assert_eq!(folder.folded("t.sbt"), Vec::from_iter(starts.sorted()), "{build:?}, stripped");
    folder.run("objcopy --add-gnu-debuglink=program.debug program");
    assert!(stored(folder, "t.sbt") == ours, "{build:?}: with a debug file, the names differ");
    counts.builds += 1;
    counts.addresses += addresses.len();
}

#[test]
fn no_compiler_linker_or_option_gives_a_wrong_name() {
    let builds = Build::all();
    assert_eq!(builds.len(), 188);
    let (source, mut counts) = (Source::read(), Counts::default());
    for (compilation, builds) in &builds.iter().chunk_by(|build| build.compilation) {
        let folder = compilation.objects();
        builds.for_each(|build| check(build, &folder, &source, &mut counts));
    }
    println!("{counts:?}");
    assert_eq!(counts.builds, builds.len());
    assert_at_least(counts.same_as_llvm, counts.addresses / 2);
    assert_at_least(counts.folded, counts.builds / 4);
}
