//! Damage to a binary's tables costs only the names that they give.

use crate::symbols::{assert_one_warning, edit_section};
use crate::{go, split_dwarf, stripped};
use support::{Folder, sized};

/// With little memory and time, so that a runaway fails.
const REPORT: &str = "ulimit -v 400000 -t 20; stackbeat report t.sbt --format folded";

/// Reports with scattered bytes of each section changed, in another way each time.
fn assert_survives(folder: &Folder, binary: &str, sections: &[&str], options: &str) {
    let intact = folder.read(binary);
    let mut state = 1_u64;
    let mut random = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize
    };
    for section in sections {
        for round in 0..sized(16, 400) {
            edit_section(folder, binary, section, |bytes| {
                for _ in 0..=bytes.len() >> (4 + round % 8) {
                    bytes[random() % bytes.len()] = [0, 0xff, random() as u8][random() % 3];
                }
            });
            let told = folder.run(&format!("{REPORT} {options}")).stderr;
            let warnings = told
                .lines()
                .filter(|line| line.contains("warning:") && !line.contains("has no symbols for"));
            assert!(warnings.count() <= 1, "{section}, round {round}: {told}");
            folder.write(binary, &intact);
        }
    }
}

#[test]
fn damaged_unwind_tables_leave_each_address_its_own_row() {
    for (section, flags) in [(".eh_frame", ""), (".debug_frame", "-fno-asynchronous-unwind-tables")]
    {
        let (folder, _) = stripped::library(flags);
        assert_survives(&folder, "lib.so", &[section], "");
        edit_section(&folder, "lib.so", section, |bytes| bytes.fill(0x7f));
        let outcome = folder.run(REPORT);
        assert_eq!(outcome.stdout.lines().count(), 3);
        assert_eq!(outcome.stderr.matches(&format!("cannot read {section}")).count(), 1);
    }
}

#[test]
fn a_damaged_go_table_leaves_the_symbols() {
    let (folder, _) = go::program("exe", "-w");
    assert_survives(&folder, "program", &[".gopclntab", ".noptrdata"], "");
    edit_section(&folder, "program", ".gopclntab", |bytes| bytes[..4].fill(0));
    let outcome = folder.run(REPORT);
    assert_one_warning(&outcome.stderr, "cannot read Go's table of functions");
    assert!(!outcome.stdout.contains("program+0x"), "{}", outcome.stdout);
}

#[test]
fn damaged_dwarf_and_split_files_leave_the_outermost_functions() {
    let (folder, _) = split_dwarf::program("clang -gdwarf-5");
    let in_binary = [".debug_info", ".debug_abbrev", ".debug_line", ".debug_addr"];
    assert_survives(&folder, "program", &in_binary, "--symbols build");
    let split = [".debug_info.dwo", ".debug_abbrev.dwo", ".debug_str_offsets.dwo"];
    assert_survives(&folder, "build/main.dwo", &split, "--symbols build");
    folder.run("llvm-dwp build/*.dwo -o program.dwp; rm -r build");
    assert_survives(&folder, "program.dwp", &[".debug_cu_index", ".debug_info.dwo"], "");

    edit_section(&folder, "program.dwp", ".debug_info.dwo", |bytes| bytes.fill(0x7f));
    let outcome = folder.run(REPORT);
    assert_one_warning(&outcome.stderr, "inlined frames are missing");
    let names = outcome.stdout.lines().map(|line| line.split(' ').next().unwrap());
    assert_eq!(Vec::from_iter(names), ["hidden", "twin_far"]);
}
