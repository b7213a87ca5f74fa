//! Names, lines and inlined frames of sampled addresses, against LLVM's and binutils' `addr2line`.

use std::collections::BTreeMap;

use support::Folder;

const ADDRESSES: usize = 1000;

/// Each function, file and line, outermost first.
pub type Frames = Vec<(String, String, u32)>;
/// By address.
pub type Names = BTreeMap<u64, Frames>;

/// With no line, `addr2line` gives the name of an object file for that of the source.
fn located(function: String, file: &str, line: u32) -> (String, String, u32) {
    (function, if line == 0 { String::new() } else { file.into() }, line)
}

/// What `symbolize` with those arguments calls the addresses in the file `program`. It must not warn of it.
pub fn stored(folder: &Folder, arguments: &str) -> Names {
    let told = folder.run(&format!("stackbeat symbolize {arguments} -o named.sbt")).stderr;
    assert!(!told.contains("/program:"), "{told}");
    let trace = folder.trace("named.sbt");
    let text = |bytes: &[u8]| String::from_utf8(bytes.into()).unwrap();
    let mut names = Names::new();
    for (&(module, address), frames) in &trace.symbols {
        // `addr2line` does not know the stubs.
        let is_stub = frames.first().is_none_or(|frame| frame.function.ends_with(b"@plt"));
        if trace.modules[&module].path.ends_with(b"/program") && !is_stub {
            let frames = frames.iter().map(|f| located(text(&f.function), &text(&f.file), f.line));
            names.insert(address, frames.collect());
        }
    }
    names
}

/// What we call the addresses that `traces` recordings sampled. Of folded functions, it is the first.
fn ours(folder: &Folder, traces: usize, options: &str) -> Names {
    let names = (0..traces).flat_map(|number| stored(folder, &format!("{number}.sbt {options}")));
    let mut names = Names::from_iter(names);
    for (function, ..) in names.values_mut().map(|frames| &mut frames[0]) {
        function.truncate(function.find('|').unwrap_or(function.len()));
    }
    names
}

pub fn theirs(folder: &Folder, tool: &str, addresses: impl Iterator<Item = u64>) -> Names {
    folder.write("addresses", String::from_iter(addresses.map(|at| format!("{at:x}\n"))));
    let printed = format!("\n{}", folder.run(&format!("{tool} -afie program < addresses")).stdout);
    let entries = printed.split("\n0x").skip(1).map(|entry| {
        let lines: Vec<&str> = entry.lines().collect();
        let frames = lines[1..].chunks(2).rev().map(|frame| {
            let place = frame[1].split(" (discriminator").next().unwrap();
            let (file, line) = place.rsplit_once(':').unwrap();
            located(demangled(frame[0]), file, line.parse().unwrap_or(0))
        });
        (u64::from_str_radix(lines[0], 16).unwrap(), frames.collect())
    });
    entries.collect()
}

/// Demanglers differ in their wording, so both sides use the same ones.
pub fn demangled(symbol: &str) -> String {
    if let Ok(name) = rustc_demangle::try_demangle(symbol) {
        return format!("{name:#}");
    }
    let symbol = symbol.split('.').next().unwrap();
    if !symbol.starts_with("_Z") {
        return symbol.into();
    }
    let (parsed, unread) = cpp_demangle::Symbol::with_tail(symbol.as_bytes()).unwrap();
    let name = parsed.demangle_with_options(&cpp_demangle::DemangleOptions::new().no_return_type());
    name.unwrap() + if unread.is_empty() { "" } else { "(…)" }
}

/// The addresses that `tool` names otherwise, with what it says.
fn disputed(folder: &Folder, tool: &str, names: &Names) -> Names {
    let mut expected = theirs(folder, tool, names.keys().copied());
    assert_eq!(expected.len(), names.len());
    expected.retain(|address, frames| names[address] != *frames);
    expected
}

fn assert_agreement(build: &str) {
    let folder = Folder::new();
    folder.run(build);
    let mut traces = 0;
    let names = loop {
        folder.run(&format!(
            "stackbeat record -o {traces}.sbt --clock wall --wall timers --rate 10000 -- ./program 1"
        ));
        traces += 1;
        let names = ours(&folder, traces, "");
        if names.len() >= ADDRESSES {
            break names;
        }
        assert!(traces < 20, "only {} addresses were sampled", names.len());
    };
    assert!(
        names.values().filter(|frames| frames.len() > 1).count() > ADDRESSES / 4,
        "too little is inlined"
    );

    if let Some((address, frames)) = disputed(&folder, "llvm-addr2line", &names).pop_first() {
        panic!("at {address:#x} we have {:#?} and LLVM {frames:#?}", names[&address]);
    }
    // binutils gives a C function that is inlined into C++ the name of its caller.
    let by_binutils = disputed(&folder, "addr2line", &names);
    assert!(by_binutils.len() <= names.len() / 100, "binutils has {by_binutils:#x?}");
    println!(
        "{} addresses in {traces} runs; binutils differs on {}",
        names.len(),
        by_binutils.len()
    );

    folder.run("mkdir debug; objcopy --only-keep-debug program debug/file; strip program");
    assert!(ours(&folder, 1, "").len() < ADDRESSES / 10, "stripping removed nothing");
    assert!(ours(&folder, traces, "--symbols debug") == names, "by build id, the names differ");
    folder.run("mv debug/file .; objcopy --add-gnu-debuglink=file program");
    assert!(ours(&folder, traces, "") == names, "by debug link, the names differ");
}

#[test]
fn agrees_on_optimised_cpp() {
    assert_agreement(
        "g++ -O2 -g -pthread -Wl,--build-id $ROOT/cli/tests/programs/indexer.cpp -o program",
    );
}

#[test]
fn agrees_on_optimised_rust() {
    assert_agreement(
        "rustc --edition 2021 -O -g -Clink-arg=-Wl,--build-id $ROOT/cli/tests/programs/ledger.rs -o program",
    );
}
