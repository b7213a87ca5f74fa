//! Node.js under `record`.

use stackbeat_format::Loss;
use support::{Folder, Host, weight_of};

#[test]
fn node_does_the_same_under_record() {
    Host::empty().assert_is_the_same_under_record("node -e 'let s = 0; for (let i = 0; i < 3e7; i++) s += i; console.log(s, child_process.execSync(\"echo a\"))'");
}

#[test]
fn node_shows_javascript_functions_under_their_callers() {
    let folder = Folder::new();
    let record = "stackbeat record -q -o trace.sbt --clock both --wall timers";
    let options = "--perf-basic-prof --interpreted-frames-native-stack --no-turbo-inlining";
    let output = folder.run(&format!(r#"{record} node {options} "$TESTS/node/busy.js""#));
    std::fs::remove_file(format!("/tmp/perf-{}.map", output.truth("pid"))).unwrap();
    assert_eq!(folder.trace("trace.sbt").lost.get(&Loss::BadMapLines).unwrap_or(&0), &0);
    let folded = folder.folded("--clock cpu trace.sbt");
    let is_whole = |line: &&String| {
        let positions = ["node::Start", "longestChain", "collatzSteps"].map(|it| line.find(it));
        positions[0].is_some() && positions.is_sorted()
    };
    let whole = Vec::from_iter(folded.iter().filter(is_whole).cloned());
    assert!(weight_of(&whole, "collatzSteps") > 150_000.0, "{folded:#?}");
    let top = folder.run("stackbeat report --clock cpu trace.sbt").stdout;
    assert_eq!(top.matches("collatzSteps").count(), 1, "its tiers are one row:\n{top}");
    assert!(top.contains("JS:collatzSteps "), "{top}");
}
