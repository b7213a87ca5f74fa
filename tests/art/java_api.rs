//! What an app meets through the Java API, on HotSpot and on ART alike: the portable tracer, the ways
//! in which a process ends, the start from a manifest, and a library that does not load.

use std::sync::LazyLock;

use support::{Folder, assert_holds, build_folder, weight_of};

use crate::live::{App, Launch, Mode, VERSIONS};

const SOURCES: [&str; 9] = [
    "../../java/programs/Namesakes.java",
    "java_api/Directories.java",
    "java_api/Ending.java",
    "java_api/Host.java",
    "java_api/Launching.java",
    "java_api/NoLibrary.java",
    "java_api/Portable.java",
    "java_api/Renaming.java",
    "java_api/host.c",
];

static APP: LazyLock<App> = LazyLock::new(|| App::build(&SOURCES));

enum Runtime {
    HotSpot,
    Art(Launch),
}

impl Runtime {
    /// HotSpot, and each ART as a release app meets it.
    fn all() -> impl Iterator<Item = Self> {
        let arts = VERSIONS.map(|version| Self::Art(APP.on(version, Mode::Jit).release()));
        [Self::HotSpot].into_iter().chain(arts)
    }

    /// `property` is empty, or a `-D` option.
    fn command_with(&self, folder: &Folder, property: &str, main: &str) -> String {
        let main = format!("dev.stackbeat.{main}");
        match self {
            Self::Art(launch) if property.is_empty() => launch.command(folder, &main),
            Self::Art(launch) => launch.clone().vm_option(property).command(folder, &main),
            Self::HotSpot => {
                let app = APP.jar().with_file_name("").display().to_string();
                let jar = build_folder().join("stackbeat.jar").display().to_string();
                format!(
                    "java -Xcheck:jni -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData \
                     -Djava.library.path='{app}' {property} -cp '{jar}:{app}/classes' {main}"
                )
            }
        }
    }

    fn command(&self, folder: &Folder, main: &str) -> String {
        self.command_with(folder, "", main)
    }
}

impl std::fmt::Display for Runtime {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::HotSpot => formatter.write_str("HotSpot"),
            Self::Art(launch) => launch.fmt(formatter),
        }
    }
}

const UNKNOWN: &str = "[truncated];[unknown Java stack]";

fn check_threads(runtime: &Runtime, folder: &Folder) {
    let folded = folder.folded("--by-thread threads.sbt");
    let threads: &[_] = match runtime {
        Runtime::HotSpot => &[("main", "onMain"), ("OkHttp api.example.com", "dotted")],
        Runtime::Art(_) => &[
            ("com.example.app", "onMain"),
            ("api.example.com", "dotted"),
            ("callback", "attached"),
            ("Binder:123_1", "binder"),
            ("outsider", "outsider"),
        ],
    };
    for (thread, method) in threads {
        let is_its = |line: &&String| line.starts_with(&format!("{thread};"));
        let own = Vec::from_iter(folded.iter().filter(is_its).cloned());
        let burning = format!("Portable.{method};dev.stackbeat.Portable.work;");
        let (named, unknown) = (weight_of(&own, &burning), weight_of(&own, UNKNOWN));
        println!("{runtime}: {thread} has {named} us named and {unknown} us unknown");
        // How much is known depends on the load. None of it may be another thread's.
        assert!(named > 0.0, "{runtime}: {thread}: {own:#?}");
        assert_eq!(named, weight_of(&folded, &burning), "{runtime}: {folded:#?}");
    }
    let rendering =
        Vec::from_iter(folded.iter().filter(|it| it.starts_with("RenderThread;")).cloned());
    // Attaching and detaching run Java code, so a sample there may have an unknown Java stack.
    let (own, all) = (weight_of(&rendering, ";render_frames"), weight_of(&rendering, ""));
    assert!(own > 0.8 * all, "{runtime}: {rendering:#?}");
    if matches!(runtime, Runtime::HotSpot) {
        // HotSpot tells the kernel no name for an attached thread.
        let attached = weight_of(&folded, "Portable.attached") + weight_of(&folded, UNKNOWN);
        assert!(attached > 40_000.0, "{folded:#?}");
    }
}

fn check_naps(runtime: &Runtime, folder: &Folder, counted: u64) {
    let report = folder.run("stackbeat report --format folded naps.sbt");
    let folded = Vec::from_iter(report.stdout.lines().map(String::from));
    let [named, napping, unknown] =
        ["Portable.brief", "Portable.nap", UNKNOWN].map(|part| weight_of(&folded, part));
    println!("{runtime}: {named} us in the work, {napping} us in the sleep, {unknown} us unknown");
    // Going to sleep does take a few percent of the time.
    assert!(napping < 0.1 * (named + unknown), "{runtime}: {folded:#?}");
    assert!(unknown > 0.0 && counted > 0, "{runtime}: {counted} counted in {folded:#?}");
    assert_holds(
        &report.stderr,
        &format!("{counted} samples whose Java stack could not be had in time"),
    );
    assert_holds(&report.stderr, "Java frames came from the portable tracer");
}

#[test]
fn the_portable_tracer_finds_every_thread_and_charges_no_work_to_a_later_sleep() {
    let arts = APP.everywhere().map(|launch| Runtime::Art(launch.release()));
    for runtime in arts.chain([Runtime::HotSpot]) {
        let folder = Folder::new();
        let outcome = folder.run(&runtime.command(&folder, "Portable"));
        assert!(!outcome.stderr.contains("stackbeat:"), "{runtime}: {}", outcome.stderr);
        check_threads(&runtime, &folder);
        check_naps(&runtime, &folder, outcome.stdout.trim().parse().unwrap());
    }
}

#[test]
fn the_portable_tracer_puts_no_task_under_the_name_that_its_thread_had_before() {
    for runtime in Runtime::all() {
        let folder = Folder::new();
        folder.run(&runtime.command(&folder, "Renaming"));
        let folded = folder.folded("--by-thread tasks.sbt");
        for task in ["upload", "search"] {
            let is_in_task = |line: &&String| line.contains(&format!("Renaming.{task}"));
            let (right, wrong): (Vec<_>, Vec<_>) =
                folded.iter().filter(is_in_task).partition(|line| line.starts_with(task));
            println!("{runtime}: {task} has {} stacks under its name", right.len());
            assert!(wrong.is_empty(), "{runtime}: {wrong:#?}");
            assert!(!right.is_empty(), "{runtime}: {folded:#?}");
        }
    }
}

#[test]
fn the_portable_tracer_asks_the_right_thread_and_ends_no_wait() {
    for runtime in Runtime::all() {
        let folder = Folder::new();
        assert_eq!(folder.run(&runtime.command(&folder, "Directories")).stdout, "done\n");
        let waiting = folder.folded("--clock wall wait.sbt");
        assert!(weight_of(&waiting, "Waiter.descend;") > 0.0, "{runtime}: {waiting:#?}");
    }
}

#[test]
fn the_whitelist_finds_a_thread_among_its_namesakes() {
    for runtime in Runtime::all() {
        let folder = Folder::new();
        support::namesakes::assert_listed(&folder, &runtime.command(&folder, "Namesakes"));
    }
}

#[test]
fn a_ring_is_interrupted_after_an_uncaught_exception_and_not_after_a_clean_exit() {
    let clean = ["return", "exit", "survived"];
    let crashes = ["main", "finally", "last", "killed", "silenced", "exiting", "stopping"];
    for runtime in Runtime::all() {
        let folder = Folder::new();
        for way in clean.iter().chain(&crashes) {
            let outcome = folder.attempt(&(runtime.command(&folder, "Ending ") + way + "; exit"));
            let code = match *way {
                "killed" | "stopping" => 137,
                "main" | "finally" | "silenced" | "exiting" => 1,
                _ => 0,
            };
            assert_eq!(outcome.code, Some(code), "{runtime} {way}: {}", outcome.stderr);
            assert_eq!(outcome.stdout, "", "{runtime} {way}");
            // The exception is reported as it is without Stackbeat, and once.
            let reports =
                outcome.stderr.matches("\" java.lang.ArithmeticException: on purpose\n\tat ");
            let is_reported = ["survived", "main", "finally", "last"].contains(way);
            assert_eq!(
                reports.count(),
                usize::from(is_reported),
                "{runtime} {way}: {}",
                outcome.stderr
            );
        }
        let ways = [&clean[..], &crashes].concat();
        let found =
            folder.run(&runtime.command(&folder, &format!("Ending next {}", ways.join(" "))));
        let expected = ways.iter().map(|way| format!("{way} {}\n", crashes.contains(way)));
        assert_eq!(found.stdout, String::from_iter(expected), "{runtime}");
        let stacks = folder.folded("killed.sbt");
        assert!(weight_of(&stacks, "Ending.lastWork") > 0.0, "{runtime}: {stacks:#?}");
        let mark = b"uncaught java.lang.ArithmeticException";
        for way in ["main", "killed"] {
            let bytes = folder.read(&format!("{way}.sbt"));
            assert_eq!(
                bytes.windows(mark.len()).filter(|it| it == mark).count(),
                1,
                "{runtime} {way}"
            );
        }
    }
}

#[test]
fn a_start_from_the_manifest_keeps_the_crashed_run_of_each_process() {
    for runtime in Runtime::all() {
        let folder = Folder::new();
        let launch = |arguments: &str, code| {
            let outcome = folder.attempt(&(runtime.command(&folder, "Launching ") + arguments));
            assert_eq!(outcome.code, Some(code), "{runtime} {arguments}: {}", outcome.stderr);
            outcome
        };
        let warnings = launch("bad", 0).stderr;
        assert_holds(&warnings, "stackbeat: profiling has not started: rateHz: the rate must");
        assert_holds(&warnings, "stackbeat: this run's trace is kept in memory");

        assert_eq!(launch("app crash", 1).stdout, "false\n", "{runtime}");
        assert_eq!(launch("app:sync return", 0).stdout, "false\n", "{runtime}");
        assert_eq!(launch("app return", 0).stdout, "true\n", "{runtime}");
        assert_eq!(launch("app return", 0).stdout, "false\n", "{runtime}");
        for trace in ["memory.sbt", "previous.sbt"] {
            let stacks = folder.folded(trace);
            assert!(weight_of(&stacks, "Ending.lastWork") > 0.0, "{runtime} {trace}: {stacks:#?}");
        }
    }
}

#[test]
fn a_damaged_ring_from_the_last_run_does_not_stop_the_next() {
    let folder = Folder::new();
    folder.run(
        "mkdir -p no_backup/stackbeat; yes | head -c 70000 >no_backup/stackbeat/app.ring || true",
    );
    let command = Runtime::HotSpot.command(&folder, "Launching app return");
    // Only the call that wants the old trace fails.
    folder.refuses(&command, "at dev.stackbeat.Startup.savePreviousTrace");
    assert_eq!(folder.run(&command).stdout, "true\n");
}

#[test]
fn without_the_library_a_start_gives_the_reason_and_other_calls_do_nothing() {
    for runtime in Runtime::all() {
        let folder = Folder::new();
        // The AAR has such a library for x86.
        folder.run("$ROOT/android/aar/placeholder.sh | gcc -x c - -shared -fPIC -o refuses.so");
        for library in ["missing.so", "refuses.so"] {
            let property = format!("-Dstackbeat.library={library}");
            let reason = folder.run(&runtime.command_with(&folder, &property, "NoLibrary")).stdout;
            assert_holds(&reason, "cannot load Stackbeat's native library into this ");
            assert_holds(&reason, &format!("Tried:\n  {library}: "));
        }
    }
}
