//! The source that `--function` shows.

use stackbeat_format::write::{Frame, Stack};
use stackbeat_format::{FrameName, HOTSPOT_TRACER, Outcome};

use support::synthetic::{Recording, typical};
use support::{Folder, assert_holds};

fn numbered_lines(count: usize) -> String {
    (1..=count).map(|number| format!("\tline {number}\n")).collect()
}

fn source(folder: &Folder, options: &str) -> Option<String> {
    let top = folder.run(&format!("stackbeat report t.sbt {options}")).stdout;
    top.split_once("  Source: ").map(|(_, source)| source.into())
}

#[test]
fn each_line_has_its_own_and_total_time_however_the_file_was_saved() {
    let folder = Recording::cpu().samples(3, "walk@1").samples(1, "walk@9;hash@40").saved();
    assert_eq!(source(&folder, "--function walk"), None);
    let expected = "demo.c
             Self              Total    Line
 75.0%     3.0 ms   75.0%     3.0 ms       1      line 1
                                           2      line 2
                                           3      line 3
                                         ...
                                           7      line 7
                                           8      line 8
                    25.0%     1.0 ms       9      line 9
                                          10      line 10
";
    let text = numbered_lines(10);
    for saved in [&text, text.trim_end(), &format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        folder.write("demo.c", saved);
        assert_eq!(source(&folder, "--function walk").unwrap(), expected);
    }
}

#[test]
fn source_stays_text() {
    let folder = Recording::cpu().samples(1, "walk@1").saved();
    folder.write("demo.c", b"x(\"\x1b[2J\xff\");\n");
    assert_holds(&source(&folder, "--function walk").unwrap(), "x(\"\\x1b[2J\u{fffd}\");");
}

#[test]
fn a_file_that_cannot_be_the_programs_source_is_not_shown_as_it() {
    let mut recording = typical();
    recording.session.start_unix_ns = 1;
    let folder = recording.saved();
    folder.run("mkfifo demo.c");
    assert_eq!(source(&folder, "--function walk"), None);
    folder.run("rm demo.c; truncate -s 65M demo.c");
    assert_holds(&source(&folder, "--function walk").unwrap(), "more than 64 MiB");
    folder.write("demo.c", numbered_lines(20));
    assert_holds(&source(&folder, "--function walk").unwrap(), "it has no line 32");
    folder.write("demo.c", numbered_lines(40));
    assert_holds(
        &source(&folder, "--function walk").unwrap(),
        "demo.c, which changed after the recording",
    );
}

#[test]
fn a_real_programs_source_is_found_where_it_was_built_or_in_a_given_folder() {
    let folder = Folder::new();
    folder.run(
        "mkdir src; cp $ROOT/cli/tests/programs/stages.c src; gcc -O2 -g $PWD/src/stages.c -o stages
         stackbeat record -o t.sbt -- ./stages 50 50 50",
    );
    let shown = source(&folder, "--function main").unwrap();
    assert!(shown.lines().next().unwrap().ends_with("/src/stages.c"), "{shown}");
    assert!(shown.lines().any(|line| line.contains(" ms ") && line.contains("filter(")), "{shown}");
    folder.run("mkdir moved; mv src moved");
    assert_eq!(source(&folder, "--function main"), None);
    assert!(
        source(&folder, "--function main --source moved")
            .unwrap()
            .starts_with("moved/src/stages.c\n")
    );
}

#[test]
fn a_namesake_in_the_given_folder_is_not_taken_for_a_librarys_file() {
    let mut recording = Recording::cpu();
    let files = [("spin", "/build/lib/util.c"), ("main", "/build/app/util.c")];
    let stack =
        files.map(|(function, file)| recording.symbol(function.as_bytes(), file.as_bytes(), 1));
    recording.native(&stack);
    let folder = recording.saved();
    folder.run("mkdir app; echo code >app/util.c");
    assert_eq!(source(&folder, "--function spin --source app --source ."), None);
    assert_holds(&source(&folder, "--function main --source .").unwrap(), "./app/util.c");
}

#[test]
fn java_source_is_found_by_its_package() {
    let mut name = FrameName::default();
    (name.id, name.class, name.method, name.file) =
        (1, b"shop.web.Cart$Row".into(), b"add".into(), b"Cart.java".into());
    let frames = [Frame::Foreign { tracer: HOTSPOT_TRACER, id: 2, name: Some(&name) }];
    let mut recording = Recording::cpu();
    recording.stacks(&[Stack {
        tracer: HOTSPOT_TRACER,
        outcome: Outcome::Complete,
        frames: &frames,
    }]);
    let folder = recording.saved();
    folder.run("mkdir -p java/shop/web");
    folder.write("java/shop/web/Cart.java", numbered_lines(2));
    assert_holds(&source(&folder, "--function '*add' --source java").unwrap(), "1.0 ms 2 line 2");
}
