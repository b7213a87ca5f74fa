//! `--hide` and `--no-inline`.

use support::synthetic::{Recording, lossy, typical};
use support::{Folder, assert_holds, weight_of};

#[test]
fn a_hidden_functions_time_goes_to_its_caller() {
    let folder = typical().saved();
    let expected = [
        "[unsampled] 10000",
        "main 10000",
        "main;hash 15000",
        "main;parse 20000",
        "work;hash 55000",
    ];
    assert_eq!(folder.folded("t.sbt --hide walk"), expected);
    assert_eq!(
        folder.folded("t.sbt --hide 'wa*' --hide hash --function hash"),
        ["main 15000", "work 55000"]
    );
    assert_holds(
        &folder.run("stackbeat diff t.sbt t.sbt --hide hash").stdout,
        "55.0 ms 55.0 ms +0",
    );
}

#[test]
fn hiding_loses_no_time_no_mark_and_no_group() {
    let folder = lossy().saved();
    assert_eq!(
        folder.folded("t.sbt --hide '*'"),
        ["[hidden] 2000", "[truncated] 6000", "[unsampled] 2000"]
    );
    let by_thread = ["[unsampled] 2000", "main;[hidden] 2000", "main;[truncated] 6000"];
    assert_eq!(folder.folded("t.sbt --hide '*' --by-thread"), by_thread);
}

#[test]
fn a_pattern_that_hides_nothing_is_told_of() {
    let outcome =
        Recording::cpu().samples(1, "main;parse").saved().run("stackbeat report t.sbt --hide pars");
    assert_holds(
        &outcome.stdout,
        "--hide 'pars' matches no function; the samples have 'parse', 'main'",
    );
}

#[test]
fn inlined_calls_fold_into_the_function_that_holds_them() {
    let folder = Folder::new();
    folder.write(
        "app.c",
        "#include <time.h>
         volatile long sink;
         static inline __attribute__((always_inline)) void step(void) { for (int i = 0; i < 100000; i++) sink += i; }
         __attribute__((noinline)) void host(void) { while (clock() < CLOCKS_PER_SEC / 5) step(); }
         int main(void) { host(); return 0; }",
    );
    folder.run("gcc -O1 -g app.c -o app; stackbeat record -o t.sbt -- ./app");
    let (whole, folded) = (folder.folded("t.sbt"), folder.folded("t.sbt --no-inline"));
    assert!(weight_of(&whole, "main;host;step") > 0.0, "{whole:#?}");
    assert_eq!(weight_of(&folded, "step"), 0.0, "{folded:#?}");
    // Each line's weight is rounded.
    assert!(
        (weight_of(&folded, "main;host") - weight_of(&whole, "main;host")).abs() < 10.0,
        "{folded:#?}"
    );
}
