//! Runs programs in a folder of the test's own, each under a deadline.

use std::path::{Path, PathBuf};
use std::process::Command;

pub const STACKBEAT: &str = env!("CARGO_BIN_EXE_stackbeat");

pub struct Folder(tempfile::TempDir);

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// Runs a line of bash, in which `stackbeat` is the binary under test, `$TESTS` is the folder
    /// of these tests and `$TOOLS` holds what `scripts/setup-readers.sh` installed.
    pub fn attempt(&self, line: &str) -> Outcome {
        let package = Path::new(env!("CARGO_MANIFEST_DIR"));
        let binaries = Path::new(STACKBEAT).parent().unwrap().display();
        let output = Command::new("timeout")
            .args(["--kill-after=5", "180", "bash", "-eo", "pipefail", "-c", line])
            .current_dir(self.0.path())
            .env("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap()))
            .env("TESTS", package.join("tests"))
            .env("TOOLS", package.join("../target/tools"))
            .output()
            .unwrap();
        Outcome {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).expect("standard output is text"),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    /// Like [`attempt`](Self::attempt), for a line that must succeed.
    #[track_caller]
    pub fn run(&self, line: &str) -> Outcome {
        let outcome = self.attempt(line);
        assert_eq!(
            outcome.code,
            Some(0),
            "`{line}` failed (for a missing tool, run scripts/setup-readers.sh):\n{}{}",
            outcome.stdout,
            outcome.stderr
        );
        outcome
    }

    /// Asserts that the line fails with an error that holds `cause`.
    #[track_caller]
    pub fn refuses(&self, line: &str, cause: &str) {
        let outcome = self.attempt(line);
        assert!(matches!(outcome.code, Some(1 | 2)), "`{line}` ended with {:?}", outcome.code);
        assert_holds(&outcome.stderr, cause);
    }

    /// Parses what the line prints.
    #[track_caller]
    pub fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.run(line).stdout).unwrap()
    }

    /// The sorted lines of a folded report.
    #[track_caller]
    pub fn folded(&self, arguments: &str) -> Vec<String> {
        let report = self.run(&format!("stackbeat report --format folded {arguments}")).stdout;
        let mut lines: Vec<String> = report.lines().map(Into::into).collect();
        lines.sort();
        lines
    }
}

/// Any run of spaces counts as one, so that tests do not depend on the widths of columns.
#[track_caller]
pub fn assert_holds(text: &str, expected: &str) {
    let squeezed = |text: &str| Vec::from_iter(text.split(' ').filter(|s| !s.is_empty())).join(" ");
    assert!(squeezed(text).contains(&squeezed(expected)), "expected {expected:?} in:\n{text}");
}

/// The microseconds in the folded stacks that hold `part`.
#[allow(dead_code, reason = "other test targets share this file")]
pub fn weight_of(folded: &[String], part: &str) -> f64 {
    let lines = folded.iter().filter_map(|line| line.rsplit_once(' '));
    lines
        .filter(|(stack, _)| stack.contains(part))
        .map(|(_, weight)| weight.parse::<f64>().unwrap())
        .sum()
}
