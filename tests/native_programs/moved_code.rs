//! Code has its names and its callers when it is not where its file put it, however it was started.

use support::{DEFAULT, FRONTS, Front, assert_holds};

use crate::layered::{self, assert_whole_behind, assert_whole_in_every_mode};

/// With this linker, no segment but the first lies at its offset in the file.
const SHIFTED: &str = "-fuse-ld=lld";
const LOADER: &str = "$(readelf -p .interp host | grep -o '/.*')";

#[test]
fn a_program_that_moves_its_code_to_anonymous_memory_has_whole_stacks() {
    for layout in ["separate-code", "noseparate-code"] {
        let host = layered::host_with_own(&format!("-Wl,-z,{layout}"));
        assert_whole_in_every_mode(&host, "anonymous own");
    }
}

#[test]
fn code_that_is_moved_to_a_nameless_file_has_whole_stacks() {
    let host = layered::host_with_own("-Wl,-z,noseparate-code");
    assert_whole_in_every_mode(&host, "nameless own");
    host.library("lib.so", "layered.c");
    assert_whole_in_every_mode(&host, "nameless ./lib.so");
}

#[test]
fn a_second_mapping_of_the_code_has_whole_stacks() {
    assert_whole_in_every_mode(&layered::host_with_own(SHIFTED), "again own");
}

#[test]
fn a_second_mapping_of_a_whole_file_has_whole_stacks() {
    let host = layered::host();
    for linker in ["-fuse-ld=bfd", SHIFTED] {
        host.library("lib.so", &format!("layered.c {linker}"));
        assert_whole_in_every_mode(&host, "whole-again ./lib.so");
    }
}

#[test]
fn program_headers_that_lie_apart_from_their_offset_give_whole_stacks() {
    let host = layered::host_with_own("");
    host.library("lib.so", "layered.c");
    host.folder.run("python3 $TESTS/native_programs/programs/move_headers.py lib.so host");
    assert_whole_in_every_mode(&host, "./lib.so");
    // Before Linux 5.18 the kernel itself cannot start such a program.
    assert_whole_behind(&FRONTS, &host, &format!("PROFILED {LOADER} ./host own"));
}

#[test]
fn a_program_that_the_loader_runs_is_recorded() {
    let host = layered::host_with_own("");
    let command = format!("{LOADER} --inhibit-cache --library-path . ./host own");
    assert_whole_behind(&FRONTS, &host, &format!("PROFILED {command}"));
    assert_whole_behind(&[Front::Record], &host, &format!("chmod -x host; PROFILED env {command}"));
}

#[test]
fn the_loader_lists_no_library_of_ours_and_runs_no_static_program_with_it() {
    let host = layered::host();
    let names = format!("sh -c \"ldd host; {LOADER} --list ./host\" | cut -d '(' -f 1");
    host.assert_is_the_same_under_record(&names);
    host.folder.run("echo 'int main() {}' | gcc -static-pie -xc - -o static");
    for command in ["./static", &format!("{LOADER} ./static")] {
        let run = host.shell(Front::Record, DEFAULT, &format!("PROFILED {command}"));
        assert_holds(&run.outcome.stderr, "so preloading cannot reach it");
    }
}
