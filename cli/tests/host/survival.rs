//! The host neither hangs nor dies: locks, threads and sandboxes.

use crate::harness::{DEFAULT, FRONTS, Front, Host, STORM, libraries, sized};

#[test]
fn loader_lock_backtrace_and_dl_iterate_phdr_progress() {
    Host::new("unwinders.c").survives("");
}

#[test]
fn loader_lock_exceptions_progress() {
    Host::new("throw_loop.cpp").survives("1");
}

#[test]
fn loader_lock_malloc_progresses() {
    Host::new("malloc_threads.c").survives("1");
}

#[test]
fn loader_lock_dlopen_progresses() {
    Host::new(r#"dlopen_loop.c -DPLUGIN='"./plugin.so"'"#)
        .library("plugin.so", "plugin.c")
        .survives("1");
}

#[test]
fn loader_lock_and_small_stack_rust_panics_progress() {
    let host = Host::empty();
    let rustc = "rustc --edition 2024 -O -D warnings $TESTS/host/programs/panics.rs -o host";
    host.folder.run(&format!("{rustc} -C link-args='{} -lc'", host.embedding()));
    host.survives("");
}

#[test]
fn small_stack_go_with_cgo_runs() {
    let host = Host::empty();
    let build = "go build -buildvcs=false -o \"$OLDPWD/host\"";
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/go");
    let flags = format!("-ldflags \"-linkmode external -extldflags '{}'\"", host.embedding());
    let unresolved = "CGO_LDFLAGS=-Wl,--unresolved-symbols=ignore-in-object-files";
    host.folder
        .run(&format!("cd $TESTS/host/programs/cgo; GOCACHE={cache} {unresolved} {build} {flags}"));
    host.survives("");
}

fn late_loader() -> Host {
    let host = Host::empty();
    host.compile("late_load.c -o host");
    host
}

#[test]
fn lazy_tls_no_handler_enters_the_allocator() {
    let host = late_loader();
    host.library("strict.so", "strict_malloc.c").library("tls.so", "library.c -DNAME=in_library");
    host.folder.run("for i in {0..19}; do cp tls.so tls$i.so; done");
    for front in FRONTS {
        let line =
            format!("PROFILED env LD_PRELOAD=./strict.so ./host {}/libstackbeat.so", libraries());
        let run = host.shell(front, STORM, &line).ends_with(0);
        assert!(run.stacks("cpu").under("in_library") > 0.1, "{}", run.title);
    }
}

#[test]
fn late_signal_after_dlclose_of_the_profiler_is_harmless() {
    late_loader().survives(&format!("{}/libstackbeat.so unload", libraries()));
}

#[test]
fn late_signal_start_and_stop_cycles_are_harmless() {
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
fn lock_order_an_allocator_that_unwinds_does_not_hang() {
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

#[test]
fn sandbox_without_perf_events_falls_back_and_says_so() {
    let host = Host::new("sandbox.c");
    for front in FRONTS {
        for when in ["early", "late"] {
            let run = host.run(front, "--precise", &format!("perf_event_open {when}"));
            run.notes("fell back to the kernel's tick").finds("confined", 0.25).unwrap();
        }
    }
}

#[test]
fn sandbox_without_timers_is_reported() {
    let host = Host::new("sandbox.c");
    for call in ["timer_create", "timer_settime"] {
        for front in FRONTS {
            let run = host.run(front, DEFAULT, &format!("{call} late"));
            assert!(
                run.notes("no timer").stacks("cpu").under("[unsampled]") > 0.15,
                "{}",
                run.title
            );
        }
        let refused =
            host.attempt(Front::Embedded, DEFAULT, &format!("{call} early")).ends_with(99);
        crate::support::assert_holds(&refused.outcome.stderr, "create a timer");
    }
}

#[test]
fn sandbox_without_openat_or_process_vm_readv_is_sampled() {
    let host = Host::new("sandbox.c");
    for front in FRONTS {
        for call in ["openat", "process_vm_readv"] {
            host.run(front, DEFAULT, &format!("{call} late"))
                .is_whole()
                .finds("confined", 0.25)
                .unwrap();
        }
    }
}

#[test]
fn sandbox_that_kills_is_not_provoked() {
    let host = Host::new("sandbox.c");
    host.run(Front::Record, STORM, "timer_settime late kill").notes("seccomp filter that can kill");
    host.run(Front::Record, STORM, "timer_create launch kill /bin/true").notes("can kill");
    for call in ["perf_event_open", "process_vm_readv"] {
        host.run(Front::Embedded, DEFAULT, &format!("{call} early kill")).has_samples(10);
    }
}
