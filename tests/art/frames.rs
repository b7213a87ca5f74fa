//! The ART tracer gives right and whole stacks, with default compiler options.

use std::fmt::Write;
use std::sync::LazyLock;

use support::{Folder, weight_of};

use crate::live::{App, Launch, Mode, VERSIONS};
use crate::profile::{Profile, Sample};

const SOURCE: &str = include_str!("programs/Frames.java");

/// The folder holds the app.
fn two_dex_files(debug_option: &str) -> (App, Folder) {
    let library = concat!("--source-path=", env!("CARGO_MANIFEST_DIR"), "/art/programs");
    let app = App::build(&["Frames.java", "CpuTime.java", library, "-implicit:none", debug_option]);
    let folder = Folder::new();
    (app.with_dex_of(&App::build(&["Library.java", debug_option]), &folder), folder)
}

static FRAMES: LazyLock<(App, Folder)> = LazyLock::new(|| two_dex_files("-g"));

fn releases() -> impl Iterator<Item = Launch> {
    FRAMES.0.everywhere().map(Launch::release)
}

/// Each is marked with whether it has mini debug info. The interpreter's own frames need none.
fn releases_on_any_rom() -> impl Iterator<Item = (Launch, bool)> {
    let compiled = releases().filter(|launch| launch.mode != Mode::Interpreter);
    let bare = compiled.map(|launch| (launch.without_mini_debug_info(), false));
    releases().map(|launch| (launch, true)).chain(bare)
}

#[test]
fn shares_are_within_a_point_with_inlined_methods_and_shared_code() {
    for (launch, has_debug_info) in releases_on_any_rom() {
        let profile = Profile::of(&launch, &Folder::new(), "Frames shares 3000");
        let parts = Vec::from_iter(profile.printed.lines().map(|line| {
            let (stack, ns) = line.strip_prefix("share ").unwrap().split_once(' ').unwrap();
            (stack, ns.parse::<f64>().unwrap())
        }));
        assert_eq!(parts.len(), 5);
        let true_total: f64 = parts.iter().map(|(_, ns)| ns).sum();
        let total = profile.weight_ns("Frames.main;Frames.shares;Frames.run;") as f64;
        profile.check((total / true_total - 1.0).abs() < 0.02, "the total is off");
        let mut worst = 0.0_f64;
        for (stack, ns) in parts {
            let share = 100.0 * profile.weight_ns(stack) as f64 / total;
            let truth = 100.0 * ns / true_total;
            worst = worst.max((share - truth).abs());
            profile.check(
                (share - truth).abs() <= 1.0,
                &format!("{stack} has {share}%, not {truth}%"),
            );
        }
        println!("{launch}: the worst share is off by {worst:.2} points");
        profile.is_whole();
        let is_doubled = |it: &Sample| it.frames.windows(2).any(|pair| pair[0].0 == pair[1].0);
        profile.check(!profile.holding("Frames.run;").any(is_doubled), "a frame is doubled");
        let says_so = profile.has_note("found by ART's stack maps");
        profile.check(says_so != has_debug_info, "the note on debug info is wrong");
    }
}

#[test]
fn an_apps_chores_give_whole_and_named_stacks() {
    for (launch, _) in releases_on_any_rom() {
        let profile = Profile::of(&launch, &Folder::new(), "Frames chores 700");
        profile.is_whole();
        let busy = profile.holding("Frames.main;Frames.chores;").count();
        profile.check(busy > 500, "too few stacks pass through the chores");
        let is_stray = |stack: &str| {
            stack.contains("Frames.chores") && !stack.starts_with("Frames.main;Frames.chores;")
        };
        let strays = profile.samples.iter().filter(|it| it.is_whole && is_stray(&it.stack)).count();
        profile.check(strays * 1000 <= busy, "stacks lack a frame, or have one too many");
        let unnamed = profile.holding("[unnamed").count();
        profile.check(unnamed * 100 <= busy, &format!("{unnamed} stacks have an unnamed method"));
    }
}

/// The JIT's own pointers are such constants in a process whose addresses happen to suit.
#[test]
fn a_constant_that_looks_like_a_method_header_costs_no_name() {
    let launch = FRAMES.0.on(11, Mode::Jit).release().without_mini_debug_info();
    let profile = Profile::of(&launch, &Folder::new(), "Frames headers 300");
    let right =
        profile.holding("Frames.main;Frames.headers;Frames.holdsHeaders;Frames.run;").count();
    let all = profile.holding("Frames.run;").count();
    profile.check(all >= 20 && right == all, "a stack lacks the method with the constants");
}

#[test]
fn a_stack_of_450_methods_is_whole() {
    // This one keeps even the class library in the interpreter with the largest frames.
    let slowest = VERSIONS.map(|it| FRAMES.0.on(it, Mode::Interpreter).vm_option("-Xint"));
    for launch in releases().chain(slowest) {
        let profile = Profile::of(&launch, &Folder::new(), "Frames deep 300");
        profile.is_whole();
        let expected = format!("Frames.main;{}Frames.run;", "Frames.deep;".repeat(451));
        let (right, all) =
            (profile.holding(&expected).count(), profile.holding("Frames.run;").count());
        profile.check(all >= 20 && right == all, "a stack has another depth");
    }
}

/// Where a dex file has no lines, as R8 leaves it, both give the dex pc.
#[test]
fn frames_have_the_lines_of_arts_own_stack_trace() {
    let (stripped, _folder) = two_dex_files("-g:none");
    let stripped = VERSIONS.map(|version| stripped.on(version, Mode::Aot));
    for launch in releases().chain(stripped) {
        let profile = Profile::of(&launch, &Folder::new(), "Frames lines 150");
        // The innermost one is where the stack trace was taken.
        let callers = profile.printed.lines().skip(1).map(|line| {
            let (name, line) = line.strip_prefix("frame ").unwrap().rsplit_once(':').unwrap();
            (name.to_owned(), line.parse().unwrap())
        });
        let mut expected: Vec<(String, u64)> = callers.collect();
        expected.reverse();
        assert_eq!(expected.len(), 6, "{launch}: {expected:?}");
        let mut inside = profile.holding("Frames.probe;Frames.run;").peekable();
        profile.check(inside.peek().is_some(), "the probe has no sample");
        for sample in inside {
            assert_eq!(sample.frames[..expected.len()], expected, "{launch}");
        }
    }
}

#[test]
fn a_mapping_tells_apart_the_methods_that_r8_merged() {
    let mut mapping = "com.example.Feed -> Frames:\n".to_owned();
    for method in ["load", "draw", "save"] {
        let line = 1 + SOURCE.lines().position(|it| it.ends_with(&format!("// {method}"))).unwrap();
        writeln!(mapping, "    {line}:{line}:void {method}():7:7 -> merged").unwrap();
        writeln!(mapping, "    {line}:{line}:void refresh():20 -> merged").unwrap();
    }
    for launch in releases().filter(|launch| launch.mode != Mode::Interpreter) {
        let folder = Folder::new();
        folder.write("mapping.txt", &mapping);
        launch.run(&folder, "Frames merged 3000");
        let stacks = folder.folded("trace.sbt --mapping mapping.txt");
        for (method, truth) in [("load", 50.0), ("draw", 30.0), ("save", 20.0)] {
            let stack = format!("com.example.Feed.refresh;com.example.Feed.{method}");
            let share = weight_of(&stacks, &stack) / 30_000.0;
            assert!((share - truth).abs() <= 1.0, "{launch}: {method} has {share}% in {stacks:#?}");
        }
    }
}

/// Chains `a7 > b7 > c7`, run in turn, so that the JIT compiles, packs, collects and reuses.
fn churn_source(chains: usize) -> String {
    let mut source = "public class Churn { static long sink;\n".to_owned();
    for i in 0..chains {
        let (turns, shift, factor) = (200 + i, i % 30 + 1, 2 * i + 12345);
        writeln!(
            source,
            "static long a{i}(long x) {{ return b{i}(x) ^ {i}; }}
             static long b{i}(long x) {{ return c{i}(x) + {i}; }}
             static long c{i}(long x) {{
                 for (int k = 0; k < {turns}; k++) x = (x ^ x >>> {shift}) * {factor}L + 1;
                 return x;
             }}"
        )
        .unwrap();
    }
    let cases = String::from_iter((0..chains).map(|i| format!("case {i}: return a{i}(x);\n")));
    source
        + &format!(
            "static long go(int i, long x) {{ switch (i) {{ {cases} default: return 0; }} }}
             public static void main(String[] arguments) throws Exception {{
                 dev.stackbeat.ProfilingSession session = dev.stackbeat.SamplingProfiler.builder()
                     .rateHz(2000).cpuClock(false).wallClock(true).quietWall(false)
                     .file(new java.io.File(\"trace.sbt\")).start();
                 long end = CpuTime.nowNs() + Long.parseLong(arguments[0]) * 1000000;
                 for (int i = 0; CpuTime.isBefore(end); i = (i + 1) % {chains})
                     for (int k = 0; k < 3000; k++) sink = go(i, sink);
                 session.close();
             }} }}"
        )
}

#[test]
fn jit_churn_gives_no_wrong_chain() {
    let source = format!("{}/Churn.java", env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(&source, churn_source(600)).unwrap();
    let app = App::build(&[&source, "CpuTime.java"]);
    for version in VERSIONS {
        // The usual cache grows and is collected. A small one is soon full, and its code unlisted.
        let usual = app.on(version, Mode::Jit).release();
        let small = usual.clone().vm_option("-Xjitthreshold:200").vm_option("-Xjitinitialsize:64K");
        let caches = [usual, small.vm_option("-Xjitmaxsize:128K")].into_iter();
        for launch in caches.flat_map(|it| [it.clone(), it.without_mini_debug_info()]) {
            let profile = Profile::of(&launch, &Folder::new(), "Churn 2500");
            let mut right = 0;
            for sample in profile.samples.iter().filter(|it| it.stack.contains("Churn.")) {
                let names =
                    sample.frames.iter().filter_map(|(name, _)| name.strip_prefix("Churn."));
                let names = Vec::from_iter(names);
                let number = names.last().unwrap().get(1..).unwrap();
                let chain = [
                    "main",
                    "go",
                    &format!("a{number}"),
                    &format!("b{number}"),
                    &format!("c{number}"),
                ]
                .join(";");
                // A frame whose code was freed before it was unwound keeps its place, but not its name.
                let runs = sample.frames.split(|(name, _)| name == "[unnamed Java method]");
                let mut rest = Some(chain.as_str());
                for (place, run) in runs.enumerate() {
                    let run = run.iter().filter_map(|(name, _)| name.strip_prefix("Churn."));
                    let run = Vec::from_iter(run).join(";");
                    rest = rest.and_then(|rest| match place == 0 && sample.is_whole {
                        true => rest.strip_prefix(&run),
                        false => Some(rest.split_once(&run)?.1),
                    });
                }
                let is_right = rest.is_some();
                assert!(is_right, "{launch}: {} is a wrong chain", sample.stack);
                right += usize::from(names.len() == 5);
            }
            let unnamed = profile.holding("[unnamed").count();
            let is_rare = unnamed * 100 <= profile.samples.len() && unnamed <= profile.unreadable();
            profile.check(is_rare, &format!("{unnamed} stacks have an unnamed method"));
            profile
                .check(right * 10 >= profile.samples.len() * 8, "few stacks have the whole chain");
            profile.is_whole();
        }
    }
}
