//! A real JVM's methods have the same names in every run, and overloads can be told apart.

use std::collections::BTreeSet;

use support::assert_has_stack;

use crate::compiled;

#[test]
fn classes_that_the_jvm_makes_have_the_same_names_in_every_run() {
    let folder = compiled("$TESTS/java/programs/Generated.java");
    // In the interpreter, no frame depends on what has been compiled so far.
    let runs = ["", "shifted"].map(|argument| {
        folder.run(&format!("stackbeat record -- java -Xint Generated {argument}"));
        let folded = folder.folded("stackbeat.sbt --java");
        let stacks = folded.iter().filter_map(|line| line.rsplit_once(' ')).map(|(stack, _)| stack);
        let working = stacks.filter(|it| it.starts_with("Generated.main") && it.ends_with(".spin"));
        let frames = BTreeSet::from_iter(working.flat_map(|it| it.split(';')).map(String::from));
        let stored = folder.trace("stackbeat.sbt").names.into_values().map(|name| name.class);
        (frames, BTreeSet::from_iter(stored.filter(|class| class.starts_with(b"Generated$$"))))
    });
    let [(first, first_stored), (second, second_stored)] = runs;
    assert_ne!(first_stored, second_stored, "the JVM should have named the lambdas differently");
    for end in ["Generated$$Lambda.applyAsInt", ".$Proxy.getAsInt", "LambdaForm$MH.invokeExact_MT"]
    {
        assert!(first.iter().any(|name| name.ends_with(end)), "no {end} in {first:#?}");
    }
    assert_eq!(first, second);
}

#[test]
fn signatures_keep_overloads_apart() {
    let folder = compiled("$TESTS/java/programs/Overloads.java");
    folder.run("stackbeat record -- java Overloads");
    assert_has_stack(&folder.folded("stackbeat.sbt"), "Overloads.main;Overloads.price;");
    let folded = folder.folded("stackbeat.sbt --signatures");
    for parameters in ["String, int[]", "java.util.Date", "java.sql.Date"] {
        let call = format!("Overloads.main(String[]);Overloads.price({parameters});");
        assert_has_stack(&folded, &call);
    }
}
