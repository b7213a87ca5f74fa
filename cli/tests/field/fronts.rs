//! The same features through C and Java.

use stackbeat::ThreadState;
use stackbeat_format::read::Sample;

use crate::labels::sequence;
use crate::shell::{Folder, assert_holds, weight_of};
use crate::support::trace_in;
use crate::{files_in, with_program};

/// Compiles `NAME.java`, and then runs the line.
pub fn java(name: &str, line: &str) -> String {
    format!(
        r#"export CLASSPATH="$(dirname "$(command -v stackbeat)")/stackbeat.jar:."
        javac -Xlint:all -Werror -d . "$TESTS/field/{name}.java"; {line}"#
    )
}

/// The program has printed how many rotated files it was told of.
fn check_results(folder: &Folder, printed: &str) {
    assert_eq!(printed, format!("{}\n", files_in(folder.path("files")).len()));
    let trace = trace_in(folder.path("dump.sbt").to_str().unwrap());
    let mut labels = sequence(&trace);
    labels.retain(|labels| labels != "screen=cart,user=ann");
    assert_eq!(labels, ["screen=home,user=ann", "screen=cart", "", "screen=home,user=ann"]);
    let markers = trace.markers.iter().map(|(_, marker)| (&marker.name[..], marker.is_span));
    assert_eq!(
        Vec::from_iter(markers),
        [(&[b'x'; 256][..], false), (b"tap", false), (b"frame", true)]
    );
    let report = folder.run("stackbeat report dump.sbt 2>&1").stdout;
    assert_holds(&report, " 6 labels ");
    assert_holds(&report, " 3 markers ");
}

#[test]
fn c_has_them() {
    let folder = with_program("calls");
    check_results(&folder, &folder.run("./calls").stdout);
}

#[test]
fn java_has_them_and_recovers_its_ring() {
    let folder = Folder::new();
    let outcome = folder.run(&java("Field", "java -Xcheck:jni Field || [ $? = 137 ]; java Field"));
    check_results(&folder, &outcome.stdout);
    assert!(folder.folded("recovered.sbt").iter().any(|line| line.contains("Field.main")));
}

#[test]
fn c_and_java_reach_one_profiler() {
    let folder = Folder::new();
    let line = r#"LIB=$(dirname "$(command -v stackbeat)")
        gcc -Wall -Wextra -Werror -shared -fPIC -I"$TESTS/../../include" "$TESTS/java/before_the_jvm.c" \
            -L"$LIB" -Wl,-rpath,"$LIB" -lstackbeat -o starts.so
        timeout 60 env LD_PRELOAD=./starts.so java Shared"#;
    assert_holds(&folder.run(&java("Shared", line)).stdout, "already on");
}

fn assert_is_by_copies_and_quiet(folder: &Folder, sleeper: &str) {
    let trace = trace_in(folder.path("stacks.sbt").to_str().unwrap());
    assert_eq!(trace.session.unwind, "copy");
    let is_wait = |sample: &Sample| matches!(sample.state, ThreadState::Blocked { .. });
    assert!(trace.samples.iter().any(|sample| is_wait(sample) && sample.weight_ns > 0));
    assert!(weight_of(&folder.folded("--clock wall stacks.sbt"), sleeper) > 0.0);
}

#[test]
fn c_takes_stacks_on_demand_by_copies_and_quietly() {
    let folder = with_program("stacks");
    assert_holds(&folder.run("./stacks | addr2line -f -e stacks").stdout, "sleeper\n");
    assert_is_by_copies_and_quiet(&folder, ";sleeper;");
    assert!(weight_of(&folder.folded("--clock cpu stacks.sbt"), "main;asking") > 0.0);
}

#[test]
fn java_takes_stacks_on_demand_by_copies_and_quietly() {
    let folder = Folder::new();
    let outcome = folder.run(&java("Stacks", "java -Xcheck:jni Stacks"));
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("", ""));
    assert_is_by_copies_and_quiet(&folder, "Stacks.sleeper");
}
