//! Hosts that run out of memory, or lock it.

use support::{DEFAULT, FRONTS, Front, Host, libraries};

/// The usual `ulimit -l`.
const LOCK_LIMIT_KIB: u32 = 8192;

/// Builds a host that is not linked to the library.
fn plain(source: &str) -> Host {
    let host = Host::empty();
    host.compile(&format!("{source} -ldl -o host"));
    host
}

#[test]
fn a_shortage_of_memory_is_counted_and_profiling_goes_on() {
    let host = Host::new("starved.c");
    let cases = [
        (DEFAULT, ""),
        ("--clock both", ""),
        ("--clock both --unwind copy", "at-once"),
        (DEFAULT, "for-good"),
    ];
    for (options, arguments) in cases {
        let run = host.run(Front::Embedded, options, arguments);
        run.is_whole();
        for kind in ["out_of_memory", "dropped_labels", "dropped_markers"] {
            assert!(run.lost(kind) > 0, "{}: no {kind} in {:#}", run.title, run.info());
        }
        run.finds("after");
    }
}

#[test]
fn a_stack_that_there_is_no_room_to_copy_is_not_called_too_large() {
    let host = Host::new("starved.c");
    let run = host.run(Front::Embedded, "--unwind copy", "at-once");
    assert!(run.lost("out_of_memory") > 0 && run.lost("copy_overflows") == 0, "{:#}", run.info());
}

#[test]
fn tables_that_there_was_no_room_for_are_read_later() {
    let host = Host::new("starved_tables.c -fno-asynchronous-unwind-tables -fomit-frame-pointer");
    let run = host.run(Front::Embedded, "--unwind copy", "");
    let (stacks, info) = (run.stacks("cpu"), run.info());
    assert!(run.lost("out_of_memory") > 0 && run.lost("unreadable_runtime_data") == 0, "{info:#}");
    assert!(stacks.under("main;after") > run.truth("after") / 2.0, "{stacks:?}");
}

#[test]
fn a_loaded_library_needs_no_malloc_in_any_thread() {
    let host = plain("starved_plugin.c");
    let run = host.run(Front::Embedded, "", &format!("{}/libstackbeat.so", libraries()));
    // An arena would take 64 MiB.
    run.within("the KiB that a start maps", run.truth("started"), 0.0..=5000.0);
}

#[test]
fn mlockall_does_under_record_what_it_does_alone() {
    let host = plain("locking.c");
    let alone = |arguments: &str| host.run(Front::Embedded, "", arguments);
    let size = alone("0").truth("size");
    for (limit, flags, errno) in [
        (size + 100.0, "", 0),
        (size + 100.0, "on-fault", 0),
        (size - 100.0, "", libc::ENOMEM),
        (0.0, "", libc::EPERM),
    ] {
        let arguments = format!("{limit} {flags}");
        let (alone, run) = (alone(&arguments), host.run(Front::Record, DEFAULT, &arguments));
        assert_eq!(
            [alone.truth("errno"), run.truth("errno")],
            [f64::from(errno); 2],
            "{arguments}"
        );
        if errno == 0 {
            let more = run.truth("locked") - alone.truth("locked");
            run.within("the KiB locked beyond the host's", more, -50.0..=50.0);
        }
    }
}

#[test]
fn a_small_host_can_lock_its_memory_after_the_start_under_the_usual_limit() {
    let (host, limit) = (Host::new("locking.c"), LOCK_LIMIT_KIB.to_string());
    let run = host.run(Front::Embedded, "--unregistered --discover", &limit);
    assert_eq!(run.truth("errno"), 0.0, "{}", run.outcome.stdout);
}

#[test]
fn threads_of_a_locked_host_are_sampled_and_lock_no_more() {
    let arguments = format!("{LOCK_LIMIT_KIB} threads");
    let alone = plain("locking.c").run(Front::Embedded, "", &arguments).truth("grown");
    let host = Host::new("locking.c -DLOCKS_FIRST");
    for front in FRONTS {
        // Registering would have the test's own wrapper free memory, and so make arenas.
        let options = if front == Front::Record { DEFAULT } else { "--unregistered --discover" };
        let run = host.run(front, options, &arguments);
        assert_eq!(run.truth("errno"), 0.0, "{}", run.outcome.stdout);
        let more = run.truth("grown") - alone;
        run.within("the KiB locked beyond the host's", more, -50.0..=50.0);
        assert!(run.stacks("cpu").under("locked_work") > 0.0, "{:?}", run.stacks("cpu"));
    }
}

#[test]
fn what_we_map_is_neither_locked_nor_dumped() {
    let host = Host::new("locked_first.c");
    let run = host.run(Front::Embedded, "--unwind copy", "");
    run.has_samples(10);
    for (name, most_kib) in [("locked", 200.0), ("resident", 16_000.0), ("dumped", 1000.0)] {
        run.within(name, run.truth(name), 0.0..=most_kib);
    }
}

#[test]
fn the_hosts_code_gets_a_usual_stack_beside_any_thread_locals() {
    for bytes in [1, 240 << 10, 3 << 20] {
        let host = Host::new(&format!("roomy.c -DTLS_BYTES={bytes}"));
        assert_eq!(host.run(Front::Embedded, DEFAULT, "").truth("exited"), 1.0);
    }
}

#[test]
fn fork_handlers_can_lock_and_call_us_and_the_child_keeps_its_symbols() {
    plain("fork_handlers.c").run(Front::Embedded, "", &format!("{}/libstackbeat.so", libraries()));
}
