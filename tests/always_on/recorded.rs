//! The labels and markers of a program that links the library reach the trace of `record`.

use stackbeat::{Labels, Loss, Span, ThreadState, mark};
use stackbeat_format::read::{Sample, Trace};
use support::{Folder, assert_at_most, assert_holds, spin_until};

use crate::labels::{labels_of, sequence};
use crate::{with_class, with_program};

const SOURCE: &str = "$TESTS/always_on/programs/recorded.c";

/// `seen PATTERN OPTION...` waits until a report on the recording that is under way has such a stack.
const SEEN: &str = r#"seen() {
    until stackbeat report --format folded "${@:2}" stackbeat.sbt 2> /dev/null | grep "$1" > /dev/null; do
        ((SECONDS < 150)) || return
        sleep 0.05
    done
}"#;

fn with_static_library() -> Folder {
    Folder::built_by(&format!("cc {SOURCE} $LIB/libstackbeat.a -o static"))
}

/// The function was sampled, and each of its samples has that value of the label `step`.
#[track_caller]
fn assert_has_step(folded: &[String], function: &str, label: &str) {
    let is_in_it = |line: &&String| line.split([';', ' ']).any(|frame| frame == function);
    let lines = Vec::from_iter(folded.iter().filter(is_in_it));
    assert!(!lines.is_empty(), "no {function} in {folded:#?}");
    assert!(lines.iter().all(|line| line.starts_with(label)), "not all {label}: {lines:#?}");
}

/// Each function has the label that is named after it.
#[track_caller]
fn assert_has_steps(folder: &Folder, arguments: &str, functions: &[&str]) {
    let folded = folder.folded(&format!("--by-label step {arguments}"));
    for &function in functions {
        match function.rsplit('.').next().unwrap() {
            "cleared" => assert_has_step(&folded, function, "[no step];"),
            name => assert_has_step(&folded, function, &format!("step=is-{name};")),
        }
    }
}

/// Each marker's name, whether it is a span, and its thread's name.
fn markers_of(trace: &Trace) -> Vec<(&str, bool, &str)> {
    let text = |bytes| str::from_utf8(bytes).unwrap();
    let markers = trace.markers.iter().map(|(thread, marker)| {
        (text(&marker.name), marker.is_span, text(&trace.threads[thread].name))
    });
    let mut markers = Vec::from_iter(markers);
    markers.sort();
    markers
}

const PARENTS_STEPS: [&str; 4] = ["early", "prepared", "cleared", "in_parent"];

/// Records the scene `steps`, of a program that the kernel calls `name`.
#[track_caller]
fn check_steps(folder: &Folder, options: &str, name: &str, arguments: &str) {
    let summary = folder.run(&format!("stackbeat record {options} -- ./{name} {arguments} steps"));
    assert_holds(&summary.stderr, "1 labels cut or dropped");
    assert_holds(&summary.stderr, "1 markers cut or dropped");
    assert_has_steps(folder, "stackbeat.sbt", &PARENTS_STEPS);
    assert_has_steps(folder, "stackbeat.sbt", &["inherited", "in_child"]);

    let trace = folder.trace("stackbeat.sbt");
    let expected = [
        ("ending", false, "brief"),
        ("forked", false, name),
        ("frame", true, name),
        ("tap", false, "brief"),
    ];
    assert_eq!(markers_of(&trace), expected);
    let find = |name: &[u8]| trace.markers.iter().find(|(_, marker)| marker.name == name).unwrap();
    let ((parent, frame), (child, _), (_, tap)) = (find(b"frame"), find(b"forked"), find(b"tap"));
    assert!((frame.start_ns..=frame.end_ns).contains(&tap.start_ns), "{frame:?} {tap:?}");
    for sample in &trace.samples {
        match labels_of(&trace, sample).as_str() {
            "step=is-in_parent" => assert_eq!(sample.thread, *parent),
            "step=is-in_child" => assert_eq!(sample.thread, *child),
            _ => {}
        }
    }
}

#[test]
fn c_is_heard_through_the_shared_library_on_either_timer() {
    let folder = with_program("recorded");
    check_steps(&folder, "", "recorded", "");
    folder.run("rm stackbeat.sbt");
    check_steps(&folder, "--clock wall --wall timers", "recorded", "");
}

#[test]
fn c_is_heard_through_the_static_library_from_its_first_constructor() {
    check_steps(&with_static_library(), "", "static", "");
}

#[test]
fn c_is_heard_through_a_library_that_is_loaded_later() {
    let folder = Folder::built_by(&format!(
        "cc -shared -fPIC {SOURCE} -lstackbeat -o plugin.so
         cc $TESTS/always_on/programs/load_and_run.c -o loader"
    ));
    check_steps(&folder, "--clock wall", "loader", "./plugin.so");
}

#[test]
fn a_library_is_heard_before_the_constructors_of_the_program_that_holds_the_copy() {
    let folder = Folder::built_by(&format!(
        "cc -shared -fPIC $TESTS/always_on/programs/calls_first.c -o first.so
         cc {SOURCE} -rdynamic -Wl,--no-as-needed ./first.so $LIB/libstackbeat.a -o static"
    ));
    for (call, labels, markers) in [
        ("set_label", "first=set,step=is-early", 0),
        ("labels_new", "first=made,step=is-early", 0),
        ("mark", "step=is-early", 1),
    ] {
        folder.run(&format!("rm -f *.sbt; FIRST={call} stackbeat record -- ./static early"));
        let trace = folder.trace("stackbeat.sbt");
        assert!(sequence(&trace).contains(&labels.into()), "{call}: {:?}", sequence(&trace));
        assert_eq!(trace.markers.len(), markers, "{call}");
    }
}

#[test]
fn a_host_survives_closing_a_plugin_that_first_labels_in_its_destructor() {
    let folder = Folder::built_by(
        "cd $TESTS/always_on/programs
         cc -shared -fPIC tidy_plugin.c -lstackbeat -o $OLDPWD/shared.so
         cc -shared -fPIC tidy_plugin.c $LIB/libstackbeat.a -o $OLDPWD/static.so
         cc closes_plugin.c -o $OLDPWD/host",
    );
    for front in ["", "stackbeat record --rate 1000 --"] {
        folder.run(&format!("{front} ./host ./shared.so unloads; {front} ./host ./static.so"));
    }
}

#[test]
fn a_program_with_its_own_profiler_has_them_in_both_traces() {
    let folder = with_program("recorded");
    check_steps(&folder, "", "recorded", "own");
    assert_has_steps(&folder, "own.sbt", &PARENTS_STEPS);
    let own = folder.trace("own.sbt");
    assert_eq!(Vec::from_iter(markers_of(&own).iter().map(|it| it.0)), ["ending", "frame", "tap"]);
    assert_eq!((own.lost[&Loss::DroppedLabels], own.lost[&Loss::DroppedMarkers]), (1, 1));
}

#[test]
fn a_blocked_thread_has_its_labels_in_quiet_mode() {
    let folder = with_program("recorded");
    folder.run(&format!(
        "{SEEN}; for wait in first_wait second_wait; do seen $wait --state blocked; echo; done |
         stackbeat record --clock wall -- ./recorded waits"
    ));
    assert_has_steps(&folder, "--state blocked stackbeat.sbt", &["first_wait", "second_wait"]);
    // Only a wait that began or ended under the logger's eyes may lose them.
    let trace = folder.trace("stackbeat.sbt");
    let dropped = trace.lost.get(&Loss::DroppedLabels).copied().unwrap_or(0);
    let is_bare_wait =
        |it: &&Sample| matches!(it.state, ThreadState::Blocked { .. }) && it.labels.is_none();
    assert_at_most(dropped as f64, trace.samples.iter().filter(is_bare_wait).count() as f64);
}

#[test]
fn a_wait_never_has_the_labels_of_the_work_after_it() {
    for command in
        ["stackbeat record --clock wall --rate 1000 -- ./brief_waits", "./brief_waits own"]
    {
        let folder = with_program("brief_waits");
        folder.run(&format!(
            "{SEEN}; (seen step=waiting --state blocked --by-label step; sleep 1; echo) | {command}"
        ));
        let trace = folder.trace("stackbeat.sbt");
        let in_poll = ThreadState::Blocked { system_call: Some(libc::SYS_ppoll as u32) };
        let waits = trace.samples.iter().filter(|it| it.state == in_poll);
        let waits = Vec::from_iter(waits.map(|it| labels_of(&trace, it)));
        let count = |labels| waits.iter().filter(|&it| it == labels).count() as u64;
        assert!(count("step=waiting") > 0, "{command}: {waits:?}");
        assert_eq!(count("step=working"), 0, "{command}: of {} waits", waits.len());
        let dropped = trace.lost.get(&Loss::DroppedLabels);
        assert!(count("") == 0 || dropped.is_some(), "{command}: {} are uncounted", count(""));
    }
}

#[test]
fn waits_whose_labels_cannot_be_read_are_counted() {
    let folder = with_static_library();
    // A program that its user may not read is not dumpable.
    folder.run(
        "cp $LIB/stackbeat .; chmod 777 .; chmod 111 static
         [ $UID != 0 ] || user='setpriv --reuid=65534 --regid=65534 --clear-groups'
         (until stackbeat info stackbeat.sbt 2>&1 | grep 'labels cut' > /dev/null || ((SECONDS > 150))
          do sleep 0.05; done; echo; echo) |
         $user ./stackbeat record --clock wall -- ./static waits"
    );
    let lost = folder.trace("stackbeat.sbt").lost;
    assert!(
        lost.contains_key(&Loss::HiddenWaits) && lost.contains_key(&Loss::DroppedLabels),
        "{lost:?}"
    );
}

#[test]
fn the_largest_set_arrives_whole_beside_a_copy_of_the_stack_too() {
    let label = |key: char| {
        let value = key.to_ascii_uppercase();
        format!("{}={}", key.to_string().repeat(64), value.to_string().repeat(256))
    };
    let expected = Vec::from_iter(('a'..='p').map(label)).join(",");
    for unwind in ["auto", "copy"] {
        let folder = with_program("recorded");
        folder.run(&format!("stackbeat record --unwind {unwind} -- ./recorded largest"));
        let trace = folder.trace("stackbeat.sbt");
        assert_eq!(sequence(&trace).last(), Some(&expected));
        assert!(trace.notes.is_empty() && !trace.lost.contains_key(&Loss::DroppedLabels));
        let key = "p".repeat(64);
        let folded = folder.folded(&format!("--by-label {key} stackbeat.sbt"));
        assert_has_step(&folded, "largest", &label('p'));
    }
}

#[test]
fn the_labels_of_two_copies_of_the_library_are_joined_and_a_clash_is_counted() {
    let folder = with_program("recorded");
    folder.run("cp $LIB/libstackbeat.so copy.so; stackbeat record -- ./recorded copies");
    let folded = folder.folded("--by-label step --by-label copy stackbeat.sbt");
    assert_has_step(&folded, "joined", "step=is-early;copy=is-joined;");
    assert_has_step(&folded, "clashing", "step=is-early;copy=is-clashing;");
    assert!(folder.trace("stackbeat.sbt").lost.contains_key(&Loss::DroppedLabels));
}

/// Without reuse, the scene's values would take 30 MiB.
const MOST_GROWTH_KIB: f64 = 2048.0;

#[test]
fn a_flood_with_the_recorder_stopped_is_bounded_and_counted_and_costs_no_sample() {
    let folder = with_program("recorded");
    let outcome = folder.run("stackbeat record --rate 100 -- ./recorded stopped");
    assert_at_most(outcome.truth("growth_kib"), MOST_GROWTH_KIB);
    let trace = folder.trace("stackbeat.sbt");
    assert_eq!((trace.markers.len(), trace.lost[&Loss::DroppedMarkers]), (4096, 10_000 - 4096));
    let lost = |kind| trace.lost.get(&kind);
    assert_eq!((lost(Loss::SlotMisses), lost(Loss::DroppedLabels)), (None, None));
    // Each sample has kept the text of its moment, long after the set has made room for others.
    let requests = Vec::from_iter(sequence(&trace).iter().filter_map(|labels| {
        let value = labels.strip_prefix("request=")?.strip_suffix(",step=is-early")?;
        value.parse::<usize>().ok().inspect(|number| assert_eq!(value.len(), 8 + number % 240))
    }));
    assert!(requests.len() > 1 && requests.is_sorted(), "{requests:?}");
    assert_has_step(&folder.folded("--by-label request stackbeat.sbt"), "last", "request=is-last;");
}

#[test]
fn a_flood_ends_with_the_recorder_dead() {
    let folder = with_program("recorded");
    let outcome = folder.run("stackbeat record -- ./recorded killed | cat || [ $? = 137 ]");
    assert_at_most(outcome.truth("growth_kib"), MOST_GROWTH_KIB);
}

#[test]
fn java_is_heard_whether_it_runs_or_waits() {
    let folder = with_class("Recorded");
    folder.run(&format!(
        "{SEEN}; (seen Recorded.working --clock cpu; seen Recorded.waiting --clock wall --state blocked; echo) |
         stackbeat record --clock both -- java Recorded"
    ));
    assert_has_steps(&folder, "--clock cpu stackbeat.sbt", &["Recorded.working"]);
    assert_has_steps(&folder, "--clock wall stackbeat.sbt", &["Recorded.waiting"]);
    let trace = folder.trace("stackbeat.sbt");
    let markers = markers_of(&trace);
    let waiter = "a name that the kernel cuts";
    assert!(
        matches!(markers[..], [("frame", true, _), ("tap", false, name)] if name == waiter),
        "{markers:?}"
    );
    let is_labelled_wait = |sample| labels_of(&trace, sample) == "step=is-waiting";
    let mut waits =
        trace.samples.iter().filter(|it| matches!(it.state, ThreadState::Blocked { .. }));
    assert!(waits.any(is_labelled_wait));
}

#[test]
fn rust_is_heard() {
    if std::env::var_os("IS_RECORDED").is_some() {
        let _span = Span::begin("frame").unwrap();
        Labels::new([("step", "is-in-rust")]).unwrap().apply();
        let has_label = |trace: Vec<u8>| trace.windows(10).any(|bytes| bytes == b"is-in-rust");
        spin_until(|| std::fs::read("stackbeat.sbt").is_ok_and(has_label));
        return mark("tap").unwrap();
    }
    let (folder, program) = (Folder::new(), std::env::current_exe().unwrap());
    folder.run(&format!("IS_RECORDED=1 stackbeat record -- {program:?} recorded::rust_is_heard"));
    let trace = folder.trace("stackbeat.sbt");
    assert!(sequence(&trace).contains(&"step=is-in-rust".into()), "{:?}", sequence(&trace));
    let markers = Vec::from_iter(markers_of(&trace).iter().map(|it| (it.0, it.1)));
    assert_eq!(markers, [("frame", true), ("tap", false)]);
}
