//! The host neither hangs nor dies, whatever it does with the loader's lock, its allocator and its
//! threads.

use support::{DEFAULT, FRONTS, Front, Host, STORM, libraries, sized};

#[test]
fn backtrace_and_dl_iterate_phdr_never_deadlock() {
    Host::new("unwinders.c").survives("");
}

#[test]
fn exceptions_never_deadlock() {
    Host::new("throw_loop.cpp").survives("1");
}

#[test]
fn malloc_never_deadlocks() {
    Host::new("malloc_threads.c").survives("1");
}

#[test]
fn dlopen_never_deadlocks() {
    Host::new(r#"dlopen_loop.c -DPLUGIN='"./plugin.so"'"#)
        .library("plugin.so", "plugin.c")
        .survives("1");
}

#[test]
fn rust_panics_neither_deadlock_nor_overflow_their_stack() {
    let host = Host::empty();
    let rustc =
        "rustc --edition 2024 -O -D warnings $TESTS/native_programs/programs/panics.rs -o host";
    host.folder.run(&format!("{rustc} -C link-args='{} -lc'", host.embedding()));
    host.survives("");
}

fn late_loader() -> Host {
    let host = Host::empty();
    host.compile("late_load.c -o host");
    host
}

#[test]
fn no_handler_enters_the_allocator_for_lazy_tls() {
    let host = late_loader();
    host.library("strict.so", "strict_malloc.c").library("tls.so", "library.c -DNAME=in_library");
    host.folder.run("for i in {0..19}; do cp tls.so tls$i.so; done");
    for front in FRONTS {
        let line =
            format!("PROFILED env LD_PRELOAD=./strict.so ./host {}/libstackbeat.so", libraries());
        let run = host.shell(front, STORM, &line).ends_with(0);
        run.shows("cpu", "in_library", 0.1);
    }
}

#[test]
fn a_signal_after_dlclose_of_the_profiler_is_harmless() {
    late_loader().survives(&format!("{}/libstackbeat.so unload", libraries()));
}

#[test]
fn cycles_of_start_and_stop_are_harmless() {
    let host = Host::new("start_stop.c");
    for front in FRONTS {
        let cycles = sized(500, 10_000);
        let run = host.run(front, DEFAULT, &cycles.to_string());
        assert!(run.truth("samples") > f64::from(cycles / 2), "{}", run.outcome.stdout);
    }
}

pub fn loading_host() -> Host {
    let host = Host::new("loading.c");
    host.library("first.so", "library.c -DNAME=in_first");
    host.library("second.so", "library.c -DNAME=in_other");
    host
}

#[test]
fn an_allocator_that_unwinds_does_not_hang() {
    let host = loading_host();
    host.library("strict.so", "strict_malloc.c");
    for front in FRONTS {
        let line = "PROFILED env UNWINDS=1 LD_PRELOAD=./strict.so ./host together";
        host.shell(front, STORM, line).ends_with(0).has_samples(200).is_whole();
    }
}

#[test]
fn half_loaded_libraries_are_survived() {
    loading_host().survives("together");
}

#[test]
fn what_lies_where_an_unloaded_library_began_raises_no_fault() {
    const LARGE_BYTES: u32 = 1 << 20;
    let host = Host::new("vacated.c");
    for (name, bytes) in [("large", LARGE_BYTES), ("small", LARGE_BYTES / 2)] {
        let source = format!("library.c -DNAME=in_{name} -Wl,--build-id,-Tbss={bytes:#x}");
        host.library(&format!("{name}.so"), &source);
    }
    // Every run must survive, but another thread's mapping can take the vacated place in one.
    let distances = [(); 3].map(|()| host.run(Front::Embedded, DEFAULT, "").truth("distance"));
    let is_inside = |distance: &f64| (1.0..LARGE_BYTES.into()).contains(distance);
    assert!(distances.iter().any(is_inside), "{distances:?}");
}

#[test]
fn thread_exit_leaves_no_timer_descriptor_or_memory() {
    let host = Host::new("churn.c");
    let runs = [
        (Front::Record, STORM),
        (Front::Record, DEFAULT),
        (Front::Embedded, STORM),
        (Front::Embedded, "--unregistered --discover"),
    ];
    for (front, options) in runs {
        let run = host.run(front, options, &sized(5000, 100_000).to_string());
        // glibc may add an arena or cache a stack, and the logger remembers new stacks.
        for (what, most) in
            [("timers", 0.0), ("descriptors", 0.0), ("mappings", 40.0), ("kib", 1024.0)]
        {
            assert!(run.truth(what) <= most, "{} left {} {what}", run.title, run.truth(what));
        }
    }
}
