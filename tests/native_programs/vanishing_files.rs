//! Under `record`, a file that is gone by the time of the report still gives its names.

use support::{DEFAULT, Front, Host, assert_holds, weight_of};

use crate::layered::{self, assert_whole_behind, whole_seconds};

/// With no rights over the process's mappings, as in a container.
const UNPRIVILEGED: &str = "unshare -r";

fn host_with_library(flags: &str) -> Host {
    let host = layered::host_with_own("");
    host.library("packed", &format!("layered.c {flags}"));
    host.library("other", &format!("layered.c -DINNER=other {flags}"));
    host
}

fn assert_named_with_no_warning(host: &Host, line: &str) {
    assert_whole_behind(&[Front::Record], host, line);
    let report = host.folder.run("stackbeat report trace.sbt --function inner").stdout;
    assert_holds(&report, "layered.c:");
    assert!(!report.contains("no symbols"), "{report}");
}

#[test]
fn a_library_that_is_loaded_and_deleted_has_its_names() {
    for flags in ["", "-Wl,--build-id=none"] {
        let line = format!(
            "cp packed lib.so; {UNPRIVILEGED} PROFILED ./host deleted unloaded $PWD/lib.so"
        );
        assert_named_with_no_warning(&host_with_library(flags), &line);
    }
}

#[test]
fn a_library_in_a_memfd_has_its_names() {
    let host = host_with_library("");
    let line = format!("cp packed lib.so; {UNPRIVILEGED} PROFILED ./host memfd ./lib.so");
    assert_named_with_no_warning(&host, &line);
    assert_holds(&host.folder.run("stackbeat report trace.sbt").stdout, "inner (memfd:unpacked)");
}

#[test]
fn a_program_that_a_deploy_replaces_or_a_script_removes_has_its_names() {
    let host = host_with_library("");
    for command in ["./app replaced own", "sh -c './app own; rm app'"] {
        let line = format!("cp host app; cp other next; {UNPRIVILEGED} PROFILED {command}");
        assert_named_with_no_warning(&host, &line);
    }
}

#[test]
fn files_in_another_mount_namespace_have_their_names_and_can_be_unmounted() {
    let host = host_with_library("");
    // Outside, another library has the same path.
    let script =
        "mount -t tmpfs none box && cp host packed box && box/host box/packed && umount box";
    host.folder.run("mkdir box; cp other box/packed");
    assert_named_with_no_warning(
        &host,
        &format!("unshare -r PROFILED unshare -m sh -c '{script}'"),
    );
}

#[test]
fn deleted_libraries_with_one_path_and_no_build_id_never_get_each_others_names() {
    let host = host_with_library("-Wl,--build-id=none");
    // A sample in a library's constructor finds the file still there, and its date then tells it apart.
    host.library("dated", "layered.c -DINNER=other -DSLOW_TO_LOAD -Wl,--build-id=none");
    host.folder.run("cp other lib.so; cp host loads");
    host.folder.run(&format!(
        "cc $TESTS/native_programs/programs/runs_layered.c -Wl,--no-as-needed $PWD/lib.so {} -o linked",
        host.embedding()
    ));
    // A library that a program is linked to is never handed to the recorder.
    for (library, program, arguments) in [
        ("other", "loads", "deleted $PWD/lib.so"),
        ("other", "linked", "unlinks own"),
        ("dated", "loads", "deleted $PWD/lib.so"),
    ] {
        let first = "cp packed lib.so; ./host deleted $PWD/lib.so";
        let script = format!("{first}; cp {library} lib.so; ./{program} {arguments}");
        let line = format!("{UNPRIVILEGED} PROFILED sh -c '{script}'");
        host.shell(Front::Record, DEFAULT, &line).ends_with(0);
        for (process, own, foreign) in [("host", ";inner", ";other"), (program, ";other", ";inner")]
        {
            let arguments = format!("--process {process} trace.sbt");
            let stacks = host.folder.folded(&arguments);
            assert_eq!(weight_of(&stacks, foreign), 0.0, "{script}: {stacks:#?}");
            if weight_of(&stacks, own) == 0.0 {
                assert!((library, own) != ("dated", ";other"), "{script}: {stacks:#?}");
                let report = host.folder.run(&format!("stackbeat report {arguments}")).stdout;
                assert_holds(&report, "lib.so: no symbols");
            }
        }
    }
}

#[test]
fn the_last_part_of_a_ring_or_a_rotation_has_the_names_by_itself() {
    let host = host_with_library("");
    let command = "./host long deleted ./lib.so";
    let ring = format!("cp packed lib.so; PROFILED {command}");
    let run = host.shell(Front::Record, "--ring 1M --keep 1s", &ring).ends_with(0);
    // The host works for 1.6 s, so the ring has dropped the part that first had the names.
    run.within("what is kept", whole_seconds(&run, &run.stacks("cpu"), "inner"), 0.001..=1.2);
    let rotation = format!(
        "cp packed lib.so; stackbeat record -o parts --rotate 500ms -- {command}
         for part in parts/*.sbt; do stackbeat report $part --format folded | grep -c 'outer;inner' || true; done"
    );
    let counts = host.folder.run(&rotation).stdout;
    assert!(counts.lines().filter(|&count| count != "0").count() >= 3, "{counts}");
}

#[test]
fn the_programs_own_search_path_still_serves_dlopen() {
    let host = Host::empty();
    host.library("libfound.so", "layered.c");
    host.folder.write(
        "finds.c",
        "#include <dlfcn.h>\nint main() { return !dlopen(\"libfound.so\", RTLD_NOW) || !dlopen(\"$ORIGIN/private/libfound.so\", RTLD_NOW); }",
    );
    host.folder
        .run("mkdir private; mv libfound.so private; gcc finds.c -Wl,-rpath,$PWD/private -o finds");
    host.shell(Front::Record, DEFAULT, "PROFILED ./finds").ends_with(0);
}

#[test]
fn a_library_that_wraps_dlsym_may_call_dlopen_from_there() {
    let host = host_with_library("");
    host.library("wrapper.so", "wraps_dlsym.c");
    let run =
        host.shell(Front::Record, DEFAULT, "PROFILED env LD_PRELOAD=./wrapper.so ./host ./packed");
    layered::assert_whole(&run.ends_with(0), "cpu");
}

#[test]
fn loading_a_library_keeps_no_mount_busy() {
    let host = Host::new("unmounts.c");
    host.library("packed", "layered.c");
    host.shell(Front::Record, DEFAULT, "mkdir box; unshare -rm PROFILED ./host").ends_with(0);
}
