//! Java frames are whole, in order with native ones, and weigh what they should.

use stackbeat_format::read::Frame;
use support::{Folder, assert_has_stack, stretch_error, tick, time_error, weight_of};

use crate::{JVM_MODES, compiled};

#[test]
fn long_and_brief_threads_weigh_what_they_took() {
    /// The part of a method's samples whose Java stack may be cut below it.
    const CUT: f64 = 0.05;
    let folder = compiled("$TESTS/java/programs/Weights.java");
    folder.run("jni_library $TESTS/java/programs/ticks.c -o libticks.so");
    let java = "java -Djava.library.path=. Weights";
    for way in [format!("stackbeat record -- {java}"), format!("{java} api")] {
        let output = folder.run(&way);
        let folded = folder.folded("stackbeat.sbt");
        for method in ["large", "middling", "small", "brief"] {
            let (found, truth) =
                (weight_of(&folded, &format!(";Weights.{method}")) / 1e6, output.truth(method));
            let error = match method {
                "brief" => time_error(0.02 * truth, tick()),
                _ => stretch_error(0.01),
            };
            let allowed = (1.0 - CUT) * truth - error..=truth + error;
            println!("{way}: {method} has {found} s of {truth}");
            assert!(allowed.contains(&found), "{way}: {method} is not {allowed:?} in {folded:#?}");
        }
    }
}

#[test]
fn java_calling_c_calling_java_is_one_stack_with_lines() {
    let folder = compiled("$TESTS/java/programs/Mixed.java");
    folder.run("jni_library $TESTS/java/programs/mixed.c -o libmixed.so");
    for mode in
        JVM_MODES.into_iter().chain(["-Xcomp -XX:CompileCommand=quiet -XX:CompileOnly=Mixed::*"])
    {
        let outcome = folder.run(&format!(
            "set -f; stackbeat record --quiet -- java {mode} -Djava.library.path=. Mixed"
        ));
        assert_eq!(outcome.stdout, "", "{mode}");
        let folded = folder.folded("stackbeat.sbt");
        let in_order = |line: &&String| {
            let parts = [
                "JavaMain;",
                "Mixed.main;Mixed.down;",
                "Java_Mixed_down;in_between;",
                "Mixed.𝒰p;Mixed.spin",
            ];
            !line.starts_with("[truncated]")
                && parts
                    .iter()
                    .try_fold(line.as_str(), |rest, part| Some(rest.split_once(part)?.1))
                    .is_some()
        };
        let whole = weight_of(&Vec::from_iter(folded.iter().filter(in_order).cloned()), "");
        assert!(
            whole > 0.0 && whole > 0.95 * weight_of(&folded, "Mixed.spin"),
            "{mode}: {folded:#?}"
        );

        let trace = folder.trace("stackbeat.sbt");
        let lines = trace.frames.iter().filter_map(|frame| match *frame {
            Frame::Foreign { id, name: Some(name), .. } => Some((&trace.names[&name], id)),
            _ => None,
        });
        let source = Vec::from_iter(include_str!("programs/Mixed.java").lines());
        let callers =
            lines.filter(|(name, _)| name.class == b"Mixed" && name.method == "𝒰p".as_bytes());
        let texts = Vec::from_iter(
            callers.map(|(name, line)| (&name.file[..], source[line as usize - 1].trim())),
        );
        assert!(texts.contains(&(b"Mixed.java", "sink = spin();")), "{mode}: {texts:?}");
        assert_eq!(trace.names.values().filter(|name| name.method == b"spin").count(), 1);
    }
}

#[test]
fn javac_has_java_stacks_and_its_compiler_threads_native_ones() {
    let folder = Folder::new();
    folder.run(
        "for i in 1 2; do echo javac -d . $ROOT/java/src/dev/stackbeat/*.java; done >job
        stackbeat record --precise -- sh job",
    );
    let folded = folder.folded("--by-thread stackbeat.sbt");
    // Before `main` the thread builds the JVM, and has no Java frames to find.
    let is_running_java = |line: &&String| {
        ["main;", "javac;"].iter().any(|thread| line.starts_with(thread))
            && !line.contains("JNI_CreateJavaVM")
            && !line.contains("JLI_Launch")
    };
    let main = Vec::from_iter(folded.iter().filter(is_running_java).cloned());
    let whole = Vec::from_iter(main.iter().filter(|line| !line.contains("[truncated]")).cloned());
    let has_java = Vec::from_iter(
        whole
            .iter()
            .filter(|line| line.contains(";com.sun.") || line.contains(";sun.launcher."))
            .cloned(),
    );
    let share = weight_of(&has_java, "") / weight_of(&main, "");
    println!("{share:.4} of javac's time has a whole Java stack");
    assert!(share >= 0.95, "{share}");
    assert_has_stack(&folded, ";CompileBroker::compiler_thread_loop();");
}
