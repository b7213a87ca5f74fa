//! A function with no name is one row, whichever table or trace gives its bounds.

use stackbeat_format::SourceFrame;
use stackbeat_format::write::Entry;

use crate::symbols::{assert_one_warning, bounds, recording_of, sample};
use support::synthetic::Recording;
use support::{Folder, assert_holds};

const SOURCE: &str =
    "static __attribute__((noinline)) int hidden(volatile int *p) { return *p * *p; }
int exported(int *p) { return hidden(p) + 1; }";

/// The stripped library `lib.so`, a trace of three addresses in one function, and that one's start.
pub fn library(flags: &str) -> (Folder, u64) {
    let folder = Folder::new();
    folder.write("lib.c", SOURCE);
    folder.run(&format!("gcc -O1 -g -shared -fPIC -Wl,--build-id {flags} lib.c -o whole.so"));
    folder.run("strip --keep-section=.debug_frame whole.so -o lib.so");
    let start = bounds(&folder, "whole.so", "hidden").start;
    sample(&folder, "lib.so", &[start, start + 2, start + 4]);
    (folder, start)
}

fn one_row(start: u64) -> [String; 1] {
    [format!("lib.so+{start:#x} 3000")]
}

#[test]
fn each_kind_of_unwind_table_gives_the_bounds() {
    for flags in ["", "-Wl,--no-eh-frame-hdr", "-fno-asynchronous-unwind-tables"] {
        let (folder, start) = library(flags);
        assert_eq!(folder.folded("t.sbt"), one_row(start), "{flags}");
        assert_holds(&folder.run("stackbeat report t.sbt").stdout, "that it has no symbols for");
    }
}

#[test]
fn with_no_entry_an_address_is_its_own_row_until_gnu_debugdata_has_one() {
    let (folder, start) = library("-fno-asynchronous-unwind-tables");
    folder.run("cp lib.so mini; strip lib.so");
    let rows = [start, start + 2, start + 4].map(|at| format!("lib.so+{at:#x} 1000"));
    assert_eq!(folder.folded("t.sbt"), rows);
    folder.run("xz mini; objcopy --add-section .gnu_debugdata=mini.xz lib.so");
    assert_eq!(folder.folded("t.sbt"), one_row(start));
}

#[test]
fn the_trace_gives_the_bounds_when_the_binary_is_absent() {
    let (folder, start) = library("");
    let mut recording = recording_of(&folder, "lib.so");
    recording.module.add_function(start, start + 4);
    [start, start + 2, start + 4].iter().for_each(|&at| recording.native(&[at]));
    recording.save(&folder, "new.sbt");
    folder.run("stackbeat symbolize new.sbt -o named.sbt; rm lib.so");
    assert_eq!(folder.folded("new.sbt"), one_row(start));
    assert_eq!(folder.folded("named.sbt"), one_row(start));
    // A trace without bounds gains those of the others.
    assert_eq!(folder.folded("t.sbt new.sbt"), [format!("lib.so+{start:#x} 6000")]);
}

/// Three samples in one function of an absent binary, of which the first have these stored names.
fn partly_named(names: &[&str]) -> Folder {
    let mut recording = Recording::cpu();
    recording.module.add_function(0x100, 0x102);
    for (address, name) in (0x100..).zip(names) {
        let frames = [name, "inlined"].map(|name| SourceFrame::new(name.as_bytes(), b"demo.c", 7));
        recording.encoder.write(&Entry::Symbol { module: 1, address, frames: &frames });
    }
    (0x100..0x103).for_each(|address| recording.native(&[address]));
    recording.saved()
}

#[test]
fn an_address_with_no_stored_name_takes_that_of_its_function() {
    let folder = partly_named(&["parse"]);
    let outcome =
        folder.run("stackbeat symbolize t.sbt -o copy; stackbeat report copy --format folded");
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
    assert_eq!(folder.folded("copy"), ["parse 2000", "parse;inlined 1000"]);
    assert_eq!(folder.trace("copy").symbols.len(), 1);
}

#[test]
fn no_name_is_taken_from_an_unwind_entry_that_covers_several_functions() {
    for (names, row) in
        [(&["puts@plt"][..], "demo+0x100 2000"), (&["one", "two"], "demo+0x100 1000")]
    {
        let outcome = partly_named(names).run("stackbeat report t.sbt --format folded");
        assert_holds(&outcome.stdout, row);
        assert_one_warning(&outcome.stderr, "no symbols");
    }
}
