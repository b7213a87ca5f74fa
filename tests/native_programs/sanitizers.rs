//! Programs that are built with a sanitizer run under `record` as they do alone.

use support::{DEFAULT, Front, Host, Output, STORM, assert_holds};

#[test]
fn programs_with_sanitizers_run_and_keep_their_environment() {
    let host = Host::empty();
    for compiler in [
        "gcc -fsanitize=address",
        "gcc -fsanitize=address -static-libasan",
        "gcc -fsanitize=thread",
        "gcc -fsanitize=leak",
        "gcc -fsanitize=undefined",
        "clang -fsanitize=address",
        "clang -fsanitize=address -shared-libasan -Wl,-rpath,$(clang -print-runtime-dir)",
        "clang -fsanitize=memory",
        "clang -fsanitize=thread",
    ] {
        host.folder.run(&format!(
            "{compiler} -pthread -I$TESTS/workloads $TESTS/native_programs/programs/sanitized.c -o host"
        ));
        // Their shadow memory needs addresses that a random layout may take.
        let line = "env -i PATH=\"$PATH\" setarch -R PROFILED ./host";
        let run = host.shell(Front::Record, DEFAULT, line).ends_with(0);
        let Output { stdout, stderr, .. } = &run.outcome;
        assert!(stdout.lines().count() == 1 && stderr.is_empty(), "{compiler}: {stdout}{stderr}");
        println!("built by {compiler}");
        run.shows("cpu", "checked_work", 0.0);
    }
}

#[test]
fn address_sanitizer_keeps_its_options_and_finds_faults_however_it_is_started() {
    let host = Host::empty();
    host.compile("sanitized.c -fsanitize=address -o host");
    for (command, status) in [
        ("./host overflow", 33),
        ("sh -c './host overflow; exit'", 33),
        ("env -i ASAN_OPTIONS=exitcode=34 ./host overflow", 34),
        ("env LD_PRELOAD=$(gcc -print-file-name=libasan.so) ./host overflow", 33),
        ("perl -e 'exit system(\"./host overflow; exit\") >> 8'", 33),
    ] {
        let run = host.shell(Front::Record, DEFAULT, &format!("setarch -R PROFILED {command}"));
        assert_holds(&run.ends_with(status).outcome.stderr, "heap-buffer-overflow");
    }
}

#[test]
fn sanitizers_find_nothing_to_report() {
    let host = Host::empty();
    for sanitizer in ["address", "thread"] {
        host.compile(&format!("shares.c -fsanitize={sanitizer} -o host"));
        // Their shadow memory needs addresses that a random layout may take.
        let run =
            host.shell(Front::Record, STORM, "PROFILED setarch -R ./host 0.3 2>&1").ends_with(0);
        assert!(!run.outcome.stdout.contains("Sanitizer"), "{}", run.outcome.stdout);
        run.shows("cpu", "share_50;work", 0.03);
    }
}
