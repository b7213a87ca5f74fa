//! Blocked Java threads have the names of their waits, wherever states are shown.

use serde_json::{Value, json};
use stackbeat_format::{Clock, ThreadState};
use support::{Folder, assert_holds};

use crate::java_stacks::{FUTEX, JavaRecording, READ};

fn wait_of(system_call: Option<u32>, stack: &str) -> Value {
    let mut java = JavaRecording::new(Clock::Wall);
    let folder = java.blocked(system_call).sample(stack).recording.saved();
    folder.json("stackbeat info t.sbt --json")["states"][0]["java_wait"].clone()
}

#[test]
fn each_runtimes_frames_name_the_wait() {
    for (expected, stack) in [
        ("monitor-enter", "A.f > jvm!ObjectMonitor::enter(JavaThread*) > c!pthread_cond_wait"),
        ("monitor-enter", "A.f > art!art::Monitor::Lock<(art::LockReason)1>(art::Thread*)"),
        ("monitor-enter", "java.lang.Object.wait > jvm!JVM_MonitorWait > jvm!ObjectMonitor::enter"),
        ("monitor-wait", "A.f > java.lang.Object.wait > java.lang.Object.wait0(J)V"),
        ("monitor-wait", "0x7f0000001000 > jvm!JVM_MonitorWait > c!pthread_cond_wait"),
        ("park", "A.f > jdk.internal.misc.Unsafe.park"),
        ("park", "sun.misc.Unsafe.park > java.lang.Thread.parkFor$ > java.lang.Object.wait"),
        ("park", "0x7f0000001000 > jvm!Unsafe_Park"),
        ("sleep", "A.f > java.lang.Thread.sleep > java.lang.Thread.sleepNanos0"),
        ("sleep", "A.f > java.lang.Thread.sleep > art!art::Monitor::Wait(art::Thread*)"),
        ("sleep", "java.lang.Thread.sleep > java.lang.VirtualThread.park > sun.misc.Unsafe.park"),
        ("sleep", "0x7f0000001000 > jvm!JVM_Sleep"),
    ] {
        for system_call in [FUTEX, None] {
            assert_eq!(wait_of(system_call, stack), expected, "{stack}");
        }
    }
    assert_eq!(wait_of(READ, "A.f > java.io.FileInputStream.readBytes"), "io");
    assert_eq!(
        wait_of(READ, "jvm!JavaCalls::call > 0x7f0000001000 > nio!Java_sun_nio_ch_Net_poll"),
        "io"
    );
    assert_eq!(wait_of(None, "A.f > own!fetch > c!recv > c!__libc_recv"), "io");
}

#[test]
fn a_wait_that_is_none_of_javas_gets_no_name() {
    for (system_call, stack) in [
        (FUTEX, "jvm!VMThread::run() > jvm!Monitor::wait(long) > c!pthread_cond_wait"),
        (FUTEX, "A.f > jvm!InstanceKlass::initialize > jvm!ObjectMonitor::wait(long)"),
        (FUTEX, "java.lang.Thread.sleep > jvm!JVM_Sleep > jvm!SafepointSynchronize::block()"),
        (FUTEX, "A.f > own!ObjectMonitor::enter() > c!pthread_mutex_lock"),
        (FUTEX, "A.sleep > a.Object.wait"),
        (None, "A.f > own!read"),
        (READ, "jvm!AttachListener::dequeue() > c!read"),
        (READ, "app!main > c!read"),
    ] {
        assert_eq!(wait_of(system_call, stack), Value::Null, "{stack}");
    }
}

/// 1 ms in each wait, in a wait with no name, and running.
fn every_wait() -> Folder {
    let mut java = JavaRecording::new(Clock::Wall);
    java.blocked(FUTEX).sample("A.enter > jvm!ObjectMonitor::enter").sample("A.other > jvm!f");
    java.sample("A.wait > java.lang.Object.wait").sample("A.sleep > java.lang.Thread.sleep");
    java.sample("A.park > sun.misc.Unsafe.park").blocked(READ).sample("A.read");
    java.recording.state = ThreadState::Running;
    java.sample("A.busy > sun.misc.Unsafe.park").recording.saved()
}

#[test]
fn a_state_chooses_its_waits() {
    let folder = every_wait();
    for (state, methods) in [
        ("monitor", "enter wait"),
        ("monitor-enter", "enter"),
        ("monitor-wait", "wait"),
        ("park", "park"),
        ("sleep", "sleep"),
        ("io", "read"),
        ("blocked", "enter other park read sleep wait"),
    ] {
        let expected = Vec::from_iter(methods.split(' ').map(|it| format!("A.{it} 1000")));
        assert_eq!(folder.folded(&format!("t.sbt --java --state {state}")), expected);
    }
    folder.refuses("stackbeat report t.sbt --state park --function A.read", "no sample passes");
}

#[test]
fn top_info_the_page_and_pprof_show_the_waits() {
    let folder = every_wait();
    for command in ["report", "info"] {
        let text = folder.run(&format!("stackbeat {command} t.sbt")).stdout;
        for state in [
            "futex (monitor enter)",
            "futex (monitor wait)",
            "futex (park)",
            "futex (sleep)",
            "read (I/O)",
            "futex",
        ] {
            assert_holds(&text, &format!("1.0 ms blocked in {state}\n"));
        }
    }
    let info = folder.json("stackbeat info t.sbt --json");
    let park = json!({ "state": "blocked", "system_call": "futex", "java_wait": "park", "wall_ns": 1_000_000 });
    assert!(info["states"].as_array().unwrap().contains(&park), "{info}");
    let page = folder.run("stackbeat report t.sbt --format html").stdout;
    assert_holds(&page, "1.0 ms blocked (monitor enter)");
    folder.run("stackbeat report t.sbt --format pprof | gunzip >plain");
    folder.run("grep -aq java_wait plain; grep -aq monitor-enter plain");
}
