//! Timed calls and names for generated code, on real programs.
//!
//! They need `cargo build --release`, and `scripts/setup-calls.sh` for Lua's sources.

mod api;
mod exactness;
mod generated_code;
mod lives;
mod profile;
#[allow(dead_code, reason = "it is shared with the tests of the reports")]
#[path = "../cli/support.rs"]
mod support;

use support::{Folder, Outcome};

/// On a busy machine few ticks find a short phase, so wall timers add samples.
const RECORD: &str = "stackbeat record -q -o trace.sbt --clock both --wall timers";
const INSTRUMENT: &str = "stackbeat record -q -o trace.sbt --instrument";
/// Links `libstackbeat.so`, which lies beside the command.
const STACKBEAT_LIBRARY: &str =
    r#"-I"$TESTS/../../include" -L"$LIB" -Wl,-rpath,"$LIB" -lstackbeat"#;

/// `arguments` start with the name of a source in `programs/`.
fn compile(folder: &Folder, compiler: &str, arguments: &str) {
    folder.run(&format!(
        r#"LIB=$(dirname "$(command -v stackbeat)")
        {compiler} -g -Wall -Wextra -Werror -pthread "$TESTS/calls/programs/"{arguments}"#
    ));
}

/// What a program printed under that name.
#[track_caller]
fn truth(outcome: &Outcome, name: &str) -> u64 {
    let (prefix, mut lines) =
        (format!("truth {name} "), outcome.stdout.lines().chain(outcome.stderr.lines()));
    lines.find_map(|line| line.strip_prefix(&prefix)).expect(name).parse().unwrap()
}
