//! Profiles that `LD_PRELOAD` and `STACKBEAT_OPTIONS` alone start.

use support::{assert_at_least, assert_has_stack, assert_holds, weight_of};

use crate::site::{Site, User, free_port, is_root};

/// `preloaded OPTIONS COMMAND...`
pub const PRELOADED: &str = r#"
    preloaded() { env LD_PRELOAD="$LIB/libstackbeat.so" STACKBEAT_OPTIONS="$1" "${@:2}"; }
"#;

/// The script must succeed, and print nothing to standard error. Returns what else it prints.
#[track_caller]
fn run_silently(site: &Site, script: &str) -> String {
    let outcome = site.run(User::Ordinary, &format!("{PRELOADED}{script}"));
    assert_eq!(outcome.stderr, "", "{script}");
    outcome.stdout
}

#[track_caller]
fn unaware(options: &str, case: &str) -> Site {
    let site = Site::new().with_program("unaware");
    // The pipe stays open until a daemon has ended.
    run_silently(&site, &format!("preloaded {options} ./unaware {case} | cat >printed"));
    site
}

fn files(site: &Site, pattern: &str) -> Vec<String> {
    let list = site.folder.run(&format!("shopt -s nullglob; echo {pattern}")).stdout;
    list.split_whitespace().map(Into::into).collect()
}

const WORK: [&str; 4] = ["in_parent", "by_exit", "by_quick_exit", "in_grandchild"];

/// For each of the complete traces that has any, its functions of `WORK`.
#[track_caller]
fn work_by_file(site: &Site, pattern: &str) -> Vec<String> {
    let work_in = |file: &String| {
        assert_eq!(
            site.folder.json(&format!("stackbeat info --json {file}"))["cut"],
            false,
            "{file}"
        );
        let folded = site.folder.folded(file);
        Vec::from_iter(WORK.into_iter().filter(|work| weight_of(&folded, work) > 0.0)).join(" ")
    };
    let mut found =
        Vec::from_iter(files(site, pattern).iter().map(work_in).filter(|it| !it.is_empty()));
    found.sort_by_key(|work| WORK.iter().position(|known| known == work));
    found
}

#[test]
fn redis_is_profiled_by_environment_alone() {
    let (site, port) = (Site::new(), free_port());
    let script = format!(
        "preloaded file=redis-%p.sbt,rate=1000 redis-server --bind 127.0.0.1 --port {port} \
            --daemonize yes --pidfile $PWD/pid --logfile $PWD/log
        wait_until redis-cli -p {port} ping
        pid=$(cat pid)
        redis-benchmark -p {port} -n 600000 -P 32 -r 100000 -t set,lpush -q >load
        redis-cli -p {port} bgsave
        has_saved() {{ test -e dump.rdb && ! pgrep -P $pid; }}
        wait_until has_saved
        redis-cli -p {port} shutdown nosave
        wait_until has_ended $pid
        mv redis-$pid.sbt server.sbt"
    );
    run_silently(&site, &script);
    let info = site.folder.json("stackbeat info --json server.sbt");
    let [sampled, used] = ["cpu_ns", "process_cpu_ns"].map(|it| info[it].as_f64().unwrap());
    println!("Redis: {sampled} ns sampled of {used}");
    assert!(info["cut"] == false && (0.8..1.2).contains(&(sampled / used)), "{info:#}");
    assert_has_stack(&site.folder.folded("server.sbt"), ";processCommand;call;setCommand");
    assert_has_stack(&site.folder.folded("redis-*.sbt"), "rdbSaveBackground;rdbSave");
}

#[test]
fn each_forked_worker_has_a_complete_trace_of_its_own_however_it_exits() {
    for (options, pattern) in [
        ("file=%e-%p-%t.sbt", "unaware-[0-9]*-[0-9]*.sbt"),
        ("file=app.sbt", "app*.sbt"),
        ("file=app.sbt,ring=1M,in_memory", "app*.sbt"),
        ("file=app.ring,ring=16M", "app*.ring"),
        ("file=folder,rotate=1m", "folder/*"),
    ] {
        let site = unaware(&format!("{options},rate=1000"), "workers");
        assert_eq!(work_by_file(&site, pattern), WORK, "{options}");
        // Only the first process's ring takes its whole size.
        let mebibytes = site.folder.run(&format!("du -cm {pattern} | tail -1 | cut -f1")).stdout;
        assert!(mebibytes.trim().parse::<u32>().unwrap() < 20, "{options}: {mebibytes}");
    }
}

#[test]
fn a_wrapper_hands_the_name_to_its_program_and_only_a_new_run_replaces_a_trace() {
    let site = Site::new().with_program("unaware");
    let wrapper = r#"preloaded file=app.sbt,rate=1000 bash -c '
        until read -r _ _ _ _ _ _ _ _ _ _ _ _ _ ticks _ </proc/$$/stat; ((ticks > 30)); do :; done
        exec ./unaware workers'"#;
    run_silently(&site, wrapper);
    assert_eq!(work_by_file(&site, "app.sbt"), ["in_parent"]);
    assert_has_stack(&site.folder.folded("app.earlier-1.sbt"), "execute_command");
    run_silently(&site, "preloaded file=app.sbt ./unaware main_leaves");
    let folded = site.folder.folded("app.sbt");
    assert!(weight_of(&folded, "afterwards") > 0.0 && weight_of(&folded, "in_parent") == 0.0);
}

#[test]
fn a_duration_ends_the_profile_of_the_whole_tree_and_leaves_nothing_running() {
    let script = r#"preloaded file=app.sbt,duration=200ms bash -c '
        until threads=(/proc/$$/task/*); ((${#threads[@]} == 1)); do :; done
        ./unaware workers; cat /proc/$$/timers'"#;
    let site = Site::new().with_program("unaware");
    assert_eq!(run_silently(&site, script), "");
    assert_eq!(files(&site, "*.sbt"), ["app.sbt"]);
    assert!(work_by_file(&site, "app.sbt").is_empty());
}

#[test]
fn sampling_goes_on_after_a_program_resets_or_takes_the_signal() {
    for case in ["daemon_start", "own_signal", "every_signal"] {
        let site = unaware("file=app.sbt", case);
        assert_at_least(weight_of(&site.folder.folded("app*.sbt"), "afterwards"), 400e3);
        assert_holds(
            &site.folder.run("stackbeat report app*.sbt").stdout,
            "took the sampling signal",
        );
    }
}

#[test]
fn a_process_that_ends_while_its_profile_starts_again_leaves_only_complete_traces() {
    let site = unaware("file=app.sbt,rate=1000", "exit_in_restart");
    assert_eq!(work_by_file(&site, "app*.sbt"), ["by_exit"; 4]);
}

#[test]
fn a_process_ends_with_the_last_thread_of_its_own() {
    for options in ["file=app.sbt", "standby"] {
        assert_eq!(unaware(options, "main_leaves").folder.read("printed"), b"exit handler\n");
        let script = format!("preloaded {options} ./unaware bare_exit || echo $?");
        assert_eq!(run_silently(&Site::new().with_program("unaware"), &script), "7\n", "{options}");
    }
}

#[test]
fn a_program_can_confine_itself() {
    for case in ["sandbox", "namespace", "giving_up", "cancelled"] {
        unaware("standby", case);
    }
    for case in ["giving_up", "cancelled"] {
        unaware("file=app.sbt", case);
    }
    let confined = unaware("file=app.sbt", "sandbox");
    assert_eq!(work_by_file(&confined, "*.sbt"), ["in_parent"]);
    assert_holds(&confined.folder.run("stackbeat report app.sbt").stdout, "seccomp filter");
    let folded = unaware("file=app.sbt", "namespace").folder.folded("app.sbt");
    assert_has_stack(&folded, "in_parent");
    assert_at_least(weight_of(&folded, "afterwards"), 250e3);
}

/// glibc aborts a process whose threads differ in their right to change its group.
#[test]
fn setpriv_and_unshare_work_and_their_programs_are_profiled() {
    let site = Site::new().with_program("unaware");
    let as_root = "setpriv --reuid=65534 --regid=65534 --clear-groups";
    let launchers = ["unshare --map-root-user --pid --fork --mount-proc"].into_iter();
    for launcher in launchers.chain(is_root().then_some(as_root)) {
        let script = format!(
            "{PRELOADED} rm -f *.sbt
            preloaded standby {launcher} true
            preloaded file=app.sbt {launcher} ./unaware main_leaves"
        );
        assert_eq!(site.run(User::Own, &script).stderr, "", "{launcher}");
        assert_has_stack(&site.folder.folded("app*.sbt"), "afterwards");
    }
}

#[test]
fn no_fork_hangs_or_leaves_files_by_the_hundred() {
    unaware("standby", "fork_storm");
    assert!(files(&unaware("file=app.sbt,rate=1", "fork_storm"), "*.sbt").len() < 20);
    let site = Site::new().with_program("locked_allocator");
    run_silently(
        &site,
        "preloaded standby ./locked_allocator; preloaded file=app.sbt ./locked_allocator",
    );
    assert_has_stack(&site.folder.folded("app*.sbt"), "in_worker");
    run_silently(&site, "preloaded file=app.sbt ./locked_allocator for-good");
}

#[test]
fn no_call_that_the_library_stands_in_for_kills_or_hangs_the_program() {
    let site = Site::new().with_program("unaware");
    site.folder.write(
        "shim.c",
        "long syscall(long, ...); int unshare(int flags) { return syscall(NUMBER, flags); }",
    );
    site.folder.run(&format!("cc -shared -fPIC -DNUMBER={} shim.c -o shim.so", libc::SYS_unshare));
    for options in ["standby", "file=app.sbt"] {
        let script = format!(
            r#"for case in strict only_exit namespace_after_failed_exec setuid_in_handler; do
                preloaded {options} ./unaware $case || echo $case $?
            done
            export STACKBEAT_OPTIONS={options}
            LD_PRELOAD=$LIB/libstackbeat.so:./shim.so ./unaware namespace
            unshare -rpf --mount-proc env LD_PRELOAD=$LIB/libstackbeat.so ./unaware same_pid"#
        );
        assert_eq!(run_silently(&site, &script), "", "{options}");
    }
}

#[test]
fn a_trace_is_complete_after_quick_exit_daemon_and_a_bare_execve() {
    let site = unaware("file=app.sbt,rate=1000", "other_ends");
    assert_eq!(work_by_file(&site, "app*.sbt"), WORK[..3]);
}

#[test]
fn an_exec_completes_the_trace_and_after_one_that_fails_sampling_goes_on() {
    for (options, pattern) in [("file=app.sbt", "app*.sbt"), ("file=folder,rotate=1m", "folder/*")]
    {
        let site = unaware(&format!("{options},rate=1000"), "brief_execs");
        assert_eq!(work_by_file(&site, pattern), ["by_exit"; 8], "{options}");
        assert_at_least(weight_of(&site.folder.folded(pattern), "afterwards"), 200e3);
        let report = site.folder.run(&format!("stackbeat report {pattern}")).stdout;
        assert_holds(&report, "failed to run another");
    }
}

#[test]
fn nothing_is_written_to_a_file_of_the_programs_or_through_a_planted_link() {
    let site = Site::new().with_program("unaware");
    let script = r#"
        mkdir traces
        preloaded file=traces/app.sbt ./unaware reused_descriptor 2>errors
        preloaded file=app.sbt bash -c 'for n in 56 57 200 900; do eval "exec $n>$n"; echo $n >&$n; done'
        cat database 56 57 200 900
        perl -e 'symlink "victim", "link.$_.sbt" for 1..200'
        preloaded file=link.sbt,rate=1000 ./unaware workers
        test ! -e victim"#;
    assert_eq!(run_silently(&site, script), "56\n57\n200\n900\n");
    assert_eq!(work_by_file(&site, "link.*.*.sbt"), WORK[1..]);
}

#[test]
fn a_program_that_cannot_take_a_thread_is_left_alone() {
    let site = Site::new().with_program("unaware -fsanitize=thread");
    site.folder.write(
        "own_malloc.c",
        "static char heap[1 << 20] __attribute__((aligned(16))), *next = heap;
        void *malloc(unsigned long bytes) { return (next += (bytes + 15) & -16) - ((bytes + 15) & -16); }
        void *calloc(unsigned long count, unsigned long bytes) { return malloc(count * bytes); }
        void *realloc(void *old, unsigned long bytes) { return __builtin_memmove(malloc(bytes), old ? old : next, bytes); }
        void free(void *block) { (void)block; }
        int main(void) {}",
    );
    site.folder.run("cc -fno-builtin own_malloc.c -o own_malloc");
    // The sanitizer cannot place its shadow memory among all of the kernel's random addresses.
    for (command, cause) in
        [("./unaware workers", "a sanitizer"), ("./own_malloc", "a malloc of its own")]
    {
        let script = format!(
            "setarch -R env LD_PRELOAD=$LIB/libstackbeat.so STACKBEAT_OPTIONS=standby {command}"
        );
        assert_holds(&site.run(User::Ordinary, &script).stderr, cause);
    }
}

#[test]
fn a_program_finds_the_default_crash_handlers() {
    for options in ["file=app.sbt", "standby"] {
        unaware(options, "crash_handlers");
    }
}

#[test]
fn a_jvm_gets_its_java_frames() {
    let site = Site::new();
    site.folder.write(
        "Busy.java",
        "class Busy {
            static double work() { double sum = 0; for (int i = 1; i < 1e5; i++) sum += Math.log(i); return sum; }
            public static void main(String[] arguments) {
                long end = System.nanoTime() + 2_000_000_000L;
                while (System.nanoTime() < end && work() > 0) {}
            }
        }",
    );
    site.folder.run("compile_java Busy.java");
    // Another test's JVM can have the same pid in its namespace, and so the same files in `/tmp`.
    let java = "java -Xcheck:jni -XX:-UsePerfData -XX:+DisableAttachMechanism";
    assert_eq!(run_silently(&site, &format!("preloaded file=app.sbt {java} -cp . Busy")), "");
    assert_has_stack(&site.folder.folded("app.sbt"), "Busy.main;Busy.work");
}

#[test]
fn standby_has_no_timer_no_descriptor_and_no_wake_up() {
    let script = r#"
        sleep 100 &
        plain=$!
        preloaded standby awk 'BEGIN { while (1); }' &
        wait_until pgrep -w stackbeat-wait
        pid=$(pgrep -x awk)
        thread=$(dirname "$(grep -l stackbeat-wait /proc/$pid/task/*/comm)")
        wait_until grep 'State:.S' $thread/status
        before=$(grep ctxt $thread/status)
        sleep 1.5
        test "$before" = "$(grep ctxt $thread/status)"
        cat /proc/$pid/timers
        test "$(ls /proc/$pid/fd)" = "$(ls /proc/$plain/fd)"
        ls /proc/$pid/task | wc -l"#;
    assert_eq!(run_silently(&Site::new(), script), "2\n");
}

#[test]
fn without_the_variable_the_library_does_nothing() {
    let script = r#"
        look='grep -E "^(Threads|SigCgt)" /proc/self/status'
        for how in "-u STACKBEAT_OPTIONS" STACKBEAT_OPTIONS=; do
            test "$($look)" = "$(env $how LD_PRELOAD="$LIB/libstackbeat.so" $look)"
        done
        ! ls *.sbt 2>/dev/null"#;
    run_silently(&Site::new(), script);
}

#[test]
fn a_bad_variable_is_one_line_and_the_host_runs_on() {
    let site = Site::new();
    site.folder.run("mkfifo pipe; echo precious >notes");
    for (options, cause) in [
        ("rat=100", "\"rat=100\" is no option"),
        ("file=a.sbt,rate=fast", "rate must be a whole number"),
        ("file=%z.sbt", "must begin %p"),
        ("standby,file=a.sbt", "standby takes no file"),
        ("cpu_clock=false", "no clock is on"),
        ("file=pipe", "is a pipe"),
        ("file=missing/a.sbt", "No such file"),
        ("file=notes", "is not a Stackbeat trace"),
    ] {
        let script =
            format!("{PRELOADED} preloaded {options} sh -c 'env true; (env true); echo ran'");
        let outcome = site.run(User::Ordinary, &script);
        assert_eq!(
            (&*outcome.stdout, outcome.stderr.lines().count()),
            ("ran\n", 1),
            "{}",
            outcome.stderr
        );
        assert_holds(&outcome.stderr, cause);
    }
    assert_eq!((files(&site, "*.sbt").len(), &*site.folder.read("notes")), (0, &b"precious\n"[..]));
    run_silently(&site, "preloaded $'file=a.sbt, rate=200\\r' true; test -e a.sbt");
}
