//! The agent's buffers, its duration and commands, and the API under it.

use support::{assert_has_stack, assert_holds, weight_of};

use crate::service::{assert_has_work, scenario};

/// The two ways to give the agent its options, as functions of a script.
const FRONTS: [&str; 2] =
    [r#"begin() { serve_with "$1"; }"#, r#"begin() { serve; expect 0 load "$1"; }"#];

#[test]
fn every_kind_of_buffer_is_complete_when_the_jvm_exits() {
    for front in FRONTS {
        for (options, traces) in [
            ("file=app.ring,ring=1M,keep=1h", "app.ring"),
            ("file=app.sbt,ring=1M,in_memory", "app.sbt"),
            ("file=series,rotate=100ms,max_size=10M,max_age=1d", "series/*"),
        ] {
            let (folder, _) =
                scenario(&format!("{front}; begin {options}; tell first; tell second; finish"));
            assert_has_work(&folder, traces, &["first", "second"]);
        }
    }
}

#[test]
fn a_rotation_finishes_files_while_the_jvm_runs() {
    let (folder, _) = scenario(
        "serve_with file=series,rotate=100ms; tell first
        has_first() { stackbeat report --format folded series/*.sbt | grep -c 'Service.first' >/dev/null && echo yes; }
        await yes has_first
        mkdir early; cp series/*.sbt early; tell second; finish",
    );
    assert_has_work(&folder, "early/*.sbt", &["first"]);
    assert_has_work(&folder, "series/*.sbt", &["first", "second"]);
}

#[test]
fn a_ring_in_memory_is_saved_however_the_jvm_is_told_to_end() {
    for ending in [
        "echo exit >&3; await_exit 0",
        "echo halt >&3; await_exit 0",
        "kill -TERM $jvm; await_exit 143",
        "jni_library $TESTS/java/programs/exit.c -o exit.so; echo exitInC >&3; await_exit 0",
    ] {
        let (folder, _) = scenario(&format!(
            "serve_with file=app.sbt,ring=1M,in_memory; tell first; [ ! -e app.sbt ]; {ending}"
        ));
        assert_has_work(&folder, "app.sbt", &["first"]);
    }
}

#[test]
fn a_restart_saves_the_ring_of_a_run_that_was_killed() {
    let (folder, _) = scenario(
        "serve_with file=app.ring,ring=1M; tell first; expect 0 load dump=flushed.sbt
        kill -KILL $jvm; await_exit 137
        serve_with file=app.ring,ring=1M; tell second; finish",
    );
    assert_has_stack(&folder.folded("app.ring.previous.sbt"), "Service.first");
    assert_has_work(&folder, "app.ring", &["second"]);
}

#[test]
fn a_ring_is_dumped_by_a_command_and_by_the_program() {
    let (folder, errors) = scenario(
        "serve_with file=app.sbt,ring=1M,in_memory
        tell first; expect 0 load dump=command.sbt; tell second; tell write program.sbt
        expect -1 load dump=missing/x; expect 0 load stop
        expect 0 load file=plain.sbt; expect -1 load dump=none.sbt; finish",
    );
    assert_has_work(&folder, "command.sbt", &["first"]);
    assert_has_work(&folder, "program.sbt", &["first", "second"]);
    assert_has_work(&folder, "app.sbt", &["first", "second"]);
    assert_holds(&errors, "cannot write the trace \"missing/x\"");
    assert_holds(&errors, "the running profile has no ring");
}

#[test]
fn a_duration_completes_the_trace_and_leaves_the_jvm_ready_for_another() {
    for front in FRONTS {
        let (folder, _) = scenario(&format!(
            "{front}; begin file=brief.sbt,duration=300ms,clock=both
            await yes is_complete brief.sbt; await none ask session
            expect '' cat /proc/$jvm/timers; cp brief.sbt copy.sbt
            tell first; expect 0 load file=next.sbt; tell second; finish
            cmp brief.sbt copy.sbt"
        ));
        assert_has_work(&folder, "next.sbt", &["second"]);
        let brief = folder.trace("brief.sbt");
        assert!(!brief.samples.is_empty(), "{front}");
    }
}

#[test]
fn a_duration_that_outlasts_the_jvm_loses_nothing() {
    let (folder, _) = scenario("serve_with file=app.sbt,duration=1h; tell first; finish");
    assert_has_work(&folder, "app.sbt", &["first"]);
}

#[test]
fn a_refused_attach_harms_nothing_and_a_stop_makes_way_for_the_next() {
    let (folder, errors) = scenario(
        "serve; echo precious >notes.txt
        expect -6 load max_depth=0
        expect -1 load file=notes.txt,ring=1M,in_memory
        expect 0 load file=one.ring,ring=1M; tell first
        expect -5 load file=one.ring,ring=2M
        cp $LIB/libstackbeat.so .; AGENT=$PWD/libstackbeat.so expect -5 load file=series,rotate=1s
        jcmd $jvm JVMTI.agent_load $LIB/libstackbeat.so file=unquoted.sbt
        expect 0 load stop; expect 0 load stop; cp one.ring first.ring
        expect 0 load file=one.ring,ring=1M; tell second; finish
        expect precious cat notes.txt; [ ! -e series ]",
    );
    assert_has_work(&folder, "first.ring", &["first"]);
    assert_has_work(&folder, "one.ring", &["second"]);
    for cause in [
        "max_depth=0: the depth must be",
        "\"notes.txt\": it exists and is not a Stackbeat trace",
        "profiling is already on",
        "unless they are quoted",
    ] {
        assert_holds(&errors, cause);
    }
}

#[test]
fn the_agent_leaves_the_programs_own_profile_alone() {
    let (folder, _) = scenario(
        "serve; tell start own.sbt; tell first
        expect -5 load file=second.sbt; expect -5 load stop
        expect same ask session; tell second; finish; [ ! -e second.sbt ]",
    );
    assert_has_work(&folder, "own.sbt", &["first", "second"]);
}

#[test]
fn a_program_that_knows_nothing_of_an_attach_keeps_its_trace_and_leaves_the_agents_on() {
    let (folder, errors) = scenario(
        "serve; expect true ask startProfiling; tell first; tell stopProfiling
        mkfifo pipe; expect -6 load file=pipe,ring=1M,in_memory
        expect 0 load file=agent.sbt,ring=1M,in_memory; expect -6 load dump=pipe
        expect false ask startProfiling; tell stopProfiling; tell second; tell write own.sbt; finish",
    );
    assert_has_work(&folder, "own.sbt", &["first"]);
    assert_has_work(&folder, "agent.sbt", &["second"]);
    assert_holds(&errors, "a ring cannot be saved to the pipe");
}

#[test]
fn the_session_follows_what_the_agent_does() {
    let (folder, _) = scenario(
        "serve_with file=one.sbt; expect new ask session; expect same ask session
        tell first; tell attach extra.sbt; tell second; tell close
        expect none ask session; expect yes is_complete one.sbt
        expect 0 load file=two.sbt; expect 'the session is closed' ask flush
        expect new ask session; expect 0 load stop; expect 0 load file=three.sbt
        expect 'the session is closed' ask flush; tell close; tell first; finish",
    );
    assert_has_work(&folder, "one.sbt", &["first", "second"]);
    assert_has_work(&folder, "extra.sbt", &["second"]);
    assert_has_work(&folder, "three.sbt", &["first"]);
}

#[test]
fn an_attach_shares_the_library_that_the_jar_has_unpacked() {
    let (folder, _) = scenario(
        "serve; expect none ask session; grep 'libstackbeat.so (deleted)' /proc/$jvm/maps
        expect 0 load file=app.sbt; expect new ask session; tell first
        expect 0 load stop; expect none ask session; tell second; finish",
    );
    assert_has_work(&folder, "app.sbt", &["first"]);
}

#[test]
fn the_agent_runs_the_tracers_that_it_is_given() {
    for (tracers, expected) in [("java", [true, false]), ("native", [false, true])] {
        let (folder, _) =
            scenario(&format!("serve_with file=app.sbt,tracers={tracers}; tell first; finish"));
        let folded = folder.folded("app.sbt");
        let has = |part| weight_of(&folded, part) > 0.0;
        assert_eq!(
            [has("Service.first"), has("libjvm.so") || has("os::")],
            expected,
            "{folded:#?}"
        );
    }
}

/// Under another name, Stackbeat does not take the JVM's library for HotSpot's. The JVM's own search
/// then finds the same file loaded.
const FOREIGN_JVM: &str = r#"home=$(dirname "$(dirname "$(readlink -f "$(command -v java)")")")
    ln -s "$(find "$home/" -path '*/server/libjvm.so' | head -1)" libforeign.so
    JVM_PRELOAD=$PWD/libforeign.so JVM_CHECKS="#;
const WHY: &str = "this JVM is not HotSpot";

#[test]
fn on_an_unknown_jvm_the_agent_gives_native_stacks_and_says_why() {
    let (folder, errors) = scenario(&format!(
        "{FOREIGN_JVM}; serve_with file=app.sbt,tracers=java,clock=both; tell first
        expect new ask session; ask notes >notes; finish"
    ));
    let report = folder.run("stackbeat report --format folded app.sbt");
    assert!(!report.stdout.is_empty() && !report.stdout.contains("Service"), "{}", report.stdout);
    for told in [&errors, &report.stderr, &String::from_utf8(folder.read("notes")).unwrap()] {
        assert_holds(told, WHY);
    }
}

#[test]
fn on_an_unknown_jvm_the_api_falls_back_and_says_why() {
    let (folder, _) = scenario(&format!(
        "{FOREIGN_JVM}; serve; ask startWith none.sbt 4 >refusal
        tell startWith native.sbt 5; tell close
        tell start app.sbt; tell first; ask notes >notes; finish"
    ));
    let text = |name| String::from_utf8(folder.read(name)).unwrap();
    let info = |trace| folder.run(&format!("stackbeat info {trace} 2>&1")).stdout;
    for told in [text("refusal"), text("notes"), info("native.sbt"), info("app.sbt")] {
        assert_holds(&told, WHY);
    }
    assert_holds(&text("notes"), "Java frames came from the portable tracer");
}
