//! A host is a native program under test. It is built with `c/embed.c`, so that one build can run
//! behind either front: under `stackbeat record`, or profiling itself through the C API.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::Value;
use stackbeat_format::read::Trace;

use crate::{Folder, Output, around, build_folder, new_threads_error, root, sized, stretch_error};

/// Wall timers and perf events are not bound to the tick, so these signals really arrive.
pub const STORM: &str = "--rate 10000 --clock both --wall timers --precise";
pub const DEFAULT: &str = "--rate 1000";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Front {
    Record,
    Embedded,
}

pub const FRONTS: [Front; 2] = [Front::Record, Front::Embedded];

pub fn each_front_with<const N: usize>(cases: [&str; N]) -> impl Iterator<Item = (Front, &str)> {
    FRONTS.into_iter().flat_map(move |front| cases.map(|case| (front, case)))
}

/// With `EMULATED_LIBRARIES` set to a folder of our arm64 libraries, hosts are built for arm64 and
/// run under qemu. That is enough for only some tests.
fn emulated_libraries() -> Option<String> {
    std::env::var("EMULATED_LIBRARIES").ok()
}

pub fn is_arm64() -> bool {
    cfg!(target_arch = "aarch64") || emulated_libraries().is_some()
}

fn compiler_for(source: &str) -> String {
    let name = if source.ends_with(".cpp") { "g++" } else { "gcc" };
    let signing = if is_arm64() { "-mbranch-protection=standard" } else { "" };
    if emulated_libraries().is_none() {
        return format!("{name} {signing}");
    }
    // By their real paths, so that reports find the system's symbols.
    let system = "/usr/aarch64-linux-gnu/lib";
    let paths = format!("-dynamic-linker,{system}/ld-linux-aarch64.so.1,-rpath,{system}");
    format!("aarch64-linux-gnu-{name} {signing} -Wl,{paths},--disable-new-dtags")
}

fn compile_line(arguments: &str) -> String {
    let (source, rest) = arguments.split_once(' ').unwrap();
    let folders = ["native_programs/programs", "support/c", "workloads", "benchmarks"];
    let mut paths = folders.iter().map(|folder| root().join("tests").join(folder).join(source));
    let path = paths.find(|path| path.exists()).expect(source);
    format!(r#"{} "${{C_FLAGS[@]}}" {path:?} {rest}"#, compiler_for(source))
}

pub struct Host {
    pub folder: Folder,
}

impl Host {
    /// With no program yet.
    pub fn empty() -> Self {
        Self { folder: Folder::new() }
    }

    /// Builds `./host`. A source is in `native_programs/programs` or among the workloads, and flags may follow it.
    pub fn new(sources: &str) -> Self {
        let host = Self::empty();
        host.compile(&format!("{sources} {} -o host", host.embedding()));
        host
    }

    /// What a linker needs to put `embed.c` into a program.
    pub fn embedding(&self) -> String {
        static OBJECT: LazyLock<PathBuf> = LazyLock::new(|| {
            let architecture = if is_arm64() { "arm64" } else { "x86_64" };
            let object = build_folder().join(format!("embed-{architecture}.o"));
            // Another suite may be linking the file meanwhile, so it is replaced in one step.
            let compile = compile_line("embed.c -c");
            Folder::new().run(&format!("{compile} -o {object:?}.$$; mv {object:?}.$$ {object:?}"));
            object
        });
        let (object, folder) = (OBJECT.display(), libraries());
        format!("{object} -Wl,--wrap=pthread_create,-rpath,{folder} -L{folder} -lstackbeat")
    }

    /// `arguments` start with the name of a source.
    pub fn compile(&self, arguments: &str) {
        self.folder.build(&compile_line(arguments));
    }

    pub fn library(&self, name: &str, sources: &str) -> &Self {
        self.compile(&format!("{sources} -shared -fPIC -o {name}"));
        self
    }

    /// Runs a line of bash, in which `PROFILED` goes before the command to be profiled.
    pub fn shell(&self, front: Front, options: &str, line: &str) -> Run<'_> {
        let deadline = format!("timeout -s KILL {}", sized(120, 170));
        let prefix = match front {
            Front::Record => format!("{deadline} stackbeat record -q -o trace.sbt {options} --"),
            Front::Embedded => format!("{deadline} env EMBED='{options}'"),
        };
        let emulator = emulated_libraries().map_or("", |_| " $TESTS/support/emulate.sh");
        let prefix = prefix + emulator;
        // The last command keeps bash from dying of the host's signal in its place.
        let script =
            format!("rm -f trace.sbt; ulimit -c 0; {}; exit", line.replace("PROFILED", &prefix));
        let outcome = self.folder.attempt(&script);
        Run { folder: &self.folder, title: format!("{front:?} {options}: {line}"), outcome }
    }

    /// Runs `./host`, however that ends.
    pub fn attempt(&self, front: Front, options: &str, arguments: &str) -> Run<'_> {
        self.shell(front, options, &format!("PROFILED ./host {arguments}"))
    }

    /// Runs `./host`, which must succeed.
    #[track_caller]
    pub fn run(&self, front: Front, options: &str, arguments: &str) -> Run<'_> {
        self.attempt(front, options, arguments).ends_with(0)
    }

    /// The command gives the same output and status under `record` as without it.
    #[track_caller]
    pub fn assert_is_the_same_under_record(&self, command: &str) {
        let outcome = |prefix, options| {
            let line = format!(
                "{prefix} {command} 2>errors | sed /^_=/d | sha256sum || echo $?
                grep -av -e 'Profiling timer' -e '^stackbeat: warning: not sampled' errors || true"
            );
            self.shell(Front::Record, options, &line).ends_with(0).outcome.stdout
        };
        let plain = outcome("timeout 60", "");
        assert!(!plain.contains("\n127\n"), "`{command}` is not installed: {plain}");
        for options in ["", "--rate 10000 --precise"] {
            assert_eq!(outcome("PROFILED", options), plain, "{options} {command}");
            self.folder.run("stackbeat info trace.sbt");
        }
    }

    /// Behind both fronts, `./host` must succeed in a storm of signals and leave a whole trace.
    #[track_caller]
    pub fn survives(&self, arguments: &str) {
        for front in FRONTS {
            self.run(front, STORM, arguments).has_samples(200).is_whole();
        }
    }
}

/// The folder of `libstackbeat.so`.
pub fn libraries() -> String {
    if let Some(folder) = emulated_libraries() {
        return folder;
    }
    build_folder().display().to_string()
}

/// One run. The next in its folder replaces its trace.
pub struct Run<'a> {
    folder: &'a Folder,
    pub title: String,
    pub outcome: Output,
}

impl Run<'_> {
    #[track_caller]
    pub fn ends_with(self, status: i32) -> Self {
        let Output { code, stdout, stderr } = &self.outcome;
        assert_eq!(*code, Some(status), "{} (137 is a hang)\n{stdout}{stderr}", self.title);
        self
    }

    #[track_caller]
    pub fn truth(&self, name: &str) -> f64 {
        self.outcome.truth(name)
    }

    pub fn info(&self) -> Value {
        self.folder.json("stackbeat info trace.sbt --json")
    }

    pub fn trace(&self) -> Trace {
        Trace::read(self.folder.read("trace.sbt").as_slice()).unwrap()
    }

    pub fn lost(&self, kind: &str) -> u64 {
        self.info()["lost"][kind].as_u64().unwrap()
    }

    #[track_caller]
    pub fn has_samples(&self, least: u64) -> &Self {
        let info = self.info();
        assert!(info["samples"].as_u64().unwrap() >= least, "{}: too few in {info:#}", self.title);
        self
    }

    #[track_caller]
    pub fn is_whole(&self) -> &Self {
        let info = self.info();
        let is_undamaged = info["damage"].as_object().unwrap().values().all(|count| count == 0);
        assert!(is_undamaged && info["cut"] == false, "{}: damage in {info:#}", self.title);
        self
    }

    #[track_caller]
    pub fn notes(&self, expected: &str) -> &Self {
        let notes = self.info()["notes"].to_string();
        assert!(notes.contains(expected), "{}: no {expected:?} in {notes}", self.title);
        self
    }

    /// `cpu` or `wall`.
    pub fn stacks(&self, clock: &str) -> Stacks {
        let parse = |line: &String| {
            let (stack, micros) = line.rsplit_once(' ').unwrap();
            (format!(";{stack};"), micros.parse::<f64>().unwrap() / 1e6)
        };
        Stacks(
            self.folder.folded(&format!("--clock {clock} trace.sbt")).iter().map(parse).collect(),
        )
    }

    /// The stacks that hold these frames have more than so many seconds on that clock.
    #[track_caller]
    pub fn shows(&self, clock: &str, frames: &str, seconds: f64) -> &Self {
        let stacks = self.stacks(clock);
        assert!(
            stacks.under(frames) > seconds,
            "{}: {frames} lacks {seconds} s in {stacks:#?}",
            self.title
        );
        self
    }

    /// The trace counts at least that many losses of the kind.
    #[track_caller]
    pub fn counts(&self, kind: &str, least: u64) -> &Self {
        assert!(
            self.lost(kind) >= least,
            "{}: not {least} {kind} in {:#}",
            self.title,
            self.info()
        );
        self
    }

    /// The CPU time under the function is what the host's `MEASURE` printed for it.
    #[track_caller]
    pub fn finds(&self, function: &str) -> &Self {
        self.finds_but_for(function, 0.0)
    }

    /// The same for a clock that can be off by that part. The one behind `--precise` is: it leaves out
    /// the kernel's time, and counts what a hypervisor took.
    #[track_caller]
    pub fn finds_but_for(&self, function: &str, part: f64) -> &Self {
        let (interval, truth) =
            (self.trace().session.interval_ns as f64 / 1e9, self.truth(function));
        let allowed = around(truth, stretch_error(interval) + part * truth);
        self.within(function, self.stacks("cpu").under(function), allowed)
    }

    /// The weights add up to the kernel's figure, but for chance in that many threads and for the part
    /// that goes to what no timer sees: starting, ending and logging.
    #[track_caller]
    pub fn reconciles(&self, threads: u32, unseen_part: f64) -> &Self {
        let info = self.info();
        let [found, truth] =
            ["cpu_ns", "process_cpu_ns"].map(|it| info[it].as_f64().unwrap() / 1e9);
        let interval = self.trace().session.interval_ns as f64 / 1e9;
        let error = new_threads_error(threads) + f64::from(threads) * interval;
        self.within(
            "the sum of the weights",
            found,
            (1.0 - unseen_part) * truth - error..=truth + error,
        )
    }

    /// The weights as a part of the kernel's figure.
    pub fn sampled_part(&self) -> f64 {
        let info = self.info();
        info["cpu_ns"].as_f64().unwrap() / info["process_cpu_ns"].as_f64().unwrap()
    }

    /// On failure it shows what the host printed, and the heaviest stacks of its trace.
    #[track_caller]
    pub fn within(&self, what: &str, value: f64, allowed: RangeInclusive<f64>) -> &Self {
        let figure = format!("{}: {what} is {value:.4}, and may be {allowed:.4?}", self.title);
        println!("{figure}");
        if !allowed.contains(&value) {
            let heaviest = self.folder.attempt(
                "for clock in cpu wall; do
                    echo $clock:; stackbeat report trace.sbt --format folded --clock $clock |
                        awk '{ print $NF, $0 }' | sort -rn | sed -n '1,15s/^[0-9]* //p' || true
                done",
            );
            let printed = Vec::from_iter(self.outcome.stdout.lines().take(20)).join("\n");
            panic!("{figure}\n{printed}\n{}", heaviest.stdout);
        }
        self
    }
}

/// Each stack from its root, between semicolons, with its seconds.
#[derive(Debug)]
pub struct Stacks(pub Vec<(String, f64)>);

impl Stacks {
    /// The seconds of the stacks that hold this frame, or these frames in a row.
    pub fn under(&self, frames: &str) -> f64 {
        self.matching(|stack| stack.contains(&format!(";{frames};")))
    }

    /// The seconds that the profiler shows as elapsed, but could give to no function.
    pub fn unattributed(&self) -> f64 {
        self.matching(|stack| stack.starts_with(";[") && stack.matches(';').count() == 2)
    }

    pub fn matching(&self, is_wanted: impl Fn(&str) -> bool) -> f64 {
        self.0.iter().filter(|(stack, _)| is_wanted(stack)).map(|(_, seconds)| seconds).sum()
    }
}
