//! `--by-process`, the titles of processes, and long headings.

use support::synthetic::{Recording, typical};
use support::{Folder, assert_holds, weight_of};

#[test]
fn processes_of_one_title_merge() {
    let mut recording = typical();
    for id in [2, 3] {
        (recording.process.id, recording.process.pid) = (id, 100 * id as u32);
        recording.process.command = b"cc".into();
        recording.thread(id + 1, 100 * id as u32, "cc").samples(4, "compile").charge(4);
    }
    let folder = recording.saved();
    let stacks = folder.folded("t.sbt --by-process --by-thread --function compile --function work");
    assert_eq!(stacks, ["/opt/demo --fast;worker;work;hash 55000", "cc;cc;compile 8000"]);
    let top = folder.run("stackbeat report t.sbt --by-process").stdout;
    assert_holds(&top, "Process /opt/demo --fast: 100.0 ms, 84.7% of all");
    assert_holds(&top, "Process cc: 8.0 ms, 6.8% of all");
}

#[test]
fn a_process_with_a_title_is_one_in_all_files_and_answers_to_its_programs_name() {
    let folder = Folder::new();
    for (second, command) in [(0, "/bin/shop -v"), (1, "shop: writer")] {
        let mut recording = Recording::cpu();
        (recording.session.start_unix_ns, recording.process.command) = (1, command.into());
        recording.time_ns += second * 1_000_000_000;
        recording.samples(2, "main").save(&folder, &format!("{second}.sbt"));
    }
    assert_eq!(
        folder.folded("0.sbt 1.sbt --by-process --process shop"),
        ["shop: writer;main 4000"]
    );
    assert_eq!(folder.folded("1.sbt --process '*writer'"), ["main 2000"]);
    folder.refuses("stackbeat report 1.sbt --process writer", "the samples have 'shop: writer'");
}

#[test]
fn a_long_command_line_is_cut_in_headings_and_can_be_pasted() {
    let mut recording = Recording::cpu();
    recording.process.command = format!("java -cp {} shop.Main", "lib/é.jar:".repeat(300)).into();
    let folder = recording.samples(2, "main").saved();
    for format in ["top", "tree"] {
        let report =
            folder.run(&format!("stackbeat report t.sbt --by-process --format {format}")).stdout;
        assert!(report.lines().all(|line| line.chars().count() < 140), "{report}");
        let title = report.lines().next().unwrap();
        assert!(title.starts_with("java -cp lib") && title.ends_with(" shop.Main"), "{title}");
        assert_eq!(folder.folded(&format!("t.sbt --process '{title}'")), ["main 2000"]);
    }
}

#[test]
fn a_title_that_a_worker_gives_itself_is_recorded_only_with_the_arguments() {
    let folder = Folder::new();
    folder.write(
        "server.pl",
        r#"for my $role ("writer", "reader") {
               next if fork;
               $0 = "shop: $role request " . ++$count while (times)[0] < 0.6;
               exit;
           }
           1 while wait > 0;"#,
    );
    folder.run("stackbeat record --arguments -o t.sbt -- perl server.pl; stackbeat record -o plain.sbt -- perl server.pl");
    let stacks = folder.folded("t.sbt --by-process");
    for title in ["shop: writer request;", "shop: reader request;"] {
        assert!(weight_of(&stacks, title) > 200_000.0, "{stacks:#?}");
    }
    let plain = folder.trace("plain.sbt");
    assert!(plain.processes.values().all(|it| it.command == b"perl"), "{:?}", plain.processes);
}

#[test]
fn a_process_does_not_get_the_title_of_the_program_that_replaces_it() {
    let folder = Folder::new();
    folder.write(
        "spin.c",
        "#include <time.h>\nint main(void) { while (clock() < CLOCKS_PER_SEC / 2); }",
    );
    folder.run(
        "gcc -static spin.c -o spin; stackbeat record --arguments -o t.sbt -- sh -c 'exec ./spin'",
    );
    let trace = folder.trace("t.sbt");
    let commands = Vec::from_iter(trace.processes.values().map(|it| &it.command[..]));
    assert_eq!(commands, [b"sh -c exec ./spin"]);
}
