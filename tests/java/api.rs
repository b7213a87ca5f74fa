//! The Java API and the agent.

use std::collections::HashMap;

use support::{Folder, assert_has_stack, assert_holds, weight_of};

use crate::{JVM_MODES, compiled};

#[test]
fn the_api_behaves_as_documented() {
    let folder = compiled("$TESTS/java/programs/Calls.java");
    for mode in JVM_MODES {
        let outcome = folder.run(&format!("java {mode} Calls"));
        assert_eq!((&*outcome.stdout, &*outcome.stderr), ("done\n", ""), "{mode}");
        let names = ["early", "late", "ring", "wall", "java-only", "native-only", "at-exit"];
        let traces = HashMap::from(names.map(|name| (name, folder.folded(&format!("{name}.sbt")))));
        let holds = |trace, part| weight_of(&traces[trace], part) > 0.0;
        for (trace, first, second) in
            [("early", true, false), ("late", false, true), ("ring", true, true)]
        {
            assert_eq!(
                [holds(trace, "Calls.first;"), holds(trace, "Calls.second;")],
                [first, second],
                "{mode}: {:#?}",
                traces[trace]
            );
            assert!(holds(trace, "Calls.both;Calls.spin"), "{mode}: {:#?}", traces[trace]);
        }
        assert!(holds("wall", "Calls.nap;java.lang.Thread.sleep"), "{mode}: {:#?}", traces["wall"]);
        assert!(
            holds("java-only", "Calls.main;Calls.") && !holds("java-only", "start_thread"),
            "{mode}: {:#?}",
            traces["java-only"]
        );
        assert!(
            holds("native-only", "") && !holds("native-only", "Calls."),
            "{mode}: {:#?}",
            traces["native-only"]
        );
        assert!(holds("at-exit", "Calls.spin"), "{mode}: {:#?}", traces["at-exit"]);
        assert!(!folder.run("stackbeat info at-exit.sbt").stdout.contains("is cut"));

        let portable = folder.run("stackbeat report --format folded --by-thread portable.sbt");
        assert_holds(&portable.stderr, "biased toward safepoints");
        for (thread, method) in [
            ("a-namesake-thread", "inFirstNamesake"),
            ("a-namesake-thread", "inSecondNamesake"),
            ("main", "onMainThread"),
        ] {
            let is_there = |line: &str| {
                line.starts_with(thread) && line.contains(&format!("Calls.{method};Calls.spin"))
            };
            assert!(portable.stdout.lines().any(is_there), "{method} {mode}: {}", portable.stdout);
        }
    }
}

#[test]
fn a_library_that_cannot_be_loaded_says_where_it_was_looked_for() {
    let folder = compiled("$TESTS/java/programs/Brief.java");
    folder.refuses("java -Dstackbeat.library=/no/such.so Brief", "Tried:\n  /no/such.so: ");
    let without = "jar xf $LIB/stackbeat.jar; rm -r dev/stackbeat/linux-*; unset LD_LIBRARY_PATH
        java -cp . -Djava.library.path=/nowhere Brief";
    folder.refuses(
        without,
        "the resource /dev/stackbeat/linux-x86_64/libstackbeat.so: there is none",
    );
    folder.refuses(without, "the library path /nowhere: ");
}

#[test]
fn the_readme_example_runs_even_with_no_temporary_folder() {
    let example = include_str!("../../examples/Example.java");
    assert!(include_str!("../../README.md").contains(example) && example.lines().count() <= 10);
    let folder = compiled("$ROOT/examples/Example.java");
    let report = folder.run(
        "java -Djava.io.tmpdir=/nowhere -Duser.home=$PWD Example; stackbeat report example.sbt",
    );
    assert_holds(&report.stdout, "java.math.BigInteger.");
    assert_holds(&report.stdout, "compiled before Stackbeat attached");
}

#[test]
fn the_agent_profiles_a_whole_run_and_refuses_bad_options() {
    let folder = compiled("$TESTS/java/programs/Busy.java");
    let run =
        |options| format!("java -Xcheck:jni -agentpath:$LIB/libstackbeat.so={options} Busy 500");
    let outcome = folder.run(&run("file=agent.sbt,rate=200,clock=both"));
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("ready\n", ""));
    assert_has_stack(&folder.folded("agent.sbt"), "Busy.main");
    let info = folder.run("stackbeat info agent.sbt").stdout;
    assert!(
        info.contains("5.0 ms") && !info.contains("coarser") && !info.contains("is cut"),
        "{info}"
    );

    folder.refuses(&run("rate=0"), "from 1 to 10000 Hz, not 0");
    folder.refuses(&run("speed=9"), "\"speed=9\" is no option");
    assert_holds(&folder.run(&run("file=missing/x")).stderr, "the program runs unprofiled");
}

#[test]
fn the_api_shares_the_agents_profiler() {
    let folder = compiled("$TESTS/java/programs/Brief.java");
    let line = "java -agentpath:$LIB/libstackbeat.so=file=agent.sbt Brief";
    folder.refuses(line, "nothing has been recorded");
    assert!(!folder.run("stackbeat info agent.sbt").stdout.contains("took over"));
    assert_has_stack(&folder.folded("agent.sbt"), "Brief.main");
}

#[test]
fn the_agent_attaches_to_a_running_jvm() {
    let folder: Folder = compiled("$TESTS/java/programs/Busy.java");
    folder.run(
        r#"java Busy 100000 >out & trap "kill $!" EXIT
        until [ -s out ]; do sleep 0.1; done
        jcmd $! JVMTI.agent_load "$LIB/libstackbeat.so" '"file=missing/refused.sbt"'; sleep 0.2
        jcmd $! JVMTI.agent_load "$LIB/libstackbeat.so" '"file=attached.sbt"'; sleep 1
        jcmd $! JVMTI.agent_load "$LIB/libstackbeat.so" stop"#,
    );
    assert_has_stack(&folder.folded("attached.sbt"), "Busy.main");
}

/// `make soak` runs it for longer.
#[test]
fn the_jvm_survives_churn_whichever_of_us_starts_first() {
    let seconds: u64 = std::env::var("JAVA_SOAK_SECONDS").map_or(3, |text| text.parse().unwrap());
    let folder = compiled("$TESTS/java/programs/Churn.java");
    folder.run("jni_library $TESTS/java/programs/before_the_jvm.c -lstackbeat -o before.so");
    let runs = [
        "java OPTIONS Churn SECONDS api",
        "$TOOLS/jdk25/bin/java --enable-native-access=ALL-UNNAMED OPTIONS Churn SECONDS api",
        "stackbeat record --quiet --precise -o record.sbt -- java OPTIONS Churn SECONDS",
        "env LD_PRELOAD=./before.so java OPTIONS Churn SECONDS",
    ];
    // Beyond the harness's own deadline, so these start in the background and are polled.
    for (number, run) in runs.iter().enumerate() {
        let run =
            run.replace("OPTIONS", "-Xmx64m -Xss512k").replace("SECONDS", &seconds.to_string());
        let deadline = seconds + 100;
        folder.run(&format!("setsid sh -c 'timeout -s KILL {deadline} {run} >out{number} 2>&1; echo $? >status{number}' >/dev/null 2>&1 &"));
    }
    for (number, run) in runs.iter().enumerate() {
        let status = format!("status{number}");
        while !std::fs::metadata(folder.path(&status)).is_ok_and(|file| file.len() > 0) {
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        let output = String::from_utf8(folder.read(&format!("out{number}"))).unwrap();
        println!("{run}: {output}");
        assert!(folder.read(&status) == b"0\n" && output.starts_with("ok "), "{run}: {output}");
    }
    // Each of these classes was unloaded long before anything read the trace.
    assert_has_stack(&folder.folded("record.sbt"), "Churn$Transient.run");
}
