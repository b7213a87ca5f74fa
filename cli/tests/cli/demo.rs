//! What `make demo` prints.

use support::{Folder, assert_holds};

#[test]
fn the_demo_names_its_functions_and_ends_with_its_page() {
    let folder = Folder::new();
    let report = folder.run("$ROOT/examples/demo/run.sh out").stdout;
    assert_holds(&report, "sqlite3VdbeExec (shop)");
    assert!(!report.contains("shop+0x") && !report.contains("no symbols"), "{report}");
    let only_calling = report.lines().filter(|line| line.starts_with("  0.0%          0 "));
    assert!(only_calling.count() <= 4, "{report}");
    let page = report.trim_end().rsplit_once(": ").unwrap().1;
    assert!(std::fs::read_to_string(page).unwrap().starts_with("<!doctype html>"), "{page}");
}
