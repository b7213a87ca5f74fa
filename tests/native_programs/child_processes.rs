//! `record` follows every way to start a process, and names those that it cannot reach.

use support::{DEFAULT, Front, Host, STORM, assert_has_stack, assert_holds, tick};

const WAYS: [&str; 19] = [
    "fork",
    "vfork-reset",
    "vfork",
    "posix_spawn",
    "posix_spawnp",
    "system",
    "popen",
    "execve",
    "execv",
    "execvp",
    "execvpe",
    "execl",
    "execlp",
    "execle",
    "fexecve",
    "execveat",
    "closed",
    "clearenv",
    "blocked",
];

#[test]
fn every_way_to_start_a_child_is_followed() {
    let host = Host::new("family.c");
    for options in [DEFAULT, STORM] {
        let run = host.run(Front::Record, &format!("{options} --arguments"), &WAYS.join(" "));
        let trace = run.is_whole().trace();
        for way in WAYS {
            let command =
                if way == "fork" { "./host fork".into() } else { format!("./host child {way} ") };
            let is_childs = |thread| {
                let process = &trace.processes[&trace.threads[thread].process];
                process.command.starts_with(command.as_bytes()) && process.id != 1
            };
            let samples = trace.samples.iter().filter(|sample| is_childs(&sample.thread)).count();
            assert!(samples >= 4, "{}: {samples} samples in the child of {way}", run.title);
        }
        let least = WAYS.len() as f64 * 2.0 * tick();
        run.within("childs_work", run.stacks("cpu").under("childs_work"), least..=f64::INFINITY);
    }
}

#[test]
fn the_users_own_preload_and_environment_are_kept() {
    let host = Host::empty();
    host.library("users.so", "plugin.c");
    let command = "sh -c 'env; grep -c users.so /proc/self/maps; ls /proc/self/fd; grep SigIgn /proc/self/status'";
    let output = |prefix| {
        let line =
            format!("trap '' PIPE INT; LD_PRELOAD=./users.so {prefix} {command} | grep -v ^_=");
        host.shell(Front::Record, DEFAULT, &line).ends_with(0).outcome.stdout
    };
    let plain = output("timeout 60");
    assert_holds(&plain, "LD_PRELOAD=./users.so\n");
    assert_eq!(output("PROFILED"), plain);
}

#[test]
fn a_host_that_embeds_stackbeat_gets_both_traces() {
    let host = Host::new("phases.c");
    let line = "mkdir inner; PROFILED env -C inner EMBED='--rate 100' ../host serial";
    let run = host.shell(Front::Record, DEFAULT, line).ends_with(0);
    run.is_whole().finds("serial");
    host.folder.run("cp inner/trace.sbt .");
    run.is_whole().finds("serial");
}

#[test]
fn a_recording_inside_a_recording_works() {
    let host = Host::new("shapes.c");
    let run = host
        .shell(Front::Record, DEFAULT, "PROFILED stackbeat record -o inner.sbt -- ./host tiny")
        .ends_with(0);
    run.is_whole();
    assert_has_stack(&host.folder.folded("inner.sbt"), "main;outer");
}

#[test]
fn a_child_out_of_reach_is_named_and_its_time_is_unsampled() {
    let host = Host::empty();
    host.compile("shapes.c -static -o static");
    let run =
        host.shell(Front::Record, DEFAULT, "PROFILED sh -c './static tiny; exit 5'").ends_with(5);
    let unsampled = run.notes("./static is statically linked").stacks("cpu").under("[unsampled]");
    assert!(unsampled > 0.39, "only {unsampled} s");
}

#[test]
fn a_child_that_gives_up_privileges_is_followed_or_named_and_its_loader_stays_silent() {
    let host = Host::empty();
    let run_in = |sandbox| {
        let line = format!("unshare -r PROFILED {sandbox} echo confined 2>&1");
        host.shell(Front::Record, DEFAULT, &line).ends_with(0)
    };
    for sandbox in ["setpriv --bounding-set=-all", "setpriv --securebits=+noroot", "unshare -r"] {
        let run = run_in(sandbox);
        assert_eq!(run.outcome.stdout, "confined\n");
        assert!(run.trace().processes.values().any(|it| it.command == b"echo"), "{}", run.title);
    }
    for (sandbox, name) in [("unshare -rn", "echo"), ("unshare -rpf --mount-proc", "unshare")] {
        let run = run_in(sandbox);
        assert_holds(&run.notes("not sampled").outcome.stdout, name);
        let lines = run.outcome.stdout.lines();
        let others = lines.filter(|line| !line.starts_with("stackbeat: warning: not sampled"));
        assert_eq!(Vec::from_iter(others), ["confined"]);
    }
}

#[test]
fn a_child_that_outlives_the_command_runs_on() {
    let host = Host::new("malloc_threads.c");
    let line = "PROFILED sh -c '(./host 0.5; /bin/echo survived) & sleep 0.1' 2>&1 | cat";
    let run = host.shell(Front::Record, STORM, line).ends_with(0);
    let lines = run.outcome.stdout.lines().filter(|line| !line.contains("still running"));
    let lines = Vec::from_iter(lines);
    assert!(
        lines.len() == 2 && lines[0].starts_with("ok steps") && lines[1] == "survived",
        "{lines:?}"
    );
    run.notes("still running");
}

#[test]
fn a_parallel_make_is_accounted_for() {
    let host = Host::empty();
    let rules = "all: $(patsubst %.c,%.o,$(wildcard *.c))\nCFLAGS = -g -I$(TESTS)/workloads\n";
    host.folder.write("Makefile", rules);
    host.folder.run("for i in 1 2; do cp $ROOT/benches/table/deep.c $i.c; done");
    let run = host.shell(Front::Record, DEFAULT, "PROFILED make -j2").ends_with(0);
    run.is_whole().reconciles(run.trace().threads.len() as u32, 0.1);
}

#[test]
fn posix_spawn_gives_no_file_to_the_shell() {
    Host::new("spawn_text.c").run(Front::Record, DEFAULT, "");
}
