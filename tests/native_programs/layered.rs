//! What the tests of `layered.c` share.

use support::{FRONTS, Front, Host, Run, Stacks};

/// Each way of unwinding, with its clock.
pub const MODES: [(&str, &str); 3] = [
    ("--rate 1000", "cpu"),
    ("--rate 1000 --unwind copy", "cpu"),
    ("--rate 1000 --clock wall --wall quiet", "wall"),
];

/// A host that runs the libraries that it is given.
pub fn host() -> Host {
    Host::new("runs_layered.c")
}

/// A host that also has `layered.c` in itself, built with these flags.
pub fn host_with_own(flags: &str) -> Host {
    Host::new(&format!("runs_layered.c $TESTS/native_programs/programs/layered.c {flags}"))
}

/// The seconds under `inner`, of which all but the last few samples of a process must be whole.
#[track_caller]
pub fn whole_seconds(run: &Run, stacks: &Stacks, inner: &str) -> f64 {
    let calls = format!(";main;run;outer;{inner};");
    let whole = stacks.matching(|stack| stack.starts_with(";_start;") && stack.contains(&calls));
    let doubtful = stacks.matching(|stack| {
        let is_named = stack.contains(&format!(";{inner};")) && !stack.contains(&calls);
        // Time that no sample stands for has that mark and no frames.
        let is_cut = stack.starts_with(";[truncated];") && stack != ";[truncated];";
        is_named || is_cut || stack.contains(";0x")
    });
    assert!(doubtful <= 0.05 * whole, "{}: {stacks:#?}", run.title);
    whole
}

#[track_caller]
pub fn assert_whole(run: &Run, clock: &str) {
    let stacks = run.stacks(clock);
    assert!(whole_seconds(run, &stacks, "inner") > 0.15, "{}: {stacks:#?}", run.title);
    if clock == "wall" {
        let waited = stacks.under("main;run;outer;inner;pause_briefly");
        assert!(waited > 0.0, "{}: {stacks:#?}", run.title);
    }
}

/// The line has `PROFILED` before its command.
#[track_caller]
pub fn assert_whole_behind(fronts: &[Front], host: &Host, line: &str) {
    for (&front, (options, clock)) in fronts.iter().flat_map(|it| MODES.map(|mode| (it, mode))) {
        assert_whole(&host.shell(front, options, line).ends_with(0), clock);
    }
}

#[track_caller]
pub fn assert_whole_in_every_mode(host: &Host, arguments: &str) {
    assert_whole_behind(&FRONTS, host, &format!("PROFILED ./host {arguments}"));
}
