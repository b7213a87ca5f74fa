//! On ART, overloads have their signatures, waits their names, and `--java` leads to both.

use support::Folder;

use crate::live::App;

#[test]
fn each_wait_has_its_name_and_leads_to_the_overload_that_waits() {
    for launch in App::build(&["Views.java", "Waits.java", "waits.c"]).everywhere() {
        let folder = Folder::new();
        launch.run(&folder, "Views");
        for (state, parameters) in [
            ("monitor-enter", "() "),
            ("monitor-wait", "(Object) "),
            ("sleep", "(long) "),
            ("park", "(String, int[]) "),
            ("io", "(java.io.File)"),
        ] {
            let folded = folder.folded(&format!("trace.sbt --java --signatures --state {state}"));
            let is_it = |line: &String| {
                line.starts_with("java.lang.Thread.run();")
                    && line.contains(&format!(";Views.stall{parameters}"))
                    && !line.contains("art::")
            };
            assert!(folded.iter().any(is_it), "{launch}: {state}: {folded:#?}");
        }
    }
}
