//! Stacks that are small, broken, deep or oddly shaped are survived, and never misreported.

use support::{DEFAULT, FRONTS, Front, Host, STORM, assert_holds, each_front_with, is_arm64};

const METHODS: [&str; 2] = [
    "--rate 10000 --clock wall --wall timers",
    "--rate 10000 --clock wall --wall timers --unwind fp",
];

fn bad_frames_are_marked(words: &str) {
    let host = Host::new("bad_frames.c");
    for (front, options) in each_front_with(METHODS) {
        let run = host.run(front, options, words);
        let stacks = run.stacks("wall");
        let unmarked = stacks.matching(|stack| {
            // At its first and last instruction the function's frame is still sound.
            let is_sound = stack.contains(";main;") || stack.contains(";in_fibre;");
            stack.contains(";spin_with_frame;") && !stack.starts_with(";[truncated];") && !is_sound
        });
        assert!(
            stacks.under("spin_with_frame") > 0.2 && unmarked == 0.0,
            "{}: {stacks:#?}",
            run.title
        );
        assert!(stacks.under("in_fibre") > 0.03, "{}: {stacks:#?}", run.title);
    }
}

#[test]
fn a_bad_frame_is_survived_and_marked() {
    bad_frames_are_marked("");
}

#[test]
fn a_bad_frame_is_survived_and_marked_with_faults_blocked() {
    bad_frames_are_marked("blocked");
}

#[test]
fn a_small_stack_needs_room_for_little_more_than_the_kernels_frame() {
    let host = Host::new("small_stack.c -Wl,-z,now");
    for front in FRONTS {
        let run = host.run(front, STORM, "");
        let (used, kernel) = (run.truth("profiler"), run.truth("kernel"));
        // Under `record` only the red zone shows, as signals have a stack of their own.
        let (least, most) =
            if front == Front::Record { (0.0, 128.0) } else { (kernel, kernel + 512.0) };
        run.within(&format!("stack use beside the kernel's {kernel}"), used, least..=most);
        run.shows("cpu", "near_the_end", 0.01);
    }
}

#[test]
fn vdso_stacks_reach_their_caller() {
    let host = Host::new("shapes.c");
    for front in FRONTS {
        let run = host.run(front, METHODS[0], "vdso");
        let stacks = run.stacks("wall");
        let is_in_clock = |stack: &str| stack.contains("clock_gettime") || stack.contains("vdso");
        // The host reads its CPU clock outside the loop too, and that call is slow enough to show.
        let callers = [";main;reads_clock;wall;seconds;", ";main;thread_cpu;seconds;"];
        let has_caller = |stack: &str| callers.iter().any(|caller| stack.contains(caller));
        let whole = stacks.matching(|stack| is_in_clock(stack) && has_caller(stack));
        assert!(
            whole > 0.2 && whole >= 0.99 * stacks.matching(is_in_clock),
            "{}: {stacks:#?}",
            run.title
        );
    }
}

#[test]
fn no_caller_goes_missing() {
    let host = Host::new("shapes.c -fno-omit-frame-pointer -momit-leaf-frame-pointer");
    for (front, options) in each_front_with(METHODS) {
        let run = host.run(front, options, "tiny");
        let stacks = run.stacks("wall");
        let whole = |frames| stacks.under(frames) > 0.0;
        assert!(whole("main;outer;tiny"), "{}: {stacks:#?}", run.title);
        assert_eq!(
            stacks.under("tiny"),
            stacks.under("main;outer;tiny"),
            "{}: {stacks:#?}",
            run.title
        );
        assert_eq!(stacks.under("outer"), stacks.under("main;outer"), "{}: {stacks:#?}", run.title);
    }
}

#[test]
#[cfg_attr(not(target_arch = "aarch64"), ignore = "it needs arm64, or its emulator")]
fn no_caller_goes_missing_where_cfi_leaves_out_prologues_and_epilogues() {
    let host = Host::new("body_only.c");
    for (words, callers) in [("", "main;outer"), ("tracked", "main;found_by_x19;outer")] {
        let run = host.run(Front::Embedded, METHODS[0], words);
        let stacks = run.stacks("wall");
        for function in ["returning", "jumping"] {
            let whole = stacks.matching(|stack| {
                stack.starts_with(";_start;") && stack.contains(&format!(";{callers};{function};"))
            });
            assert!(whole > 0.05 && whole == stacks.under(function), "{}: {stacks:#?}", run.title);
        }
    }
}

#[test]
fn signal_frames_lead_to_the_interrupted_leaf_and_its_caller() {
    let host = Host::new("interrupted.c");
    for front in FRONTS {
        let run = host.run(front, DEFAULT, "");
        let stacks = run.stacks("cpu");
        let whole = stacks.matching(|stack| {
            let is_cut = stack.starts_with(";[truncated];");
            !is_cut && stack.contains(";main;calls_leaf;leaf;") && stack.contains(";in_handler;")
        });
        assert!(whole > 0.1 && whole == stacks.under("in_handler"), "{}: {stacks:#?}", run.title);
    }
}

/// Every host for arm64 is built to sign its return addresses. This one makes sure that it does.
#[test]
#[cfg_attr(not(target_arch = "aarch64"), ignore = "it needs arm64, or its emulator")]
fn pointer_auth_and_tags_cut_no_stack_and_raise_no_fault() {
    assert!(is_arm64());
    let host = Host::new("tags.c");
    for (front, words) in each_front_with(["", "checked"]) {
        let run = host.run(front, DEFAULT, words);
        // An older processor has neither, but the emulated one must.
        if !cfg!(target_arch = "aarch64") {
            assert_eq!(run.truth("is_signed"), 1.0);
            assert_eq!(run.truth("checks_tags") == 1.0, words == "checked");
        }
        let stacks = run.stacks("cpu");
        let whole = stacks.under("in_fibre;on_tagged_stack");
        assert!(whole > 0.08, "{}: {stacks:#?}", run.title);
        assert_eq!(whole, stacks.under("on_tagged_stack"), "{}: {stacks:#?}", run.title);
    }
}

#[test]
fn a_library_in_an_apk_has_its_own_name_and_symbols() {
    // Like bionic, this host has no `_dl_find_object`.
    let host = Host::new("in_apk.c -rdynamic -Wl,--defsym=_dl_find_object=0");
    let entry = "lib/abi/libpacked.so";
    // Android 7's own libraries start at an address other than 0.
    for (first_address, build_id) in [("0", "sha1"), ("0x30000", "sha1"), ("0", "none")] {
        let layout =
            format!("-Wl,-e,packed_entry,--build-id={build_id},-Ttext-segment={first_address}");
        host.folder.run("rm -f *.apk; mkdir -p lib/abi; head -c 5000 /dev/urandom >classes.dex");
        host.library("packed.so", &format!("packed.c -nostdlib {layout}"));
        host.folder.run(&format!("mv packed.so {entry}"));
        host.folder.run(&format!(
            "zip -q0 loose.apk classes.dex {entry}; zipalign 16384 loose.apk base.apk; rm -r lib"
        ));
        let apk = host.folder.path("base.apk").display().to_string();
        let run = host.run(Front::Embedded, DEFAULT, &format!("{apk} {entry}"));
        let path = format!("{apk}!/{entry}").into_bytes();
        assert!(
            run.trace().modules.values().any(|module| module.path == path),
            "{:?}",
            run.trace().modules
        );
        let stacks = run.stacks("cpu");
        assert!(stacks.under("main;packed_entry;packed_leaf") > 0.1, "{}: {stacks:#?}", run.title);
    }
}

#[test]
fn a_library_in_16_kb_compatibility_mode_has_its_name_and_whole_stacks() {
    // Like bionic, this host has no `_dl_find_object`.
    let host = Host::new("compat_16k.c -rdynamic -Wl,--defsym=_dl_find_object=0");
    let names = ["first", "second"];
    for name in names {
        let layout = "-Wl,-e,packed_entry,--build-id,-z,max-page-size=4096";
        let flags = format!("-nostdlib -fomit-frame-pointer -Dpacked_leaf=in_{name} {layout}");
        host.library(name, &format!("packed.c {flags}"));
    }
    let paths = names.map(|name| host.folder.path(name).display().to_string());
    let runs = [
        (Front::Embedded, "auto", 12 << 10),
        (Front::Embedded, "copy", 0),
        (Front::Embedded, "copy", 4 << 10),
        (Front::Record, "copy", 12 << 10),
    ];
    for (front, unwind, shift) in runs {
        let options = format!("{DEFAULT} --unwind {unwind}");
        let run = host.run(front, &options, &format!("{shift} {}", paths.join(" ")));
        let (trace, stacks) = (run.trace(), run.stacks("cpu"));
        for (name, path) in names.iter().zip(&paths) {
            assert!(
                trace.modules.values().any(|it| it.path == path.as_bytes()),
                "{}: {:?}",
                run.title,
                trace.modules
            );
            let calls = format!(";main;packed_entry;in_{name};");
            let whole = stacks.matching(|it| it.starts_with(";_start;") && it.contains(&calls));
            let part = whole / run.truth(name);
            assert!((0.7..1.2).contains(&part), "{}: {name} in {stacks:#?}", run.title);
        }
    }
}

#[test]
fn libraries_that_take_turns_at_one_address_keep_their_own_samples() {
    let host = crate::locks_and_threads::loading_host();
    for front in FRONTS {
        let run = host.run(front, STORM, "in-turn");
        assert!(run.truth("rounds_at_one_address") > 0.0, "the libraries never shared an address");
        let stacks = run.stacks("cpu");
        for (caller, function) in [("use_first", "in_first"), ("use_second", "in_other")] {
            let right = stacks.under(&format!("{caller};use;enter;{function}"));
            assert!(right > 0.05 && right == stacks.under(function), "{}: {stacks:#?}", run.title);
        }
    }
}

#[test]
fn a_stack_past_the_depth_limit_is_counted_and_shown() {
    let host = Host::new("shapes.c");
    for front in FRONTS {
        let run = host.run(front, DEFAULT, "deep");
        assert!(run.lost("stack_overflows") >= 10, "{}: {:#}", run.title, run.info());
        run.shows("cpu", "[truncated];descend", 0.05);
        for format in ["top", "tree", "folded", "html", "pprof", "speedscope"] {
            let report = host
                .folder
                .run(&format!("stackbeat report trace.sbt --format {format} -o out; cat out >&2"));
            assert_holds(&report.stderr, "stacks cut at the depth limit");
        }
    }
}
