//! Where names come from, with real binaries and chosen addresses.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use object::{Object, ObjectSection, ObjectSymbol};

use support::synthetic::Recording;
use support::{Folder, assert_holds};

const SOURCE: &str = "int puts(const char *);
static inline __attribute__((always_inline)) int inlined(volatile int *p) { return *p; }
static __attribute__((noinline)) int hidden(volatile int *p) { return inlined(p); }
int exported(int *p) { return puts((char *)p) + hidden(p); }";

/// The library `lib.so`, and a trace with one sample in `hidden`, called by `exported`.
pub fn library() -> Folder {
    let folder = Folder::new();
    folder.write("lib.c", SOURCE);
    folder.run("gcc -O1 -g -shared -fPIC -Wl,--build-id lib.c -o lib.so");
    record(&folder, |file| {
        ["hidden", "exported"].map(|name| file.symbol_by_name(name).unwrap().address()).into()
    });
    folder
}

fn record(folder: &Folder, choose: impl Fn(&object::File) -> Vec<u64>) {
    let mut recording = recording_of(folder, "lib.so");
    recording.native(&choose(&object::File::parse(&*folder.read("lib.so")).unwrap()));
    recording.save(folder, "t.sbt");
}

/// With no samples yet. Its module is the file `binary`.
pub fn recording_of(folder: &Folder, binary: &str) -> Recording {
    let bytes = folder.read(binary);
    let mut recording = Recording::cpu();
    recording.module.path = folder.path(binary).as_os_str().as_bytes().into();
    recording.module.build_id =
        object::File::parse(&*bytes).unwrap().build_id().unwrap().unwrap().into();
    recording
}

/// Writes `t.sbt`, with one sample at each of those addresses.
pub fn sample(folder: &Folder, binary: &str, addresses: &[u64]) {
    let mut recording = recording_of(folder, binary);
    addresses.iter().for_each(|&address| recording.native(&[address]));
    recording.save(folder, "t.sbt");
}

/// The addresses of the function with that symbol.
pub fn bounds(folder: &Folder, binary: &str, name: &str) -> Range<u64> {
    let bytes = folder.read(binary);
    let file = object::File::parse(&*bytes).unwrap();
    let symbol = file.symbol_by_name(name).unwrap();
    symbol.address()..symbol.address() + symbol.size()
}

/// Changes the bytes of a section in place.
pub fn edit_section(folder: &Folder, binary: &str, name: &str, edit: impl FnOnce(&mut [u8])) {
    let mut bytes = folder.read(binary);
    let file = object::File::parse(&*bytes).unwrap();
    let (start, length) = file.section_by_name(name).unwrap().file_range().unwrap();
    edit(&mut bytes[start as usize..][..length as usize]);
    folder.write(binary, bytes);
}

/// Asserts that `told` has one warning, and that it holds `cause`.
#[track_caller]
pub fn assert_one_warning(told: &str, cause: &str) {
    assert_eq!(told.matches("warning:").count(), 1, "{told}");
    assert_holds(told, cause);
}

pub const WITH_DWARF: [&str; 1] = ["exported;hidden;inlined 1000"];

#[test]
fn dwarf_comes_first_then_the_symbol_table_then_dynamic_symbols() {
    let folder = library();
    assert_eq!(folder.folded("t.sbt"), WITH_DWARF);
    assert_holds(&folder.run("stackbeat report t.sbt --function inlined").stdout, "lib.c:2");
    folder.run("strip --strip-debug lib.so");
    assert_eq!(folder.folded("t.sbt"), ["exported;hidden 1000"]);
    folder.run("strip lib.so");
    assert!(folder.folded("t.sbt")[0].starts_with("exported;lib.so+0x"));
    let told = folder.run("stackbeat report t.sbt").stdout;
    assert_holds(&told, "lib.so: 100.0% of the time is in code that it has no symbols for");
}

#[test]
fn a_debug_file_is_found_by_its_link_and_may_be_compressed() {
    let folder = library();
    folder.run(
        "mkdir .debug
         objcopy --only-keep-debug --compress-debug-sections lib.so .debug/lib.dbg
         objcopy --strip-all --add-gnu-debuglink=.debug/lib.dbg lib.so",
    );
    assert_eq!(folder.folded("t.sbt"), WITH_DWARF);
}

#[test]
fn a_debug_file_alone_is_found_by_build_id_under_any_name() {
    let folder = library();
    folder.run("mkdir -p store/deep; objcopy --only-keep-debug lib.so store/deep/x; rm lib.so");
    assert_eq!(folder.folded("t.sbt --symbols store"), WITH_DWARF);
    folder.refuses("stackbeat report t.sbt --symbols absent", "cannot search absent");
}

#[test]
fn gnu_debugdata_names_what_stripping_removed() {
    let folder = library();
    folder.run(
        "objcopy --only-keep-debug lib.so mini; strip --strip-debug mini; xz mini
         objcopy --strip-all --add-section .gnu_debugdata=mini.xz lib.so",
    );
    assert_eq!(folder.folded("t.sbt"), ["exported;hidden 1000"]);
}

#[test]
fn damaged_dwarf_is_reported_and_the_symbol_table_still_serves() {
    let folder = library();
    folder.run("echo damaged > junk; objcopy --update-section .debug_info=junk lib.so");
    let outcome = folder.run("stackbeat report t.sbt --format folded");
    assert_eq!(outcome.stdout, "exported;hidden 1000\n");
    assert_holds(&outcome.stderr, "cannot read the DWARF");
}

#[test]
fn dwarf_that_dwz_moved_to_a_shared_file_is_read_from_there() {
    let folder = library();
    folder.run("cp lib.so twin.so; dwz -m shared.debug lib.so twin.so");
    assert_eq!(folder.folded("t.sbt"), WITH_DWARF);
    let told = folder
        .run("mkdir store; mv shared.debug store; stackbeat report t.sbt -o out --format folded");
    assert_one_warning(&told.stderr, "shared.debug; supply that");
    assert_eq!(folder.folded("t.sbt --symbols store"), WITH_DWARF);
}

#[test]
fn many_folded_functions_have_a_short_name() {
    let folder = Folder::new();
    folder.write(
        "lib.c",
        String::from_iter((0..9).map(|n| format!("int f{n}(int x) {{ return x * 3; }}\n"))),
    );
    folder.run("clang -O1 -g -shared -ffunction-sections -fuse-ld=lld -Wl,--build-id,--icf=all lib.c -o lib.so");
    sample(&folder, "lib.so", &[bounds(&folder, "lib.so", "f5").start]);
    assert_eq!(folder.folded("t.sbt"), ["f0|f1|f2|… 1000"]);
}

#[test]
fn a_plt_stub_is_named_after_its_target() {
    let folder = library();
    record(&folder, |file| {
        let stubs = file.section_by_name(".plt.sec").or(file.section_by_name(".plt")).unwrap();
        vec![stubs.address() + stubs.size() - 16]
    });
    assert_eq!(folder.folded("t.sbt"), ["puts@plt 1000"]);
}

#[test]
fn a_missing_module_is_reported_once_with_how_to_supply_it() {
    let told =
        library().run("rm lib.so; stackbeat report t.sbt t.sbt t.sbt --format folded").stderr;
    assert_eq!(told.matches("lib.so: no symbols").count(), 1, "{told}");
    assert_holds(&told, "--symbols DIR");
}

#[test]
fn a_symbolized_trace_needs_no_binaries() {
    let folder = library();
    let report = "stackbeat report t.sbt --function '*'";
    let expected = folder.run(report).stdout;
    folder.run("stackbeat symbolize t.sbt -o t.sbt; rm lib.so");
    let outcome = folder.run(report);
    assert_eq!((outcome.stdout, outcome.stderr), (expected, String::new()));
}

#[test]
fn symbolizing_again_improves_on_what_poorer_files_gave() {
    let folder = library();
    folder.run("mkdir store; cp lib.so store; strip lib.so; stackbeat symbolize t.sbt -o t.sbt");
    folder.run("stackbeat symbolize t.sbt --symbols store -o t.sbt; rm -r store lib.so");
    assert_eq!(folder.folded("t.sbt"), WITH_DWARF);
}
