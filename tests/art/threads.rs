//! Threads that are briefer than the look for threads, and what ART logs meanwhile.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use support::{Folder, Output, around, assert_holds, share_error, tick, weight_of};

use crate::live::{App, Launch, Mode, SCRIPTS, VERSIONS};

static APP: LazyLock<App> = LazyLock::new(|| App::build(&["BriefThreads.java", "brief_threads.c"]));

/// Both versions, dumpable and not.
fn launches() -> impl Iterator<Item = Launch> {
    let launches = VERSIONS.into_iter().map(|version| APP.on(version, Mode::Jit));
    launches.flat_map(|launch| [launch.clone(), launch.release()])
}

#[track_caller]
fn printed(outcome: &Output, name: &str) -> f64 {
    let value = outcome.stdout.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {name} in:\n{}", outcome.stdout)).parse().unwrap()
}

fn notes(folder: &Folder) -> String {
    folder.json("stackbeat info trace.sbt --json")["notes"].to_string()
}

#[test]
fn threads_of_3_ms_are_found_and_no_sleeper_is_woken() {
    // On a saturated CPU a thread starts just after a tick, and may end before the next. Real-time
    // priority spares it that. Without it, only what the ticks did meet can be asked for.
    let is_real_time = Folder::new().attempt("chrt --rr 1 true").code == Some(0);
    let priority = if is_real_time { "chrt --rr 1" } else { "" };
    // Chance decides whether one tick more or fewer meets each of the 250 threads.
    let by_chance = around(1.0, share_error(0.5, 250.0) * tick() / 0.003);
    for launch in launches() {
        let folder = Folder::new();
        let command = launch.command(&folder, "BriefThreads measure 250");
        let outcome = folder.run(&format!("{priority} {command}"));
        let folded = folder.folded("trace.sbt");
        for (kind, function) in [("java", ";BriefThreads.javaWork"), ("native", ";native_work")] {
            let found_ns = weight_of(&folded, function) * 1e3;
            let [of_used, of_ticked] =
                ["used", "ticked"].map(|it| found_ns / printed(&outcome, &format!("{kind}_{it}")));
            let figures =
                format!("{launch}: {kind}: {of_used:.3} of used, {of_ticked:.3} of ticked");
            println!("{figures}");
            assert!((0.95..1.05).contains(&of_ticked), "{figures}");
            assert!(!is_real_time || by_chance.contains(&of_used), "{figures}");
        }
        let callers = folded.iter().filter_map(|line| Some(line.split_once(";native_work")?.0));
        assert_eq!(Vec::from_iter(callers.filter(|it| it.contains("stackbeat"))), [""; 0]);
        assert_eq!(printed(&outcome, "interruptions"), 0.0, "{launch}");
        assert_eq!(printed(&outcome, "read_only"), 1.0, "{launch}: ART's imports stay writable");
        let notes = notes(&folder);
        assert!(!notes.contains("are missed"), "{launch}: {notes}");
        assert!(!is_real_time || !notes.contains("ticks"), "{launch}: {notes}");
    }
}

#[test]
fn no_timer_outlives_its_thread_through_restarts_forks_and_shutdown() {
    for launch in launches() {
        let outcome = launch.run(&Folder::new(), "BriefThreads churn");
        let expected = "timers_of_a_new_thread 1\nspare_timers_unwatched 0\nfailed_children 0\n\
                        timers_when_stopped 0\nspare_timers_watched 0\n";
        assert_eq!(outcome.stdout, expected, "{launch}");
    }
}

#[test]
fn another_hook_is_left_in_place_and_the_trace_says_what_is_missed() {
    for version in VERSIONS {
        let (launch, folder) = (APP.on(version, Mode::Jit).release(), Folder::new());
        let outcome = launch.run(&folder, "BriefThreads hooked");
        assert_eq!(printed(&outcome, "hooked_calls"), 5.0, "{launch}");
        assert_holds(&notes(&folder), "brief threads are missed");
    }
}

#[test]
fn an_app_can_keep_its_imports_untouched() {
    let (launch, folder) = (APP.on(14, Mode::Jit).release(), Folder::new());
    let outcome = launch.run(&folder, "BriefThreads opt-out");
    assert_eq!(outcome.stdout, "redirected_when_off 0\nredirected_by_default 1\n");
    assert_holds(&notes(&folder), "brief threads are missed");
}

#[test]
fn the_trace_explains_threads_that_no_tick_meets() {
    let (launch, folder) = (APP.on(14, Mode::Jit).release(), Folder::new());
    launch.run(&folder, "BriefThreads between-ticks");
    assert_holds(&notes(&folder), "they ran between the kernel's ticks");
}

#[test]
fn brief_threads_that_can_get_no_timer_are_counted() {
    let (launch, folder) = (APP.on(14, Mode::Jit).release(), Folder::new());
    let command = launch.command(&folder, "BriefThreads crowded 200 20");
    // The limit counts all of a user's timers, so one that another test's app deletes would make room.
    // A user namespace has a count of its own. Its user would look for the runtimes in another cache.
    let runtimes = format!("STACKBEAT_ART_RUNTIMES=$(dirname \"$('{SCRIPTS}/runtime.sh' 14)\")");
    let alone = format!("{runtimes} unshare --map-user=10123 --map-group=10123");
    // The profiler takes at most half of that limit.
    folder.run(&format!("{alone} bash -c \"ulimit -i 400; {command}\""));
    assert_eq!(folder.json("stackbeat info trace.sbt --json")["lost"]["untimed_threads"], 20);
    assert_holds(&notes(&folder), "too many threads for `ulimit -i`");
}

#[test]
fn art_logs_nothing_that_it_would_not_log_unprofiled() {
    for launch in launches() {
        let folder = Folder::new();
        // Times, ids and addresses differ between runs, and so does ART's talk of slow work.
        let [plain, profiled] = ["plain", "profiled"].map(|how| -> BTreeSet<String> {
            let log = launch.run(&folder, &format!("BriefThreads {how}")).stderr;
            let lines = log.lines().filter(|line| !is_about_load(line));
            lines.map(|line| line.replace(|c: char| c.is_ascii_digit() || c == ' ', "")).collect()
        });
        let added: Vec<_> = profiled.difference(&plain).collect();
        assert!(added.is_empty(), "{launch}: {added:#?}");
        let stacks = folder.folded("trace.sbt");
        assert!(weight_of(&stacks, "BriefThreads.") > 0.0, "{launch}: {stacks:#?}");
    }
}

/// A busy machine makes ART warn that something took long.
fn is_about_load(line: &str) -> bool {
    [" took ", " took: ", "Long monitor contention"].iter().any(|words| line.contains(words))
}
