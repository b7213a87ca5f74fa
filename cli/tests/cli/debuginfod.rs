//! Fetching symbols, from Debian's `debuginfod` and from servers that fail.

use crate::symbols::{WITH_DWARF, assert_one_warning, library};
use support::{Folder, Output, assert_holds};

const REPORT: &str = "stackbeat report t.sbt --format folded";
/// Serves the folder `store`, and has read it once its queue is empty. It must not ask itself.
const DEBUGINFOD: &str = "DEBUGINFOD_URLS= debuginfod -F -d :memory: store &>log &
    until curl -s $DEBUGINFOD_URLS/metrics > metrics &&
        grep -q '^thread_work_total{role=\"traverse\"} [1-9]' metrics &&
        ! grep -q '^thread_\\(work_pending\\|busy\\){role=\"scan\"} [1-9]' metrics; do sleep 0.05; done";

/// Runs `line` while `server` does. debuginfod listens on every interface, so the two get a network
/// that has only loopback. The server ends with their namespace of processes.
fn with_server(folder: &Folder, server: &str, line: &str) -> Output {
    folder.write("script", format!(
        "unset {{http,https,all}}_proxy {{HTTP,HTTPS,ALL}}_PROXY DEBUGINFOD_CACHE_PATH XDG_CACHE_HOME
         export DEBUGINFOD_URLS=http://127.0.0.1:8002 HOME=$PWD
         ip link set lo up
         {server}
         {line}"
    ));
    folder
        .run("PATH=$PATH:/usr/sbin unshare --map-root-user --net --pid --kill-child bash -e script")
}

fn file_server(mode: &str) -> String {
    format!(
        "python3 $ROOT/cli/tests/programs/file_server.py {mode} store &>log &
         until ss -ltn | grep -q :8002; do sleep 0.02; done"
    )
}

/// Its `lib.so` is stripped, and whole in `store`, where a file server gives it for its build id.
fn stripped_library() -> Folder {
    let folder = library();
    folder.run(
        "id=$(readelf -n lib.so | awk '/Build ID/ {print $3}'); echo $id > id
         mkdir -p store/buildid/$id; cp lib.so store/buildid/$id/debuginfo; strip lib.so",
    );
    folder
}

#[track_caller]
fn assert_named(outcome: &Output) {
    assert_eq!(outcome.stdout.trim(), WITH_DWARF[0]);
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
}

#[track_caller]
fn assert_fails_with(folder: &Folder, server: &str, variables: &str, cause: &str) {
    let outcome = with_server(folder, server, &format!("{variables} {REPORT}"));
    assert!(outcome.stdout.starts_with("lib.so+0x"), "{}", outcome.stdout);
    assert_one_warning(&outcome.stderr, cause);
    assert_holds(&outcome.stderr, "pass --symbols DIR");
    assert_eq!(folder.run("mkdir -p .cache; find .cache -type f").stdout, "");
}

#[test]
fn debug_files_are_fetched_into_the_cache_that_elfutils_shares() {
    let folder = stripped_library();
    assert_named(&with_server(&folder, DEBUGINFOD, REPORT));
    // With the server gone, each client finds what the other fetched.
    let find = "debuginfod-find debuginfo $(<id)";
    with_server(&folder, "", &format!("cmp $({find}) store/buildid/*/debuginfo"));
    with_server(&folder, DEBUGINFOD, &format!("rm -r .cache; {find}"));
    assert_named(&with_server(&folder, "", REPORT));
    assert!(folder.folded("t.sbt")[0].starts_with("exported;lib.so+0x"));
}

#[test]
fn an_executable_and_a_shared_dwarf_file_are_fetched_too() {
    let folder = library();
    folder.run("mkdir store; strip --strip-debug lib.so -o store/lib.so; mv lib.so whole.so");
    assert_eq!(with_server(&folder, DEBUGINFOD, REPORT).stdout, "exported;hidden 1000\n");
    folder.run("cp whole.so lib.so; dwz -m store/shared -M /absent lib.so whole.so");
    assert_named(&with_server(&folder, DEBUGINFOD, REPORT));
}

#[test]
fn nothing_is_fetched_without_the_variable_or_with_local_dwarf() {
    let folder = stripped_library();
    let line = format!(
        "DEBUGINFOD_URLS= {REPORT}; {REPORT} --symbols store; test ! -e requests; {REPORT}"
    );
    with_server(&folder, &file_server("plain"), &line);
    assert_eq!(folder.run("wc -l < requests").stdout, "1\n");
}

#[test]
fn a_server_that_is_down_is_passed_over_for_the_next() {
    let folder = stripped_library();
    let urls = "DEBUGINFOD_URLS=\"http://127.0.0.1:8003 $DEBUGINFOD_URLS/\"";
    assert_named(&with_server(&folder, &file_server("plain"), &format!("{urls} {REPORT}")));
}

#[test]
fn a_server_that_fails_or_sends_the_wrong_file_costs_only_those_names() {
    let folder = stripped_library();
    folder.run("mv lib.so other.so");
    assert_fails_with(&folder, "", "", "Connection refused");
    assert_fails_with(&folder, &file_server("slow"), "DEBUGINFOD_TIMEOUT=1", "it is too slow");
    assert_fails_with(&folder, &file_server("cut"), "", "debuginfod at http://127.0.0.1:8002");
    assert_fails_with(
        &folder,
        &file_server("plain"),
        "DEBUGINFOD_MAXSIZE=99",
        "more than 99 bytes",
    );
    for wrong in ["/bin/true", "lib.c"] {
        folder.run(&format!("cp {wrong} store/buildid/*/debuginfo"));
        assert_fails_with(&folder, &file_server("plain"), "", "it sent the wrong file");
    }
}

#[test]
fn a_silent_server_is_asked_once_for_all_modules() {
    let (folder, other) = (stripped_library(), stripped_library());
    folder.write("other.sbt", other.read("t.sbt"));
    let line = format!("DEBUGINFOD_TIMEOUT=1 {REPORT} other.sbt");
    let told = with_server(&folder, &file_server("silent"), &line).stderr;
    assert_eq!(told.matches("debuginfod at").count(), 1, "{told}");
    assert_eq!(folder.run("wc -l < requests").stdout, "1\n");
}

#[test]
fn https_needs_a_certificate_that_the_system_trusts() {
    let folder = stripped_library();
    folder.run(
        "rm lib.so
         openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
             -keyout key.pem -out certificate.pem",
    );
    let (server, urls) = (file_server("tls"), "DEBUGINFOD_URLS=https://127.0.0.1:8002");
    assert_fails_with(&folder, &server, urls, "certificate");
    assert_named(&with_server(
        &folder,
        &server,
        &format!("SSL_CERT_FILE=certificate.pem {urls} {REPORT}"),
    ));
}
