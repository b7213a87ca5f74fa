//! Stacks are whole and right on every release of HotSpot that we know, and nameless on any other JVM.

use support::{Folder, assert_has_stack, assert_holds, weight_of};

use crate::compiled;
use crate::jvms::{self, compiled_by, is_cut, share_of};

const TOMCAT: &str = "export CLASSPATH=.$(printf :/usr/share/java/tomcat9-%s.jar \
    annotations-api api catalina coyote jaspic-api jni juli servlet-api util util-scan)";

#[test]
fn tomcats_stacks_are_whole_and_its_threads_have_their_names() {
    let folder = Folder::built_by(&format!(
        "{TOMCAT}; $TOOLS/jdk8/bin/javac -d . $TESTS/java/programs/Server.java"
    ));
    for jvm in jvms::all() {
        let kinds = if jvm.release >= 21 { &["", "virtual"][..] } else { &[""] };
        for kind in kinds {
            let seconds = if jvm.is_emulated { 10 } else { 3 };
            folder.run(&format!("{TOMCAT}; {} Server {seconds} {kind}", jvm.recorded()));
            let (case, folded) =
                (format!("JDK {} {kind}", jvm.release), folder.folded("--by-thread stackbeat.sbt"));
            let whole = share_of(&folded, |stack| !is_cut(stack));
            println!("{case}: {whole:.4} of the time has a whole stack");
            let cut = Vec::from_iter(folded.iter().filter(|line| is_cut(line)));
            assert!(whole >= 0.99, "{case}: {whole} are whole, and these are not: {cut:#?}");

            let handling = folded.iter().filter(|line| line.contains("Server$Orders.doGet"));
            let handling = Vec::from_iter(handling.cloned());
            let is_from_tomcat = |stack: &str| {
                let (thread, frames) = stack.split_once(';').unwrap();
                let pool = if kind.is_empty() {
                    "http-nio-127.0.0.1-auto-1-exec-"
                } else {
                    "ForkJoinPool-1-worker-"
                };
                let once = ["SocketProcessorBase.run;", "CoyoteAdapter.service;", "Orders.doGet"];
                thread.starts_with(pool) && once.iter().all(|it| frames.matches(it).count() == 1)
            };
            let right = share_of(&handling, is_from_tomcat);
            assert!(right >= 0.97, "{case}: {right} of {handling:#?}");
        }
    }
}

#[test]
fn no_frame_is_missing_or_repeated_between_interpreted_and_compiled_calls() {
    const CHAIN: [&str; 8] = ["main", "round", "a", "b", "applyAsLong", "d", "e", "f"];
    let folder = compiled_by(8, "Chain.java");
    let command = |command: &str| format!("'-XX:CompileCommand={command}' ");
    let apart = command("quiet") + &command("dontinline,Chain*::*");
    let by_turns = ["a", "d", "f"].map(|method| command(&format!("exclude,Chain::{method}")));
    for jvm in jvms::all() {
        for mode in ["-Xint".into(), apart.clone(), apart.clone() + &by_turns.concat()] {
            let (java, seconds) = match jvm.is_emulated {
                // Otherwise qemu lets signals land only where a block of instructions begins.
                true => (format!("QEMU_SINGLESTEP=1 {}", jvm.with_agent("rate=1000")), 6),
                false => (jvm.with_agent("rate=2000,precise"), 1),
            };
            folder.run(&format!("{java} {mode} Chain {seconds}"));
            let mut folded = folder.folded("stackbeat.sbt");
            folded.retain(|line| line.contains("Chain.round") || line.contains("[Java walk"));
            let is_wrong = |stack: &str| {
                let methods = stack.split(';').filter(|frame| frame.starts_with("Chain"));
                let methods = Vec::from_iter(methods.filter_map(|frame| frame.split('.').nth(1)));
                !is_cut(stack) && !CHAIN.starts_with(&methods)
            };
            let case = format!("JDK {} {mode}", jvm.release);
            let (cut, wrong) = (share_of(&folded, is_cut), share_of(&folded, is_wrong));
            println!("{case}: {cut:.4} are cut, and {wrong:.4} wrong");
            assert!(cut < 0.06 && wrong < 0.01, "{case}: {cut} cut, {wrong} wrong: {folded:#?}");
            assert_has_stack(&folded, "Chain.d;Chain.e;Chain.f");
        }
    }
}

/// On one CPU, the threads are mostly waiting for their turn when Flight Recorder's signal comes.
#[test]
fn flight_recorders_handler_gets_none_of_the_programs_time() {
    let folder = compiled("$TESTS/java/programs/Crowd.java");
    let events = folder.run(
        "cpu=$(taskset -cp $$ | grep -oP ': \\K\\d+')
        stackbeat record -- taskset -c $cpu java -XX:StartFlightRecording=filename=x.jfr,settings=profile Crowd 3
        $TOOLS/jdk21/bin/jfr print --events ExecutionSample x.jfr",
    );
    assert_holds(&events.stdout, "Crowd.compute");
    let folded = folder.folded("stackbeat.sbt");
    let share = weight_of(&folded, "SR_handler") / weight_of(&folded, "Crowd.compute");
    assert!(share < 0.05, "{share} of {folded:#?}");
}

#[test]
fn a_newer_hotspot_gets_native_stacks_and_a_note() {
    let folder = compiled("$TESTS/java/programs/Busy.java");
    folder.run("jni_library $TESTS/java/programs/future.c -o future.so");
    let future = "java -agentpath:./future.so";
    let agent = format!("{future} -agentpath:$LIB/libstackbeat.so=file=stackbeat.sbt");
    for java in [format!("stackbeat record -- {future}"), agent] {
        folder.run(&format!("{java} Busy 300"));
        let folded = folder.folded("stackbeat.sbt");
        assert!(weight_of(&folded, "") > 0.0 && weight_of(&folded, "Busy.") == 0.0, "{folded:#?}");
        assert_holds(
            &folder.run("stackbeat info stackbeat.sbt 2>&1").stdout,
            "needs HotSpot 8, or 11 to 25",
        );
    }
}

/// OpenJ9 starts its threads from a library of this name, and has no tables.
#[test]
fn a_process_with_openj9s_libraries_gets_the_same_note() {
    let folder = Folder::new();
    folder.write("j9.c", "void *run(void *argument) { return argument; }\n");
    folder.write(
        "main.c",
        "#include <pthread.h>
        void *run(void *);
        int main(void) { pthread_t t; return pthread_create(&t, 0, run, 0) || pthread_join(t, 0); }",
    );
    let info = folder.run(
        "cc -shared -fPIC j9.c -o libj9thr29.so; cc -fPIE -pie main.c $PWD/libj9thr29.so -o main
        stackbeat record -- ./main; stackbeat info stackbeat.sbt 2>&1",
    );
    assert_holds(&info.stdout, "needs HotSpot 8, or 11 to 25");
}
