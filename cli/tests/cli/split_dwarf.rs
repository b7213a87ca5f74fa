//! Inlined frames from `.dwo` and `.dwp` files, wherever those are.

use crate::addr2line::{Names, stored};
use crate::symbols::{assert_one_warning, bounds, sample};
use support::{Folder, assert_at_least};

/// `program`, whose objects are in `build`, a trace of functions in two units, and their frames.
pub fn program(compiler: &str) -> (Folder, Names) {
    let folder = Folder::built_by(&format!(
        "mkdir build; cp $ROOT/cli/tests/programs/linked/* build
         (cd build; {compiler} -O2 -gsplit-dwarf -fdebug-prefix-map=$PWD=. -c main.c far.c vendor.c shapes.cpp)
         {compiler} -Wl,--build-id build/*.o -o program"
    ));
    let functions = ["hidden", "twin_far"].map(|name| bounds(&folder, "program", name));
    sample(&folder, "program", &Vec::from_iter(functions.into_iter().flatten()));
    let names = stored(&folder, "t.sbt --symbols build");
    assert_eq!(names.values().map(Vec::len).max(), Some(3), "{names:#?}");
    (folder, names)
}

#[test]
fn dwo_files_are_found_beside_the_binary() {
    let (folder, names) = program("gcc -g");
    folder.run("mkdir elsewhere; mv build/*.dwo .");
    assert!(stored(&folder, "$PWD/t.sbt") == names);
    folder.run("cd elsewhere; stackbeat symbolize ../t.sbt -o ../named.sbt");
    assert!(folder.trace("named.sbt").symbols.values().any(|frames| frames.len() == 3));
}

#[test]
fn a_package_is_found_beside_the_binary_or_its_debug_file_or_among_those_supplied() {
    // Neither of Debian 12's tools can pack GCC's DWARF 5.
    for (compiler, packer) in
        [("gcc -gdwarf-4", "dwp"), ("clang -gdwarf-4", "llvm-dwp"), ("clang -gdwarf-5", "llvm-dwp")]
    {
        let (folder, names) = program(compiler);
        folder.run(&format!("{packer} build/*.dwo -o program.dwp; rm -r build"));
        assert!(stored(&folder, "t.sbt") == names, "{compiler}");
        folder.run("mkdir store; mv program.dwp store/any.dwp");
        assert!(stored(&folder, "t.sbt --symbols store") == names, "{compiler}");
        folder.run(
            "mkdir .debug; mv store/any.dwp .debug/app.dwp
             objcopy --only-keep-debug program .debug/app.debug
             objcopy --strip-all --add-gnu-debuglink=.debug/app.debug program",
        );
        assert!(stored(&folder, "t.sbt") == names, "{compiler}");
    }
}

#[test]
fn missing_or_stale_files_cost_only_the_inlined_frames_with_one_warning() {
    for compiler in ["gcc -gdwarf-4", "clang -gdwarf-5"] {
        let (folder, names) = program(compiler);
        let rebuild = format!(
            "cd build; {compiler} -O2 -gsplit-dwarf -Dscale=stale -Dfar_step=stale -c main.c far.c"
        );
        for change in [&rebuild, "rm build/*.dwo"] {
            folder.run(change);
            let told = folder.run("stackbeat symbolize t.sbt --symbols build -o named.sbt").stderr;
            assert_one_warning(&told, ".dwo and 1 more are absent, damaged or from another build");
            let found = folder.trace("named.sbt").symbols;
            for (address, expected) in &names {
                let [frame] = &found[&(1, *address)][..] else { panic!("{found:#?}") };
                assert_eq!(frame.function, expected[0].0.as_bytes());
                assert_eq!(frame.line, expected.last().unwrap().2);
            }
        }
    }
}

#[test]
fn rust_has_the_same_frames_however_its_dwarf_is_split() {
    let frames = |options: &str| {
        let folder = Folder::new();
        folder.run(&format!(
            "rustc --edition 2021 -O -g -Clink-arg=-Wl,--build-id {options} $ROOT/cli/tests/programs/ledger.rs -o program"
        ));
        let main =
            folder.run("nm program | grep -o '[^ ]*6ledger4main[^ ]*' | sort | sed -n 1p").stdout;
        sample(&folder, "program", &Vec::from_iter(bounds(&folder, "program", main.trim())));
        Vec::from_iter(stored(&folder, "t.sbt").into_values())
    };
    let whole = frames("");
    assert_at_least(whole.iter().filter(|frames| frames.len() > 2).count(), 500);
    for options in ["-Csplit-debuginfo=unpacked", "-Csplit-debuginfo=packed -Cdwarf-version=5"] {
        assert!(frames(options) == whole, "{options}");
    }
}
