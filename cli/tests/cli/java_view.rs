//! `--java`.

use stackbeat_format::{Clock, Outcome};
use support::synthetic::typical;
use support::{assert_holds, weight_of};

use crate::java_stacks::{FUTEX, JavaRecording};

const START: &str = "c!clone3 > c!start_thread > jvm!thread_entry > jvm!JavaCalls::call_helper";
const PARK: &str = "java.util.concurrent.locks.LockSupport.park > jdk.internal.misc.Unsafe.park \
    > jvm!Unsafe_Park > c!pthread_cond_wait > c!__futex_abstimed_wait_common64";

#[track_caller]
fn assert_folds(java: &mut JavaRecording, stack: &str, expected: &str) {
    let folder = java.sample(stack).recording.saved();
    assert_eq!(folder.folded("t.sbt --java"), [format!("{expected} 1000")], "{stack}");
}

fn running() -> JavaRecording {
    JavaRecording::new(Clock::Cpu)
}

#[test]
fn the_jvms_time_goes_to_the_java_method_that_it_served() {
    for (inner, expected) in [
        ("jvm!InterpreterRuntime::_new > c!malloc", ""),
        ("[vtable chunks]", ""),
        ("0x7f0000001000", ""),
        ("[caller may be missing] > jvm!stub", ""),
        ("jvm!InstanceKlass::initialize > Tax.<clinit>", ";Tax.<clinit>"),
        ("sun.nio.ch.Net.poll > nio!Java_sun_nio_ch_Net_poll > c!poll", ";sun.nio.ch.Net.poll"),
        ("java.util.HashMap.get", ";java.util.HashMap.get"),
        ("art!artAllocObjectFromCode > c!memset", ""),
        ("[unnamed Java method]", ";[unnamed Java method]"),
    ] {
        let stack = format!("{START} > Shop.main > {inner}");
        assert_folds(&mut running(), &stack, &format!("Shop.main{expected}"));
    }
}

#[test]
fn the_programs_native_code_stays_with_the_system_function_that_it_calls() {
    for (stack, expected) in [
        (
            "Shop.zip > own!Java_Shop_zip > c!malloc > c!_int_malloc",
            "Shop.zip;Java_Shop_zip;malloc",
        ),
        ("Shop.zip > own!pack > jvm!jni_NewString > c!malloc", "Shop.zip;pack"),
        ("Shop.zip > own!pack > jvm!jni_CallVoidMethod > Shop.done", "Shop.zip;pack;Shop.done"),
        ("Shop.zip > own!sort > c!qsort > c!msort > own!compare", "Shop.zip;sort;qsort;compare"),
        ("Shop.zip > [caller may be missing] > own!pack", "Shop.zip;[caller may be missing];pack"),
        ("Shop.find > art!trampoline > sqlite!sqlite3_step", "Shop.find;sqlite3_step"),
        ("c!__libc_start_main > app!main > jvm!jni_CallVoidMethod > Shop.run", "main;Shop.run"),
    ] {
        assert_folds(&mut running(), stack, expected);
    }
}

#[test]
fn a_wait_counts_for_the_method_that_asked_for_it() {
    let queue = "java.util.concurrent.LinkedBlockingQueue.take";
    let enter = "jvm!ObjectMonitor::enter > c!pthread_cond_wait";
    for (stack, expected) in [
        (format!("Shop.pay > java.util.concurrent.locks.ReentrantLock.lock > {PARK}"), "Shop.pay"),
        (format!("Shop.pay > {queue} > {PARK}"), "Shop.pay"),
        (format!("Shop.pay > java.util.Hashtable.get > {enter}"), "Shop.pay"),
        (
            format!("Shop.pay > java.util.List.forEach > Shop.add > {enter}"),
            "Shop.pay;java.util.List.forEach;Shop.add",
        ),
        ("Shop.pay > java.lang.Thread.join > java.lang.Object.wait > jvm!wait".into(), "Shop.pay"),
        (
            format!("java.lang.Thread.run > {queue} > {PARK}"),
            &format!("java.lang.Thread.run;{queue}"),
        ),
        ("java.lang.Thread.sleep > jvm!JVM_Sleep".into(), "java.lang.Thread.sleep"),
    ] {
        let mut java = JavaRecording::new(Clock::Wall);
        assert_folds(java.blocked(FUTEX), &format!("{START} > {stack}"), expected);
    }
    assert_folds(&mut running(), &format!("Shop.pay > {queue} > {PARK}"), "Shop.pay");
}

#[test]
fn a_thread_that_runs_no_java_gets_a_row() {
    for (thread, stack, expected) in [
        ("GC Thread#12", "c!start_thread > jvm!WorkerThread::run > c!memmove", "GC Thread"),
        ("demo", "c!start_thread > jvm!CompileBroker::compiler_thread_loop() > jvm!f", "compiler"),
        ("demo", "java!_start > java!main > jli!JLI_Launch > c!pthread_join", "launcher"),
        ("Jit thread pool", "c!start_thread > art!art::ThreadPoolWorker::Run", "Jit thread pool"),
    ] {
        let mut java = running();
        java.recording.thread(1, 100, thread);
        assert_folds(&mut java, stack, &format!("[JVM: {expected}]"));
    }
}

#[test]
fn the_marks_of_a_cut_stack_stay() {
    let failed = "[Java walk failed: caller not found]";
    for (stack, expected) in [
        (format!("{failed} > Shop.pay > jvm!f"), format!("[truncated];{failed};Shop.pay")),
        ("0x7f0000001000 > jvm!JVM_Sleep > c!futex".into(), "[truncated];[JVM: main]".into()),
        ("[unknown Java stack] > jvm!f".into(), "[truncated];[unknown Java stack]".into()),
    ] {
        let mut java = running();
        java.recording.outcome = Outcome::Truncated;
        assert_folds(&mut java, &stack, &expected);
    }
}

#[test]
fn no_time_is_lost_and_stacks_outside_the_jvm_stay_whole() {
    let mut java = running();
    java.sample(&format!("{START} > Shop.main > jvm!f")).sample(START);
    java.sample("c!start_thread > own!decode > c!malloc > c!_int_malloc").recording.charge(5);
    let folder = java.recording.saved();
    let native = "main;start_thread;decode;malloc;_int_malloc 1000";
    let expected = ["[unsampled] 2000", "main;Shop.main 1000", "main;[JVM: main] 1000", native];
    assert_eq!(folder.folded("t.sbt --java --by-thread"), expected);
    assert_eq!(weight_of(&folder.folded("t.sbt"), ""), 5000.0);
    assert_eq!(folder.folded("t.sbt --java --function f"), ["Shop.main 1000"]);
    let table = folder.run("stackbeat diff t.sbt t.sbt --java").stdout;
    assert!(table.contains("[JVM: main]") && !table.contains("thread_entry"), "{table}");
    for format in ["tree", "html", "pprof", "perfetto", "firefox", "speedscope", "callgrind"] {
        folder.run(&format!("stackbeat report t.sbt --java --format {format} -o {format}"));
    }
}

#[test]
fn idle_threads_come_after_the_programs_waits() {
    let mut java = JavaRecording::new(Clock::Wall);
    java.blocked(FUTEX).sample(&format!("{START} > Shop.pay > {PARK}"));
    java.recording.thread(2, 101, "GC Thread#0");
    java.sample(START).sample(START).sample(START).recording.thread(3, 102, "Finalizer");
    let finalizer = "java.lang.ref.ReferenceQueue.remove > java.lang.Object.wait";
    java.sample(finalizer).sample(finalizer);
    let top = java.recording.saved().run("stackbeat report t.sbt --java").stdout;
    assert_holds(
        &top,
        "Function
        16.7% 1.0 ms 16.7% 1.0 ms Shop.pay
        50.0% 3.0 ms 50.0% 3.0 ms [JVM: GC Thread]
        33.3% 2.0 ms 33.3% 2.0 ms java.lang.ref.ReferenceQueue.remove",
    );
}

#[test]
fn a_trace_with_no_jvm_is_unchanged_and_a_warning_says_so() {
    let folder = typical().saved();
    assert_eq!(folder.folded("t.sbt --java"), folder.folded("t.sbt"));
    assert_holds(&folder.run("stackbeat report t.sbt --java").stderr, "no stack is from a JVM");
}
