//! A virtual thread's stack is whole and its labels are its own, wherever it has been parked.

use support::{Folder, assert_holds, weight_of};

use crate::jvms::{self, Jvm, compiled_by, is_cut, share_of};

fn with_virtual_threads() -> impl Iterator<Item = (Jvm, Folder)> {
    jvms::all().into_iter().filter(|jvm| jvm.release >= 21).map(|jvm| {
        let folder = compiled_by(21, "Virtual.java");
        let compiler =
            if jvm.is_emulated { "gcc() { aarch64-linux-gnu-gcc \"$@\"; };" } else { "" };
        folder.run(&format!(
            "{compiler} jni_library $TESTS/java/programs/carrier.c -o libcarrier.so"
        ));
        (jvm, folder)
    })
}

const PROGRAM: &str = "--enable-native-access=ALL-UNNAMED -Djava.library.path=. Virtual";

/// Whether the stack has each frame of a request once, as far as it goes.
fn is_right(stack: &str) -> bool {
    let (depth, count) = (stack.matches("Virtual.descend").count(), |it| stack.matches(it).count());
    let is_at_the_bottom = stack.contains("Virtual.pause") || stack.contains("Virtual.compute");
    let entry = "Continuation.run;jdk.internal.vm.Continuation.enterSpecial;jdk.internal.vm.Continuation.enter;";
    count(entry) == 1
        && count("Virtual.request;") == 1
        && (depth == 30 || (depth < 30 && !is_at_the_bottom))
}

#[test]
fn two_handlers_at_one_to_three_come_out_so_by_stack_and_by_label() {
    // The faults of a growing heap are time in the kernel, which precise samples do not see.
    let heap = "-Xms64m -Xmx64m -XX:+AlwaysPreTouch";
    for (jvm, folder) in with_virtual_threads() {
        let check = |way: &str, folded: &[String], [light, heavy]: [&str; 2]| {
            let (light, heavy) = (weight_of(folded, light), weight_of(folded, heavy));
            let share = light / (light + heavy);
            println!("JDK {}, {way}: {share:.4}", jvm.release);
            assert!((share - 0.25).abs() < 0.02, "JDK {}, {way}: {share} {folded:#?}", jvm.release);
        };
        let by_stack = ["Virtual.request;Virtual.light;", "Virtual.request;Virtual.heavy;"];
        folder.run(&format!("{} {heap} {PROGRAM} shares", jvm.recorded()));
        let (folded, by_label) = (
            folder.folded("--by-label handler stackbeat.sbt"),
            ["handler=light;", "handler=heavy;"],
        );
        check("recorded, by stack", &folded, by_stack);
        check("recorded, by label", &folded, by_label);
        folder.run(&format!("{} {heap} {PROGRAM} shares api", jvm.java));
        let folded = folder.folded("--by-label handler stackbeat.sbt");
        check("by stack", &folded, by_stack);
        check("by label", &folded, by_label);
    }
}

#[test]
fn stacks_and_labels_stay_right_while_threads_freeze_and_thaw_under_any_collector() {
    for (jvm, folder) in with_virtual_threads() {
        let modes: &[&str] = match jvm.release {
            _ if jvm.is_emulated => &["-XX:+UseG1GC"],
            21 => {
                &["-XX:+UseG1GC", "-XX:+UseZGC -XX:+ZGenerational", "-Xint -XX:-UseCompressedOops"]
            }
            _ => &["-XX:+UseZGC", "-XX:+UseShenandoahGC -XX:+UseCompactObjectHeaders", "-Xint"],
        };
        for mode in modes {
            folder.run(&format!("{} -Xmx128m {mode} {PROGRAM} brief api", jvm.java));
            let mut folded = folder.folded("--by-label handler stackbeat.sbt");
            folded.retain(|line| line.contains("Virtual.descend"));
            let case = format!("JDK {} {mode}", jvm.release);
            let cut = share_of(&folded, is_cut);
            let wrong = share_of(&folded, |stack| !is_cut(stack) && !is_right(stack));
            let has_label_of = |stack: &str, label: &str, handler: &str| {
                stack.starts_with(&format!("handler={label};"))
                    && stack.contains(&format!("Virtual.{handler};"))
            };
            let unlabelled = share_of(&folded, |stack| !stack.starts_with("handler="));
            let swapped = share_of(&folded, |stack| {
                has_label_of(stack, "light", "heavy") || has_label_of(stack, "heavy", "light")
            });
            println!("{case}: {cut:.4} cut, {wrong:.4} wrong, {unlabelled:.4} unlabelled");
            let figures = (cut, wrong, unlabelled, swapped);
            assert!(
                cut < 0.05 && wrong < 0.02 && unlabelled < 0.05 && swapped == 0.0,
                "{case}: {figures:?} in {folded:#?}"
            );
        }
    }
}

#[test]
fn labels_are_freed_with_their_threads_and_can_be_handed_on() {
    for (jvm, folder) in with_virtual_threads() {
        for (scene, drops_labels) in [("labels", false), ("overflow", true)] {
            folder.run(&format!("{} {PROGRAM} {scene} api", jvm.java));
            let info = folder.run("stackbeat info stackbeat.sbt 2>&1").stdout;
            assert_eq!(info.contains("labels cut or dropped"), drops_labels, "{scene}: {info}");
            assert_holds(&info, "units of work on virtual threads are not watched");
            let folded = folder.folded("--by-label handler --by-label gone stackbeat.sbt");
            for (method, labels) in [
                ("Virtual.continued;", "handler=first;[no gone];"),
                ("Virtual.unlabelled;", "[no handler];[no gone];"),
            ] {
                let stacks =
                    Vec::from_iter(folded.iter().filter(|it| it.contains(method)).cloned());
                let share = share_of(&stacks, |stack| stack.starts_with(labels));
                assert_eq!(share, 1.0, "{scene}: {stacks:#?}");
            }
        }
    }
}
