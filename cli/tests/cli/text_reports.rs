//! `top`, `tree` and `folded`: aggregation, merging and filters.

use stackbeat_format::write::{Frame, Stack};
use stackbeat_format::{Clock, FrameName, GENERATED_CODE_TRACER, Outcome};

use support::assert_holds;
use support::synthetic::{Recording, typical};

#[test]
fn folded_is_root_first_in_microseconds_with_unsampled_time_apart() {
    let expected = [
        "[unsampled] 10000",
        "main;parse 20000",
        "main;walk;walk;hash 15000",
        "main;walk;walk;walk 10000",
        "work;hash 55000",
    ];
    assert_eq!(typical().saved().folded("t.sbt"), expected);
}

#[test]
fn top_counts_a_recursive_function_once_in_each_sample() {
    let top = typical().saved().run("stackbeat report t.sbt").stdout;
    assert_holds(&top, "100.0 ms sampled, 90.9% of the 110.0 ms counted by the kernel");
    assert_holds(&top, "Function\n 63.6% 70.0 ms 63.6% 70.0 ms hash (demo)");
    assert_holds(&top, "9.1% 10.0 ms 22.7% 25.0 ms walk");
    assert_holds(&top, "9.1% 10.0 ms 9.1% 10.0 ms [unsampled]");
}

#[test]
fn top_accounts_for_the_rows_that_it_leaves_out() {
    let mut recording = Recording::cpu();
    (0..100).for_each(|n| _ = recording.samples(2, &format!("main;f{n}")));
    let top = recording.charge(201).saved().run("stackbeat report t.sbt").stdout;
    assert_holds(&top, "120.0 ms ... 60 more functions");
    assert_holds(&top, "200.0 ms main");
    assert_holds(&top, "1.0 ms [unsampled]");
}

#[test]
fn top_sorts_by_total_and_does_not_list_the_frames_that_start_every_stack() {
    let mut recording = Recording::cpu();
    (0..64).for_each(|n| _ = recording.samples(1, &format!("_start;main;serve;handle;read{n}")));
    (0..36).for_each(|n| _ = recording.samples(1, &format!("_start;main;serve;idle{n}")));
    let folder = recording.saved();
    let names = |options| {
        let top = folder.run(&format!("stackbeat report t.sbt {options}")).stdout;
        Vec::from_iter(top.lines().skip(5).map(|line| line[38..].replace("  (demo)", "")))
    };
    assert_eq!(names("--sort total")[..4], ["_start", "main", "serve", "handle"]);
    assert_eq!(names("")[40..], ["serve", "handle", "... 62 more functions"]);

    let wrappers = String::from_iter((0..50).map(|n| format!("wrap{n};")));
    let folder = Recording::cpu().samples(1, &format!("{wrappers}work")).saved();
    assert_holds(
        &folder.run("stackbeat report t.sbt").stdout,
        "work (demo)\n 0.0% 0 ... 50 more functions",
    );
}

#[test]
fn the_tiers_of_a_javascript_function_are_one_row() {
    let mut recording = Recording::cpu();
    let tiers = ["JS:~", "JS:^", "JS:+", "JS:*", "JS:*'", "JS:", "LazyCompile:*", "Function:^"];
    let names = tiers.map(|tier| format!("{tier}open app.js:1:9")).into_iter();
    for (id, text) in (1..).zip(names.chain(["Builtin:*x".into()])) {
        let mut name = FrameName::default();
        (name.id, name.method) = (id, text.into());
        let frames = [Frame::Foreign { tracer: GENERATED_CODE_TRACER, id, name: Some(&name) }];
        recording.stacks(&[Stack { tracer: 0, outcome: Outcome::Complete, frames: &frames }]);
    }
    assert_eq!(recording.saved().folded("t.sbt"), ["Builtin:*x 1000", "JS:open app.js:1:9 8000"]);
}

#[test]
fn tree_nests_callees_heaviest_first() {
    let tree = typical().saved().run("stackbeat report t.sbt --format tree").stdout;
    let names: Vec<&str> = tree.lines().skip(5).map(|line| &line[27..]).collect();
    let expected =
        ["work", " hash", "main", " walk", "  walk", "   hash", "   walk", " parse", "[unsampled]"];
    assert_eq!(names, expected, "{tree}");
    assert_holds(&tree, "40.9% 45.0 ms main");
}

#[test]
fn a_chosen_function_shows_callers_and_callees_with_their_call_sites() {
    let top = typical().saved().run("stackbeat report t.sbt --function walk").stdout;
    assert_holds(&top, "25.0 ms of CPU time in 25 samples from 1 thread, chosen by the filter");
    assert_holds(&top, "Callers\n100.0% 25.0 ms main at demo.c:11");
    assert_holds(&top, "Own time\n 40.0% 10.0 ms walk at demo.c:31");
    assert_holds(
        &top,
        "Callees\n100.0% 25.0 ms walk at demo.c:30\n 60.0% 15.0 ms hash at demo.c:32",
    );
}

#[test]
fn threads_merge_by_name_and_part_by_identity_even_with_one_tid() {
    let mut recording = Recording::cpu();
    recording.thread(1, 7, "pool").samples(2, "run").thread(2, 7, "pool").samples(3, "run");
    let folder = recording.charge(6).saved();
    assert_eq!(folder.folded("t.sbt --by-thread"), ["[unsampled] 1000", "pool;run 5000"]);
    let apart =
        ["[unsampled] 1000", "pool (pid 100, tid 7);run 2000", "pool (pid 100, tid 7);run 3000"];
    assert_eq!(folder.folded("t.sbt --thread-parts"), apart);
    assert_holds(&folder.run("stackbeat report t.sbt --by-thread").stdout, "Thread pool: 5.0 ms");
    let tree = folder.run("stackbeat report t.sbt --thread-parts --format tree").stdout;
    assert_holds(&tree, "Thread pool (pid 100, tid 7): 3.0 ms, 50.0% of all");
}

#[test]
fn filters_choose_by_process_thread_time_and_function() {
    let mut recording = typical();
    (recording.process.id, recording.process.pid) = (2, 200);
    recording.process.command = b"/bin/child -x".into();
    let folder = recording.thread(3, 200, "main").samples(4, "geo::area(int)").saved();
    for (filter, expected) in [
        ("--process child", &["geo::area(int) 4000"][..]),
        ("--process 100 --thread 101", &["work;hash 55000"]),
        ("--thread 'w*' --thread 200", &["geo::area(int) 4000", "work;hash 55000"]),
        ("--from 0.015 --to 0.022", &["main;parse 5000", "main;walk;walk;walk 2000"]),
        ("--function hash --thread main", &["main;walk;walk;hash 15000"]),
        ("--function geo::area", &["geo::area(int) 4000"]),
    ] {
        assert_eq!(folder.folded(&format!("t.sbt {filter}")), expected, "{filter}");
    }
    folder.refuses("stackbeat report t.sbt --function has", "no sample passes the filter");
    folder.refuses("stackbeat report t.sbt --from soon", "expected a number of seconds");
}

#[test]
fn a_thousand_traces_merge_with_few_descriptors() {
    let folder = typical().saved();
    let trace = folder.read("t.sbt");
    (1..1000).for_each(|n| folder.write(&format!("{n}.sbt"), &trace));
    let folded = folder.run("ulimit -n 32; stackbeat report *.sbt --format folded").stdout;
    assert_holds(&folded, "work;hash 55000000\n");
    assert_holds(&folded, "[unsampled] 10000000\n");
}

#[test]
fn the_clock_defaults_to_wall_only_when_nothing_else_was_sampled() {
    let folder = Recording::new(&[Clock::Wall]).samples(3, "sleep").charge(1).saved();
    assert_holds(&folder.run("stackbeat report t.sbt").stdout, "3.0 ms of wall time");
    assert_eq!(folder.folded("t.sbt"), ["sleep 3000"]);
    folder.refuses("stackbeat report t.sbt --clock cpu", "it has no cpu samples");

    let mut both = Recording::new(&[Clock::Cpu, Clock::Wall]);
    both.samples(1, "spin").clock = Clock::Wall;
    let folder = both.samples(3, "sleep").saved();
    assert_eq!(folder.folded("t.sbt"), ["spin 1000"]);
    assert_eq!(folder.folded("t.sbt --clock wall"), ["sleep 3000"]);
}

#[test]
fn tracers_join_native_first_and_cut_walks_are_marked() {
    let mut name = FrameName::default();
    (name.id, name.class, name.method) = (1, b"app.Main".into(), b"run".into());
    let script = [Frame::Foreign { tracer: 8, id: 1, name: Some(&name) }];
    let code = [Frame::Native { module: None, address: 0xabc, is_return: false }];
    let native = |outcome| Stack { tracer: 0, outcome, frames: &code };
    let foreign = |outcome, frames| Stack { tracer: 8, outcome, frames };
    let mut recording = Recording::cpu();
    recording.stacks(&[foreign(Outcome::Complete, &script), native(Outcome::Complete)]);
    recording.stacks(&[native(Outcome::Complete), foreign(Outcome::NoStackForThread, &[])]);
    recording.stacks(&[native(Outcome::Complete), foreign(Outcome::Faulted, &script)]);
    recording.stacks(&[native(Outcome::StackOverflow)]);
    recording.stacks(&[foreign(Outcome::Empty, &[])]);
    let folder = recording.saved();
    let expected = [
        "0xabc 1000",
        "0xabc;app.Main.run 1000",
        "[truncated] 1000",
        "[truncated];0xabc 1000",
        "[truncated];0xabc;[faulted];app.Main.run 1000",
    ];
    assert_eq!(folder.folded("t.sbt"), expected);
    assert_holds(&folder.run("stackbeat report t.sbt").stdout, "3 of 5 samples (60.0%) did not");
}

#[test]
fn a_long_name_is_shortened_in_tables_and_can_be_pasted_into_a_filter() {
    let name = format!("table<{}>::find(int)", ["std::string"; 9].join(", "));
    let folder = Recording::cpu().samples(2, &name).samples(1, "main").saved();
    assert_holds(&folder.run("stackbeat report t.sbt").stdout, "2.0 ms table<…>::find(int) (demo)");
    assert_eq!(folder.folded("t.sbt --function 'table<…>::find(int)'"), [name + " 2000"]);
}
