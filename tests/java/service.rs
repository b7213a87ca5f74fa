//! Runs scripts against a JVM that takes commands, with the functions of `programs/service.sh`.

use support::{Folder, weight_of};

use crate::compiled;

/// Returns the folder, and what the JVM printed to standard error.
#[track_caller]
pub fn scenario(script: &str) -> (Folder, String) {
    let folder = compiled("$TESTS/java/programs/Service.java");
    folder.run(&format!("source $TESTS/java/programs/service.sh\n{script}"));
    let errors = String::from_utf8(folder.read("jvm.err")).unwrap();
    (folder, errors)
}

/// Asserts that the traces are complete, and have the work of just those of `first` and `second`.
#[track_caller]
pub fn assert_has_work(folder: &Folder, traces: &str, expected: &[&str]) {
    let report = folder.run(&format!("stackbeat report --clock cpu --format folded {traces}"));
    assert!(!report.stderr.contains("is cut"), "{traces}: {}", report.stderr);
    let folded = Vec::from_iter(report.stdout.lines().map(String::from));
    let is_there = |work: &&str| weight_of(&folded, &format!("Service.{work}")) > 0.0;
    let found = Vec::from_iter(["first", "second"].into_iter().filter(is_there));
    assert_eq!(found, expected, "{traces}: {folded:#?}");
}
