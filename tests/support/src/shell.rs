//! Runs programs in a folder of the test's own, each under a deadline.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

use stackbeat_format::read::Trace;

use crate::{assert_holds, trace_in};

/// The repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// The folder of the command, the libraries and the jar. A test's own executable is in its `deps`.
pub fn build_folder() -> PathBuf {
    let folder = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
    assert!(folder.join("stackbeat").exists(), "{folder:?} has no command: `make test` builds it");
    folder
}

/// Compiles C, with `cc`, and Java, with `compile_java`, as strictly as the product is compiled.
/// `jni_library` compiles C that a JVM loads. Stackbeat's headers, libraries and jar are in reach.
const PRELUDE: &str = r#"
    C_FLAGS=(-O2 -g -Wall -Wextra -Werror -pthread -I"$ROOT/include" -I"$TESTS/support/c" -I"$TESTS/workloads")
    cc() { gcc "${C_FLAGS[@]}" -L"$LIB" -Wl,-rpath,"$LIB" "$@"; }
    compile_java() { javac -J-XX:TieredStopAtLevel=1 -encoding UTF-8 -Xlint:all -Werror -d . "$@"; }
    jni_library() {
        local jdk=$(dirname "$(dirname "$(readlink -f "$(command -v javac)")")")
        cc -shared -fPIC -I"$jdk/include" -I"$jdk/include/linux" "$@"
    }
"#;

pub struct Folder(tempfile::TempDir);

pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// What the program measured of itself, and printed as `truth NAME NUMBER`.
    #[track_caller]
    pub fn truth(&self, name: &str) -> f64 {
        let (prefix, Self { stdout, stderr, .. }) = (format!("truth {name} "), self);
        let value = stdout.lines().chain(stderr.lines()).find_map(|it| it.strip_prefix(&prefix));
        value.unwrap_or_else(|| panic!("no {prefix}in:\n{stdout}{stderr}")).parse().unwrap()
    }
}

impl Default for Folder {
    fn default() -> Self {
        Self::new()
    }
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

    /// The trace in that file, which must be undamaged.
    pub fn trace(&self, name: &str) -> Trace {
        trace_in(self.path(name))
    }

    /// A new folder with the files that the line makes.
    #[track_caller]
    pub fn built_by(line: &str) -> Self {
        let folder = Self::new();
        folder.build(line);
        folder
    }

    /// Adds the files that the line makes in an empty folder. It runs once, however many tests ask.
    #[track_caller]
    pub fn build(&self, line: &str) {
        static ARCHIVES: Mutex<BTreeMap<String, Arc<OnceLock<Vec<u8>>>>> =
            Mutex::new(BTreeMap::new());
        let archive = ARCHIVES.lock().unwrap().entry(line.into()).or_default().clone();
        let archive = archive.get_or_init(|| {
            let scratch = Self::new();
            scratch
                .run(&format!("mkdir made; (cd made; {line}\n); cd made; tar -cf ../made.tar *"));
            scratch.read("made.tar")
        });
        // A program that this process wrote could still be open in another test's child, and not run.
        self.write("made.tar", archive);
        self.run("tar -xf made.tar; rm made.tar");
    }

    /// Runs a line of bash, in which `stackbeat` is the command under test and `$LIB` its folder.
    /// `$ROOT` is the repository, `$TESTS` its `tests`, and `$TOOLS` holds the tools that `make test`
    /// fetched. The line can call the functions of `PRELUDE`.
    pub fn attempt(&self, line: &str) -> Output {
        let built = build_folder();
        let output = Command::new("timeout")
            .args(["--kill-after=5", "180", "bash", "-eo", "pipefail", "-c"])
            .arg(format!("{PRELUDE}{line}"))
            .current_dir(self.0.path())
            .env("PATH", format!("{}:{}", built.display(), std::env::var("PATH").unwrap()))
            .env("CLASSPATH", format!("{}/stackbeat.jar:.", built.display()))
            .env("LIB", built)
            .env("ROOT", root())
            .env("TESTS", root().join("tests"))
            .env("TOOLS", root().join("target/tools"))
            .env_remove("DEBUGINFOD_URLS")
            .output()
            .unwrap();
        Output {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).expect("standard output is text"),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    /// Like [`attempt`](Self::attempt), for a line that must succeed.
    #[track_caller]
    pub fn run(&self, line: &str) -> Output {
        let outcome = self.attempt(line);
        assert_eq!(outcome.code, Some(0), "`{line}` failed:\n{}{}", outcome.stdout, outcome.stderr);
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

/// The microseconds in the folded stacks that hold `part`.
pub fn weight_of(folded: &[String], part: &str) -> f64 {
    let lines = folded.iter().filter_map(|line| line.rsplit_once(' '));
    lines
        .filter(|(stack, _)| stack.contains(part))
        .map(|(_, weight)| weight.parse::<f64>().unwrap())
        .sum()
}

/// Some folded stack with a weight holds `part`.
#[track_caller]
pub fn assert_has_stack(folded: &[String], part: &str) {
    assert!(weight_of(folded, part) > 0.0, "no {part} in {folded:#?}");
}
