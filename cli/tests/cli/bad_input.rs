//! Files that are damaged, foreign or too large, and outputs that cannot be written.

use std::os::unix::ffi::OsStrExt;

use object::{Object, ObjectSymbol};
use stackbeat_format::write::{Entry, Frame, Stack};
use stackbeat_format::{Clock, FrameName, HOTSPOT_TRACER, Outcome, SourceFrame, ThreadState};

use crate::exports::FORMATS;
use crate::symbols::edit_section;
use support::synthetic::{Recording, awkward, typical};
use support::{Folder, assert_holds};

/// Goes before a command that must do with 400 MB of address space.
const LEAN: &str = "ulimit -v 400000;";

/// Several chunks of one stack.
fn long() -> Folder {
    Recording::cpu().samples(20_000, "main;spin").saved()
}

fn weight_us(folded: &str) -> u64 {
    folded.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
}

#[test]
fn a_cut_trace_yields_its_start_with_a_warning() {
    let outcome = long().run("head -c 50000 t.sbt > cut; stackbeat report cut --format folded");
    assert!((5_000_000..10_000_000).contains(&weight_us(&outcome.stdout)), "{}", outcome.stdout);
    assert_holds(&outcome.stderr, "cut: the trace is cut");
}

#[test]
fn a_damaged_byte_costs_only_its_chunk_and_symbolize_keeps_the_warning() {
    let folder = long();
    let mut bytes = folder.read("t.sbt");
    bytes[100_000] ^= 1;
    folder.write("t.sbt", bytes);
    let outcome = folder.run(
        "stackbeat symbolize t.sbt -o named 2>/dev/null; stackbeat report named --format folded",
    );
    assert!((16_000_000..20_000_000).contains(&weight_us(&outcome.stdout)), "{}", outcome.stdout);
    assert_holds(&outcome.stderr, "damaged bytes skipped");
}

#[test]
fn what_is_not_a_trace_is_named_by_every_command() {
    let folder = typical().saved();
    let mut newer = folder.read("t.sbt");
    newer[12] = 9;
    folder.write("newer", newer);
    folder.write("empty", "");
    folder.write("text", "main;parse 20\n");
    for (file, cause) in [
        ("newer", "newer: the trace has format version 9"),
        ("empty", "empty: the file is empty"),
        ("text", "text: the file is not a Stackbeat trace"),
        ("absent", "absent: No such file"),
    ] {
        for command in ["report t.sbt", "info", "diff t.sbt", "symbolize -o out"] {
            folder.refuses(&format!("stackbeat {command} {file}"), cause);
        }
    }
    for command in ["report t.sbt", "info", "symbolize -o out"] {
        folder.refuses(&format!("stackbeat {command} ."), "Is a directory");
    }
    assert!(!folder.path("out").exists());
}

#[test]
fn the_deepest_stack_is_written_in_every_format_and_a_deeper_one_is_refused() {
    let folder = Recording::cpu().samples(1, &("down;".repeat(65_535) + "bottom")).saved();
    for format in FORMATS {
        folder
            .run(&format!("stackbeat report t.sbt --format {format} -o out; zgrep -ac bottom out"));
    }
    Recording::cpu().samples(1, &("down;".repeat(65_536) + "bottom")).save(&folder, "t.sbt");
    folder.refuses("stackbeat report t.sbt", "more than 65536 frames");
}

#[test]
fn weights_that_would_overflow_are_refused() {
    let mut recording = Recording::cpu();
    recording.weight_ns = u64::MAX / 2;
    recording.samples(3, "main").saved().refuses("stackbeat report t.sbt", "146 years");
}

#[test]
fn a_failed_export_leaves_the_old_file_whole() {
    let folder = long();
    for command in
        ["symbolize t.sbt", "report t.sbt --format perfetto", "diff t.sbt t.sbt --format html"]
    {
        folder.run(&format!("rm -f out; stackbeat {command} -o out"));
        let earlier = folder.read("out");
        let line = format!("trap '' XFSZ; ulimit -f 8; stackbeat {command} -o out");
        folder.refuses(&line, "cannot write out: File too large");
        folder.refuses(&line.replace("t.sbt", "absent"), "No such file");
        assert!(folder.read("out") == earlier, "{command}");
    }
    assert_eq!(folder.run("ls -A").stdout, "out\nt.sbt\n");
    folder.refuses("stackbeat report t.sbt -o ./t.sbt", "would replace the input");
    folder.refuses("stackbeat report t.sbt -o no/out", "cannot write no/out");
    folder.refuses("stackbeat report t.sbt --format pprof >/dev/full", "No space left");
}

#[test]
fn a_warning_that_many_traces_share_is_given_once() {
    let told = long().run("head -c 50000 t.sbt > cut; stackbeat report cut cut cut -o out").stderr;
    assert_eq!(told.matches("the trace is cut").count(), 1, "{told}");
    assert_holds(&told, "(and 2 more times)");
}

#[test]
fn every_report_replaces_every_other_and_nothing_that_only_looks_like_one() {
    let folder = typical().saved();
    awkward().save(&folder, "awkward.sbt");
    let reports = FORMATS.map(|format| format!("report TRACE --format {format}"));
    let diffs = ["text", "html"].map(|format| format!("diff TRACE TRACE --format {format}"));
    for trace in ["t.sbt", "awkward.sbt"] {
        for command in reports.iter().chain(&diffs) {
            folder.run(&format!("stackbeat {} -o out", command.replace("TRACE", trace)));
        }
    }
    for samples in [3, 4] {
        Recording::cpu().samples(samples, "main").save(&folder, "flat.sbt");
        folder.run("stackbeat report flat.sbt --format folded -o out");
    }
    for make in [
        "printf 'alice 30\\nbob 41\\n'",
        "printf 'a;b 30\\nand then some prose\\n'",
        "echo 'make; exit 0'",
        "echo 'Alice;Main St 12'",
        "echo '<!doctype html><title>Mine</title>'",
        "echo '{\"meta\":{}}'",
        "printf '# callgrind format\\nversion: 1\\ncreator: callgrind-3\\n'",
        "seq 1000 | gzip",
        "printf '\\n\\nnotes'",
    ] {
        folder.run(&format!("{make} > mine; cp mine out"));
        folder.refuses("stackbeat report t.sbt --format folded -o out", "not a Stackbeat report");
        folder.run("cmp mine out");
    }
}

/// Commands that build no profile still read the trace.
#[track_caller]
fn assert_no_profile(folder: &Folder, cause: &str) {
    let reports = FORMATS.map(|format| format!("report t.sbt --format {format}"));
    for command in reports.iter().map(String::as_str).chain(["diff t.sbt t.sbt"]) {
        folder.refuses(&format!("{LEAN} stackbeat {command} -o out"), cause);
    }
    folder.run(&format!("{LEAN} stackbeat info t.sbt --json; stackbeat symbolize t.sbt -o copy"));
}

fn frames(tracer: u8, ids: std::ops::Range<u64>, name: Option<&FrameName>) -> Vec<Frame<'_>> {
    ids.map(|id| Frame::Foreign { tracer, id, name }).collect()
}

fn whole<'a>(tracer: u8, frames: &'a [Frame]) -> Stack<'a> {
    Stack { tracer, outcome: Outcome::Complete, frames }
}

/// Each sample has the same stack of 3,000 frames on top of another stack of its own.
fn two_stacks(samples: usize) -> Folder {
    let (lower, upper) = (frames(8, 0..3000, None), frames(9, 0..3000, None));
    let mut recording = Recording::cpu();
    (0..samples).for_each(|at| recording.stacks(&[whole(8, &lower[at..]), whole(9, &upper)]));
    recording.saved()
}

#[test]
fn stacks_that_multiply_each_other_are_reported_up_to_a_limit() {
    let line = format!("{LEAN} stackbeat report t.sbt --function '[tracer 9]+0x0'");
    assert_holds(
        &two_stacks(300).run(&line).stdout,
        "100.0% 300.0 ms 100.0% 300.0 ms [tracer 9]+0x0",
    );
    assert_no_profile(&two_stacks(3000), "frames in its call tree");
}

#[test]
fn inlined_calls_and_threads_that_multiply_a_stack_are_refused() {
    let mut recording = Recording::cpu();
    let mut inlined = SourceFrame::default();
    inlined.function = b"inlined".into();
    recording.encoder.write(&Entry::Symbol { module: 1, address: 1, frames: &vec![inlined; 120] });
    recording.native(&[1; 60_000]);
    assert_no_profile(&recording.saved(), "frames in its call tree");

    let (mut recording, deep) = (Recording::cpu(), frames(8, 0..3000, None));
    for id in 1..3000 {
        recording.thread(id, id as u32, format!("thread {id}")).stacks(&[whole(8, &deep)]);
    }
    let folder = recording.saved();
    folder.run(&format!("{LEAN} stackbeat report t.sbt --format tree"));
    folder
        .refuses(&format!("{LEAN} stackbeat report t.sbt --format tree --by-thread"), "call tree");
}

#[test]
fn a_long_text_that_many_frames_or_states_share_is_refused() {
    let long = vec![b'x'; 60_000];
    let mut name = FrameName::default();
    (name.id, name.class, name.method) = (1, long.clone(), b"run".into());
    let mut java = Recording::cpu();
    java.stacks(&[whole(HOTSPOT_TRACER, &frames(HOTSPOT_TRACER, 0..10_000, Some(&name)))]);

    let mut native = Recording::cpu();
    native.module.path = long.clone();
    native.native(&Vec::from_iter(0..10_000));

    let mut labelled = Recording::new(&[Clock::Wall]);
    labelled.labels(&[("key", &long)]);
    for number in 0..10_000 {
        labelled.state = ThreadState::Blocked { system_call: Some(number) };
        labelled.samples(1, "main");
    }
    for mut recording in [java, native, labelled] {
        assert_no_profile(&recording.saved(), "bytes of names, paths and labels");
    }
}

#[test]
fn an_export_that_would_fill_the_disk_is_refused_and_the_others_are_written() {
    let mut recording = Recording::cpu();
    let address = recording.symbol(&[b'x'; 60_000], b"demo.c", 1);
    recording.native(&[address; 60_000]);
    let folder = recording.saved();
    folder.refuses(&format!("{LEAN} stackbeat report t.sbt --format folded"), "in this format");
    folder.run(&format!("{LEAN} stackbeat report t.sbt --format pprof -o out"));
}

#[test]
fn a_long_label_takes_memory_once_however_many_threads_have_it() {
    let mut recording = Recording::cpu();
    recording.labels(&[("key", [b'x'; 60_000])]);
    for id in 1..10_000 {
        recording.thread(id, id as u32, format!("thread {id}")).samples(1, "main");
    }
    let folder = recording.saved();
    for options in ["--format firefox", "--format perfetto", "--by-thread --by-label key"] {
        folder.run(&format!("{LEAN} stackbeat report t.sbt {options} > /dev/null"));
    }
}

/// Builds `lib.so` with those flags, and a trace with one sample in its function `spin`.
fn library(flags: &str) -> Folder {
    let folder = Folder::new();
    folder.write(
        "lib.c",
        String::from_iter((0..50).map(|n| format!("int spin{n}(void) {{ return {n}; }}\n"))),
    );
    folder.run(&format!("gcc -g -shared -fPIC -Wl,--build-id {flags} lib.c -o lib.so"));
    let bytes = folder.read("lib.so");
    let file = object::File::parse(&*bytes).unwrap();
    let mut recording = Recording::cpu();
    recording.module.path = folder.path("lib.so").as_os_str().as_bytes().into();
    recording.module.build_id = file.build_id().unwrap().unwrap().into();
    recording.native(&[file.symbol_by_name("spin0").unwrap().address()]);
    recording.save(&folder, "t.sbt");
    folder
}

#[track_caller]
fn assert_warns(folder: &Folder, options: &str, cause: &str) {
    for command in ["report t.sbt", "diff t.sbt t.sbt", "symbolize t.sbt -o copy"] {
        let line = format!("ulimit -v 200000; stackbeat {command} {options}");
        assert_holds(&folder.run(&line).stderr, cause);
    }
}

#[test]
fn a_wrong_size_of_a_compressed_section_costs_only_its_dwarf() {
    const SIZE_IN_HEADER: std::ops::Range<usize> = 8..16;
    for method in ["zlib", "zstd"] {
        let folder = library(&format!("-Wl,--compress-debug-sections={method}"));
        assert_holds(&folder.run("stackbeat report t.sbt --function spin0").stdout, "lib.c:1");
        for (size, cause) in [(1 << 20, "cannot unpack .debug_info"), (1_u64 << 30, "the limit")] {
            edit_section(&folder, "lib.so", ".debug_info", |section| {
                section[SIZE_IN_HEADER].copy_from_slice(&size.to_le_bytes())
            });
            assert_warns(&folder, "", cause);
            assert_eq!(folder.folded("t.sbt"), ["spin0 1000"]);
        }
    }
}

#[test]
fn what_unpacks_to_far_more_than_its_size_is_refused() {
    let folder = library("");
    folder.run(
        "cp lib.so huge.so; truncate -s 210M huge.so; zip -1 app.apk huge.so; xz -0 huge.so
         objcopy --add-section .gnu_debugdata=huge.so.xz lib.so",
    );
    assert_warns(&folder, "", ".gnu_debugdata");
    assert_warns(&folder, "", "bytes unpacked, the limit");
    assert_eq!(folder.folded("t.sbt"), ["spin0 1000"]);
    folder.run("rm lib.so");
    assert_warns(&folder, "--symbols app.apk", "bytes unpacked, the limit");
}

#[test]
fn symbols_that_all_share_one_long_name_are_refused() {
    const SYMBOL_BYTES: usize = 24;
    let source = Folder::new();
    let names = (0..5000).map(|n| format!("f{n}")).chain(["x".repeat(100_000)]);
    let functions = names.map(|name| format!(".type {name}, %function\n{name}: nop\n"));
    source.write("many.s", String::from_iter(functions));
    let folder = library(&source.path("many.s").display().to_string());
    let mut long_name = 0;
    edit_section(&folder, "lib.so", ".strtab", |text| {
        long_name = text.windows(4).position(|start| start == b"xxxx").unwrap() as u32
    });
    edit_section(&folder, "lib.so", ".symtab", |symbols| {
        let symbols = symbols.chunks_mut(SYMBOL_BYTES);
        symbols.for_each(|symbol| symbol[..4].copy_from_slice(&long_name.to_le_bytes()));
    });
    assert_warns(&folder, "", "bytes of names, the limit");
}

#[test]
fn a_module_that_is_a_pipe_or_a_device_is_not_read() {
    for path in ["pipe", "/dev/zero", "pipe!/lib.so"] {
        let mut recording = Recording::cpu();
        recording.module.path = path.into();
        recording.native(&[0x1000]);
        let folder = recording.saved();
        folder.run("mkfifo pipe");
        assert_warns(&folder, "--symbols .", "not a regular file");
    }
}

#[test]
fn a_mapping_takes_memory_by_its_size() {
    let mut name = FrameName::default();
    (name.id, name.class, name.method) = (1, b"a".into(), b"b".into());
    let mut recording = Recording::cpu();
    recording.stacks(&[whole(HOTSPOT_TRACER, &frames(HOTSPOT_TRACER, 1..2, Some(&name)))]);
    let folder = recording.saved();
    let class = format!("{} -> a:\n  1:1:void run():1:1 -> b\n", "x".repeat(500_000));
    let with = |new_name: &str| {
        class.clone() + &format!("  1:1:void f():1:1 -> {new_name}\n").repeat(2000)
    };
    let line = format!("{LEAN} stackbeat report t.sbt --mapping map --format folded");
    folder.write("map", with("other"));
    assert_holds(&folder.run(&line).stdout, "xxx.run 1000");
    folder.write("map", with("b"));
    folder.refuses(&line, "bytes of names, the limit");
}

#[test]
fn a_ring_header_cannot_ask_for_more_than_the_file_holds() {
    let folder = Folder::new();
    for (capacity, cause) in [(1 << 31, "cut short"), (1 << 40, "larger than 4 GiB")] {
        let mut ring = stackbeat_format::ring::Header::empty(capacity);
        let tail = stackbeat_format::ring::WORDS_OFFSET + 8;
        ring[tail..][..8].copy_from_slice(&capacity.to_le_bytes());
        folder.write("ring", ring);
        assert_holds(&folder.attempt(&format!("{LEAN} stackbeat info ring")).stderr, cause);
    }
}
