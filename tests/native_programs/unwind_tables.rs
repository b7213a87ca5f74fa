//! Stacks are whole wherever a binary keeps its unwind tables, and say so where it has none.

use std::collections::BTreeSet;

use support::{DEFAULT, FRONTS, Front, Host, STORM, assert_holds};

use crate::layered::{self, MODES, assert_whole, assert_whole_in_every_mode};

const NO_EH_FRAME: &str = "-fno-asynchronous-unwind-tables -fno-unwind-tables";

fn host_with_library(flags: &str) -> Host {
    let host = layered::host();
    host.library("lib.so", &format!("layered.c -fomit-frame-pointer {flags}"));
    host
}

#[test]
fn debug_frame_alone_gives_whole_stacks() {
    assert_whole_in_every_mode(&host_with_library(NO_EH_FRAME), "./lib.so");
}

#[test]
fn a_compressed_debug_frame_gives_whole_stacks() {
    let host = layered::host_with_own(&format!("{NO_EH_FRAME} -gz"));
    host.folder.run("readelf -SW host | grep '[.]debug_frame .* C '");
    assert_whole_in_every_mode(&host, "own");
}

#[test]
fn eh_frame_with_no_header_gives_whole_stacks() {
    let host = host_with_library("-Wl,--no-eh-frame-hdr");
    assert!(!host.folder.run("readelf -lW lib.so").stdout.contains("GNU_EH_FRAME"));
    assert_whole_in_every_mode(&host, "./lib.so");
}

#[test]
fn gnu_debugdata_alone_gives_whole_stacks() {
    let host = host_with_library(NO_EH_FRAME);
    host.folder.run(
        "objcopy --only-keep-debug lib.so all; objcopy --strip-debug --keep-section=.debug_frame all mini
         xz mini; objcopy --strip-all --add-section .gnu_debugdata=mini.xz lib.so",
    );
    assert_whole_in_every_mode(&host, "./lib.so");
}

#[test]
fn a_host_that_is_killed_for_reading_memory_through_the_kernel_gets_whole_stacks_too() {
    let host = host_with_library(NO_EH_FRAME);
    host.compile("forbid_reading.c -o forbid");
    let line = "PROFILED ./forbid ./host ./lib.so";
    assert_whole(&host.shell(Front::Embedded, DEFAULT, line).ends_with(0), "cpu");
    host.shell(Front::Embedded, MODES[1].0, line).ends_with(128 + libc::SIGSYS);
}

#[test]
fn under_a_filter_stacks_are_whole_again_once_a_descriptor_is_free() {
    let host = host_with_library(NO_EH_FRAME);
    host.compile("forbid_reading.c -o forbid");
    let run = host.shell(Front::Embedded, DEFAULT, "PROFILED ./forbid ./host starved ./lib.so");
    run.ends_with(0).shows("cpu", "main;run;outer;inner", 0.1);
}

/// The logger reads a library that has no `.eh_frame` later, perhaps just as it is unloaded. The host
/// checks what its crash reporter sees, and which descriptors its children have.
#[test]
fn reading_memory_under_a_filter_raises_no_fault_and_leaves_children_no_way_in() {
    let host = Host::new("unloading.c");
    host.library("lib.so", &format!("layered.c -fomit-frame-pointer {NO_EH_FRAME}"));
    host.compile("forbid_reading.c -o forbid");
    for words in ["", "", "", "forks"] {
        let line = format!("PROFILED ./forbid ./host {words}");
        host.shell(Front::Embedded, STORM, &line).ends_with(0).has_samples(200);
    }
}

#[test]
fn a_damaged_debug_frame_is_counted_and_the_function_keeps_its_time() {
    let host = host_with_library(NO_EH_FRAME);
    host.folder.run("seq 100 >junk; objcopy --update-section .debug_frame=junk lib.so");
    for front in FRONTS {
        let run = host.run(front, DEFAULT, "./lib.so");
        run.counts("unreadable_runtime_data", 1).shows("cpu", "inner", 0.15);
    }
}

#[test]
fn a_stripped_function_is_one_row_even_when_its_binary_is_absent() {
    for flags in ["", NO_EH_FRAME] {
        let host = host_with_library(flags);
        let symbol = host.folder.run("nm lib.so | grep ' inner$'").stdout;
        let start = u64::from_str_radix(&symbol[..16], 16).unwrap();
        host.folder.run("strip --keep-section=.debug_frame lib.so -o stripped.so");
        for (front, (options, clock)) in FRONTS.into_iter().flat_map(|it| MODES.map(|m| (it, m))) {
            let line = "cp stripped.so lib.so; PROFILED ./host ./lib.so && rm lib.so";
            let run = host.shell(front, options, line).ends_with(0);
            let trace = run.trace();
            let places = trace.frames.iter().filter_map(|frame| frame.symbol_key());
            let places = places.filter(|key| trace.modules[&key.0].path.ends_with(b"/lib.so"));
            assert!(BTreeSet::from_iter(places).len() > 3, "{}: too few addresses", run.title);
            run.shows(clock, &format!("lib.so+{start:#x}"), 0.17);
            assert_holds(
                &host.folder.run("stackbeat report trace.sbt").stdout,
                "lib.so: no symbols",
            );
        }
    }
}

/// The handler knows the loader's path, and a walk from outside the kernel's.
#[test]
fn a_library_that_is_loaded_through_a_link_has_one_row_for_each_function() {
    for build_id in ["sha1", "none"] {
        let host = host_with_library(&format!("-Wl,--build-id={build_id}"));
        host.folder.run("ln -s lib.so link.so");
        for (front, (options, clock)) in FRONTS.into_iter().flat_map(|it| MODES.map(|m| (it, m))) {
            let run = host.shell(front, options, "PROFILED ./host $PWD/link.so").ends_with(0);
            assert_whole(&run, clock);
            let top =
                host.folder.run(&format!("stackbeat report --clock {clock} trace.sbt")).stdout;
            assert_eq!(top.matches(" inner  (").count(), 1, "{} with {build_id}: {top}", run.title);
        }
    }
}

#[test]
fn with_no_tables_a_leaf_keeps_its_caller_or_the_stack_says_that_it_may_not() {
    let flags = "-g0 -fno-omit-frame-pointer -momit-leaf-frame-pointer -fno-ipa-ra";
    let host = Host::new(&format!("bare_leaves.c {NO_EH_FRAME} {flags} -fno-toplevel-reorder"));
    for (front, (options, clock)) in FRONTS.into_iter().flat_map(|it| MODES.map(|m| (it, m))) {
        let run = host.run(front, options, "");
        let stacks = run.stacks(clock);
        for (function, frames) in [
            ("leaf", "main;calls_directly;leaf"),
            ("pointed_at", "main;[caller may be missing];pointed_at"),
            ("has_record", "main;calls_with_record;has_record"),
        ] {
            let right = stacks.under(frames);
            // The first and last instructions of a function tell its caller for certain.
            let is_right = right > 0.05 && right >= 0.97 * stacks.under(function);
            let skipped = stacks.under(&format!("main;{function}"));
            assert!(is_right && skipped == 0.0, "{}: {function} in {stacks:#?}", run.title);
        }
        let invented = stacks.matching(|it| it.contains(";innocent_") && it.contains(";roomy;"));
        let is_right = stacks.under("roomy") > 0.05 && invented < 0.1 * stacks.under("roomy");
        assert!(is_right && stacks.under("main;roomy") == 0.0, "{}: {stacks:#?}", run.title);
    }
}
