//! A real JVM's waits have their Java names, and `--java` leads to the methods that wait.

use support::{assert_has_stack, weight_of};

use crate::compiled;

/// The methods of `Waiters`, each of which has a thread of its name, and how they wait.
const WAITS: [(&str, &str); 9] = [
    ("inBlock", "monitor-enter"),
    ("inMethod", "monitor-enter"),
    ("inWait", "monitor-wait"),
    ("inLock", "park"),
    ("inQueue", "park"),
    ("inSleep", "sleep"),
    ("inRead", "io"),
    ("inAccept", "io"),
    ("inSelect", "io"),
];

#[test]
fn each_wait_has_its_name_and_is_the_own_time_of_the_method_that_waits() {
    let folder = compiled("$TESTS/java/programs/Waiters.java");
    // Names are stored once, since each report would otherwise look them up again.
    folder.run(
        "stackbeat record --clock wall -o raw.sbt -- java Waiters
        stackbeat symbolize raw.sbt -o t.sbt",
    );
    let blocked = folder.folded("t.sbt --java --state blocked");
    for (method, state) in WAITS {
        let mut named = folder.folded(&format!("t.sbt --java --state {state} --thread {method}"));
        named.retain(|line| line.contains(&format!(";Waiters.{method} ")));
        let (named, all) =
            (weight_of(&named, ""), weight_of(&blocked, &format!("Waiters.{method}")));
        assert!(named > 0.5 * all, "{method} has {named} µs as {state}: {blocked:#?}");
    }
    let info = folder.json("stackbeat info raw.sbt --json");
    for (_, state) in WAITS {
        let states = info["states"].as_array().unwrap();
        assert!(states.iter().any(|it| it["java_wait"] == state), "no {state} in {states:#?}");
    }

    let (view, whole) = (folder.folded("t.sbt --java"), folder.folded("t.sbt"));
    // Each line is rounded to a microsecond.
    assert!((weight_of(&view, "") - weight_of(&whole, "")).abs() <= whole.len() as f64);
    assert_has_stack(&view, "[JVM: VM Thread]");
    assert_has_stack(&whole, "JavaCalls::");
    assert_eq!(weight_of(&view, "JavaCalls::"), 0.0, "{view:#?}");
}

#[test]
fn the_programs_own_native_code_stays_in_the_java_view() {
    let folder = compiled("$TESTS/java/programs/Mixed.java");
    folder.run("jni_library $TESTS/java/programs/mixed.c -o libmixed.so");
    folder.run("stackbeat record -- java -Djava.library.path=. Mixed");
    let folded = folder.folded("stackbeat.sbt --java");
    let stack = "Mixed.main;Mixed.down;Java_Mixed_down;in_between;Mixed.𝒰p;Mixed.spin ";
    assert!(folded.iter().any(|line| line.starts_with(stack)), "{folded:#?}");
}
