//! Hang capture.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use stackbeat::{BufferId, Hang, HangCapture, Profiler, begin_work, end_work, thread_id};
use support::{
    Folder, assert_holds, assert_refused, files_in, isolated, ring, sleep, spin_until, trace_in,
    trace_of, weight_of,
};

use crate::{with_class, with_program};

#[test]
fn normal_work_gives_no_capture() {
    let output = with_program("stall").run("./stall");
    assert!(output.truth("captures") <= output.truth("late_units"), "{}", output.stdout);
}

#[test]
fn a_stall_gives_one_capture_with_its_function_on_top() {
    for stall in ["spinning", "blocked"] {
        let folder = with_program("stall");
        let output = folder.run(&format!("./stall {stall}"));
        assert!(output.truth("captures") <= 1.0 + output.truth("late_units"), "{}", output.stdout);
        let function = format!("main;guilty_{stall}");
        let captures = (1..=output.truth("captures") as u32).map(|number| format!("{number}.sbt"));
        let mut captures =
            Vec::from_iter(captures.map(|it| (folder.folded(&format!("--clock wall {it}")), it)));
        println!("{captures:#?}");
        captures.retain(|(wall, _)| weight_of(wall, &function) > 0.0);
        let [(wall, capture)] = &captures[..] else { panic!("not one capture has {function}") };

        // What the watchdog was kept from seeing is in rows of one frame, such as `[unseen]`.
        let missed = Vec::from_iter(wall.iter().filter(|row| !row.contains(';')).cloned());
        let missed = weight_of(&missed, "[");
        let (guilty, all) = (weight_of(wall, &function), weight_of(wall, ""));
        assert!(all > 290_000.0 && guilty > 0.9 * (all - missed), "{stall}: {wall:#?}");
        let cpu = folder.folded(&format!("--clock cpu {capture}"));
        assert!(weight_of(&cpu, "normal_work") > 0.0, "{stall}: {cpu:#?}");
        let report = folder.run(&format!("stackbeat report {capture}")).stdout;
        assert_holds(&report, "--clock wall shows where");
        let info = folder.json(&format!("stackbeat info --json {capture}"));
        assert_eq!(info["markers"][0]["name"], "hang");
    }
}

#[test]
fn the_watchdog_keeps_no_process_alive_whose_own_threads_have_ended() {
    with_program("stall").run("./stall lingering");
}

#[test]
fn a_looper_message_that_hangs_is_captured_with_its_java_frames() {
    let folder = with_class("Stall");
    let outcome = folder.run("java -Xcheck:jni Stall");
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("", ""));
    for trace in ["spinning-4", "blocked-4", "spinning-8", "blocked-8"] {
        let wall = folder.folded(&format!("--clock wall {trace}"));
        let guilty = format!("Stall.{}", trace.split_once('-').unwrap().0);
        // The portable tracer cannot have a running thread's stack in time while they queue for a CPU.
        let is_excused = trace == "spinning-8"
            && ["[waiting for a CPU]", "[unknown Java stack]"]
                .iter()
                .all(|it| weight_of(&wall, it) > 0.0);
        assert!(weight_of(&wall, &guilty) > 0.0 || is_excused, "{trace}: {wall:#?}");
    }
}

static HANGS: Mutex<Vec<Hang>> = Mutex::new(Vec::new());

fn capture() -> HangCapture {
    let capture = HangCapture::new("hangs").max_wait(Duration::from_millis(20));
    capture.on_capture(|hang| HANGS.lock().unwrap().push(hang.clone()))
}

fn hang_until(is_done: impl Fn() -> bool) {
    begin_work(Duration::from_millis(1));
    spin_until(is_done);
    end_work();
}

fn captures() -> usize {
    HANGS.lock().unwrap().len()
}

/// Attaches hang capture. Also returns its watchdog's folder in /proc.
fn start_watchdog(profiler: &Profiler, capture: &HangCapture) -> (BufferId, PathBuf) {
    let before = files_in("/proc/self/task");
    let buffer = profiler.attach_hang_capture(capture).unwrap();
    let mut added = files_in("/proc/self/task");
    added.retain(|thread| !before.contains(thread));
    assert_eq!(added.len(), 1, "the watchdog is not the one new thread: {added:?}");
    (buffer, added.remove(0))
}

/// From now on the thread shares the calling thread's CPU, and hardly runs until that one sleeps.
fn hold_up(thread: &Path) {
    let (own, other) = (thread_id(), thread.file_name().unwrap().display());
    Folder::new().run(&format!(
        "cpu=$(taskset -cp {own} | grep -o '[0-9]*$')
         taskset -cp $cpu {own} && taskset -cp $cpu {other} && chrt --idle -p 0 {other}"
    ));
}

/// Attaches hang capture, and returns a count of how often its watchdog has gone to sleep.
fn attach_watchdog(profiler: &Profiler) -> impl Fn() -> u64 + use<> {
    let (_, watchdog) = start_watchdog(profiler, &capture());
    move || {
        let status = std::fs::read_to_string(watchdog.join("status")).unwrap();
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse().unwrap()
    }
}

isolated! {
    fn captures_are_limited_in_rate_and_the_rest_are_counted() {
        let ring = ring();
        let profiler = Profiler::builder().ring(&ring).start().unwrap();
        let skipped = || {
            profiler.flush().unwrap();
            let markers = trace_of(&ring).markers;
            markers.iter().filter(|(_, marker)| marker.name == b"hang, not captured").count()
        };
        let rare = profiler.attach_hang_capture(&capture().min_gap(Duration::from_secs(3600))).unwrap();
        assert_refused(profiler.attach_hang_capture(&capture()), "attached already");
        hang_until(|| captures() == 1);
        hang_until(|| skipped() == 1);
        hang_until(|| skipped() == 2);
        profiler.detach(rare).unwrap();
        assert_eq!((captures(), files_in("hangs").len()), (1, 1));

        profiler.attach_hang_capture(&capture().min_gap(Duration::from_millis(300))).unwrap();
        hang_until(|| captures() == 2);
        while captures() == 2 {
            let so_far = skipped();
            hang_until(|| captures() == 3 || skipped() > so_far);
            sleep(50);
        }
        let hangs = HANGS.lock().unwrap().clone();
        assert_eq!(hangs[2].skipped as usize, skipped() - 2);
        assert!(hangs.iter().all(|hang| hang.tid == thread_id() && !hang.has_ended), "{hangs:#?}");
        let trace = trace_in(&hangs[0].path);
        assert!(trace.markers[0].1.is_span);
    }

    fn a_detached_watchdog_leaves_later_hangs_to_the_next() {
        let profiler = Profiler::builder().start().unwrap();
        let (detached, watchdog) = start_watchdog(&profiler, &HangCapture::new("detached"));
        hold_up(&watchdog);
        profiler.detach(detached).unwrap();
        profiler.attach_hang_capture(&capture()).unwrap();
        let began = Instant::now();
        hang_until(|| began.elapsed() > Duration::from_millis(3));
        profiler.stop().unwrap();
        assert_eq!((files_in("detached").len(), files_in("hangs").len()), (0, 1));
    }

    fn a_hang_that_outlasts_the_gap_is_captured_after_all() {
        let profiler = Profiler::builder().start().unwrap();
        profiler.attach_hang_capture(&capture().min_gap(Duration::from_millis(500))).unwrap();
        hang_until(|| captures() == 1);
        hang_until(|| captures() == 2);
    }

    fn a_dump_does_not_replace_a_live_trace() {
        let ring = ring();
        let profiler = Profiler::builder().file("live").ring(&ring).start().unwrap();
        assert_refused(profiler.dump(&ring, "live"), "another recording");
    }

    fn the_watchdog_sleeps_through_idleness_and_through_work_that_is_on_time() {
        let profiler = Profiler::builder().start().unwrap();
        let watchdog_sleeps = attach_watchdog(&profiler);
        for _ in 0..100 {
            begin_work(Duration::from_secs(100));
            sleep(1);
            end_work();
        }
        sleep(300);
        assert!(watchdog_sleeps() < 10, "{}", watchdog_sleeps());
    }

    fn brief_units_wake_the_watchdog_about_once_in_an_eighth_of_their_deadline() {
        let profiler = Profiler::builder().start().unwrap();
        let watchdog_sleeps = attach_watchdog(&profiler);
        let start = std::time::Instant::now();
        for _ in 0..500 {
            begin_work(Duration::from_millis(800));
            sleep(1);
            end_work();
        }
        let leads = start.elapsed().as_millis() as u64 / 100;
        assert!(watchdog_sleeps() < 2 * leads + 10, "{} in {leads} leads", watchdog_sleeps());
    }

    fn bad_hang_captures_are_refused() {
        let profiler = Profiler::builder().start().unwrap();
        let refused = |capture, cause| assert_refused(profiler.attach_hang_capture(&capture), cause);
        refused(capture().history(Duration::ZERO), "history must be from 100");
        refused(capture().max_wait(Duration::MAX), "waited for");
        refused(capture().min_gap(Duration::ZERO), "between captures");
        refused(capture().max_bytes(0), "from 65536");
        refused(HangCapture::new("/proc"), "cannot write");
    }
}
