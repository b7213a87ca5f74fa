//! Traces that only the page's scenarios need.

use stackbeat_format::{Clock, ThreadState};
use support::synthetic::{self, MS, Recording, START_NS};

/// Java and C++ names. One function's label hides the `Symbol` in its parameters.
pub fn long_names() -> Recording {
    let table = "std::map<std::string, corpus::Symbol, std::less<std::string> >";
    let mut recording = Recording::cpu();
    for (count, name) in [
        (70, "lookup(char const*)"),
        (12, "com.sun.tools.javac.comp.Attr.visitApply"),
        (
            10,
            &format!(
                "corpus::Index<{table} >::rank(corpus::Symbol const&, corpus::Query const&, int) const"
            ),
        ),
        (5, "com.sun.tools.javac.code.Symbol.flags"),
        (2, "lookup_all"),
        (1, "constant"),
    ] {
        recording.samples(count, &format!("com.sun.tools.javac.Main.compile;{name}"));
    }
    recording
}

/// `needle` is once far below the window's edge, and once too thin to draw.
pub fn haystack() -> Recording {
    let levels = String::from_iter((0..80).map(|level| format!("level{level};")));
    let mut recording = Recording::cpu();
    recording.samples(2500, "main;hay").samples(500, &format!("main;{levels}needle"));
    recording.samples(1, "main;straw;needle");
    recording
}

/// `dispatch` has no time of its own, and calls itself.
pub fn calls() -> Recording {
    let mut recording = Recording::cpu();
    recording.samples(30, "main;serve;dispatch;encode").samples(10, "main;retry;dispatch;send");
    recording.samples(5, "main;serve;dispatch;dispatch;dispatch;send");
    recording
}

/// The second process weighs more than one of the first's threads, and less than the other.
pub fn two_processes() -> Recording {
    let mut recording = synthetic::typical();
    let process = &mut recording.process;
    (process.id, process.pid, process.command) = (2, 200, b"/usr/bin/helper".into());
    recording.thread(3, 200, "helper").samples(50, "assist").charge(50);
    recording
}

/// In 100 ms, `main` runs for 40, waits 20 for a CPU and reads for 40. `sleeper` has one long sample.
pub fn both_clocks() -> Recording {
    const READ: u32 = 0;
    let mut recording = Recording::new(&[Clock::Cpu, Clock::Wall]);
    recording.session.arch = "x86_64".into();
    recording.samples(40, "main;compute").charge(40).clock = Clock::Wall;
    let mut add_span = |tid, name, end_ms, length_ms, state, stack| {
        (recording.time_ns, recording.weight_ns) = (START_NS + end_ms * MS, length_ms * MS);
        recording.state = state;
        recording.thread(u64::from(tid) - 99, tid, name).samples(1, stack);
    };
    let blocked = |system_call| ThreadState::Blocked { system_call };
    add_span(100, "main", 40, 40, ThreadState::Running, "main;compute");
    add_span(100, "main", 60, 20, ThreadState::Runnable, "main;compute");
    add_span(100, "main", 100, 40, blocked(Some(READ)), "main;fetch");
    add_span(101, "sleeper", 100, 100, blocked(None), "idle");
    recording
}

/// `parse` takes a fifth longer, and `dropped` is gone.
pub fn changed() -> [Recording; 2] {
    let (mut before, mut after) = (Recording::cpu(), Recording::cpu());
    for _ in 0..200 {
        before.samples(40, "main;hash").samples(20, "main;parse").samples(19, "main;emit");
        before.samples(1, "main;dropped");
        after.samples(40, "main;hash").samples(24, "main;parse").samples(19, "main;emit");
    }
    [before, after]
}

/// No function is faster, though `copy` is under `setup`. `handler` is slower only through its callees.
pub fn slower() -> [Recording; 2] {
    [(10, 5, 0), (30, 1, 4)].map(|(handling, copying, own)| {
        let mut recording = Recording::cpu();
        for _ in 0..200 {
            recording.samples(40, "main;hash").samples(handling, "main;handler;route;copy");
            recording.samples(copying, "main;setup;copy").samples(own, "main;setup");
        }
        recording
    })
}

pub fn deepest_stack() -> Recording {
    let mut recording = Recording::cpu();
    recording.samples(1, &("down;".repeat(65_535) + "bottom"));
    recording
}

pub fn hundred_thousand_stacks() -> Recording {
    let mut recording = Recording::cpu();
    for n in 0..100_000 {
        let digits = format!("{n:05}");
        let levels = "bcdef".chars().zip(digits.chars()).map(|(level, n)| format!("{level}{n};"));
        let tail = "wrap;".repeat(n % 8);
        recording
            .samples(1, &format!("main;{}{tail}leaf_{}", String::from_iter(levels), n % 20_000));
    }
    recording
}
