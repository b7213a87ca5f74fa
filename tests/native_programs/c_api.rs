//! The examples, and the C API's refusals.

use std::collections::BTreeSet;

use stackbeat_format::Clock;
use support::{Folder, Host, libraries, weight_of};

#[test]
fn the_examples_profile_themselves() {
    for build in [
        r#"cc "$ROOT/examples/embed.c" -lstackbeat -o embed"#,
        r#"cc "$ROOT/examples/embed.c" "$LIB/libstackbeat.a" -o embed"#,
        r#"cc -x c++ "$ROOT/examples/embed.c" -lstackbeat -o embed"#,
        r#"cc -static "$ROOT/examples/embed.c" "$LIB/libstackbeat.a" -Wl,--eh-frame-hdr -o embed"#,
        r#"cp "$LIB/examples/embed" ."#,
    ] {
        let folder = Folder::new();
        folder.run(&format!("{build}; ./embed"));
        let folded = folder.folded("embed.sbt");
        let whole =
            Vec::from_iter(folded.iter().filter(|line| line.starts_with("_start;")).cloned());
        assert!(
            weight_of(&whole, "count_primes") > 0.8 * weight_of(&folded, ""),
            "{build}: {folded:#?}"
        );
    }
}

#[test]
fn bad_arguments_are_refused_and_good_ones_work() {
    let folder = Folder::new();
    folder.run(r#"cc "$TESTS/native_programs/programs/c_api.c" -lstackbeat -o calls; ./calls"#);
    for trace in ["file.sbt", "ring.sbt"] {
        let folded = folder.folded(trace);
        assert!(
            weight_of(&folded, ";Script.outer;inner") > 0.5 * weight_of(&folded, ""),
            "{folded:#?}"
        );
    }
}

#[test]
fn the_wall_clock_samples_all_threads_only_if_asked() {
    let folder = Folder::new();
    folder.run(r#"cc "$TESTS/native_programs/programs/all_threads.c" -lstackbeat -o waits"#);
    for (argument, expected) in [("", 1), ("all", 2)] {
        folder.run(&format!("./waits {argument}"));
        let trace = folder.trace("trace.sbt");
        let samples = trace.samples.iter().filter(|sample| sample.clock == Clock::Wall);
        assert_eq!(BTreeSet::from_iter(samples.map(|sample| sample.thread)).len(), expected);
    }
}

#[test]
fn a_librarys_constructor_can_start_and_stop() {
    let (host, folder) = (Host::empty(), libraries());
    host.library(
        "early.so",
        &format!("in_constructor.c -L{folder} -lstackbeat -Wl,-rpath,{folder}"),
    );
    host.folder
        .run("timeout -s KILL 30 /usr/bin/python3 -c 'import ctypes; ctypes.CDLL(\"./early.so\")'");
}
