//! `stackbeat record -p` on servers under load, and on processes that misbehave.

use support::{assert_at_least, assert_has_stack, assert_holds, weight_of};

use crate::environment::PRELOADED;
use crate::site::{Site, User, free_port, is_root};
use crate::traces::without_chance_losses;

/// `attach_often PID` attaches 200 times, and fails if that leaves anything behind. `start_allowing`
/// runs that program as `$pid`, until descriptor 3 is closed.
const FUNCTIONS: &str = r#"
    has_no_logger() { ! grep -qx stackbeat /proc/$1/task/*/comm; }
    # Our descriptors have high numbers, and the server's connections come and go.
    holdings() {
        wait_until has_no_logger $1
        cat /proc/$1/timers
        grep -h stackbeat /proc/$1/task/*/comm 2>/dev/null || true
        ls -l /proc/$1/fd 2>/dev/null | grep -E '/proc/| 9[0-9][0-9] ->' || true
        grep -c libstackbeat /proc/$1/maps
    }
    kib() { awk -v key=$2: '$1 == key { print $2 }' /proc/$1/status; }
    attach_often() {
        local clocks=(cpu both)
        for round in {1..200}; do
            stackbeat record -q -p $1 --duration 10ms --clock ${clocks[round % 2]} -o often.sbt
            ((round != 20)) || { holdings $1 >early; early_kib=$(kib $1 VmSize); }
        done
        holdings $1 >late
        diff early late
        if grep -E 'ClockID| -> ' late; then false; fi
        echo "truth grown_kib $(($(kib $1 VmSize) - early_kib))"
    }
    start_allowing() {
        rm -f input ready; mkfifo input
        LD_LIBRARY_PATH=$LIB ./allowing <input >ready &
        pid=$!
        exec 3>input
        wait_until test -s ready
    }
    is_sampled() { grep -q . /proc/$1/timers; }
    is_left_alone() { ! is_sampled $1 && has_no_logger $1; }
    has_samples() { stackbeat report $1 --format folded | grep serve; }
"#;

#[track_caller]
fn run(site: &Site, user: User, script: &str) -> support::Output {
    site.run(user, &format!("{PRELOADED}{FUNCTIONS}{script}"))
}

fn allowing() -> Site {
    Site::new().with_program("allowing -lstackbeat")
}

#[track_caller]
fn assert_reconciles(site: &Site, trace: &str) {
    let info = site.folder.json(&format!("stackbeat info --json {trace}"));
    let [sampled, used] = ["cpu_ns", "process_cpu_ns"].map(|it| info[it].as_f64().unwrap());
    println!("{trace}: {sampled} ns sampled of {used}");
    assert!(info["cut"] == false && (0.6..1.3).contains(&(sampled / used)), "{info:#}");
}

#[test]
fn a_running_tomcat_is_profiled_and_200_attaches_fail_no_request() {
    let site = Site::new();
    let jars = "$(ls /usr/share/java/tomcat9-*.jar | paste -sd:)";
    site.folder.run(&format!("javac -cp {jars} -d . $TESTS/java/programs/Server.java"));
    let script = format!(
        r#"env --default-signal java -cp {jars}:. -XX:+UseSerialGC -Xmx128m Server 1000 >log 2>&1 &
        pid=$!
        port() {{ ss -Hltnp | grep "pid=$pid," | grep -oP '127.0.0.1]?:\K\d+'; }}
        wait_until port
        url="http://127.0.0.1:$(port)/orders?count=60"
        wait_until curl -f "$url"
        env --default-signal ab -q -t 1000 -n 2000000 -k -l "$url" >load &
        load=$!
        stackbeat record -p $pid --duration 2s -o tomcat.sbt
        attach_often $pid
        kill -INT $load; wait $load || true
        # The server's own clients end it at their first failure.
        kill -0 $pid; cat load log"#
    );
    let outcome = run(&site, User::Ordinary, &script);
    println!("{}{}", outcome.stdout, outcome.stderr);
    assert_holds(&outcome.stdout, "Failed requests: 0\n");
    assert!(!outcome.stdout.contains("Non-2xx") && !outcome.stdout.contains("Exception"));
    assert_holds(&outcome.stderr, "samples to tomcat.sbt, for");
    assert_reconciles(&site, "tomcat.sbt");
    assert_has_stack(&site.folder.folded("tomcat.sbt"), "HttpServlet.service;Server$Orders.doGet");
}

#[test]
fn redis_on_standby_takes_200_attaches_under_load_and_keeps_nothing() {
    let (site, port) = (Site::new(), free_port());
    let script = format!(
        r#"preloaded standby redis-server --bind 127.0.0.1 --port {port} --save '' \
            --daemonize yes --pidfile $PWD/pid
        wait_until redis-cli -p {port} ping
        pid=$(cat pid)
        # It ends at the first error.
        redis-benchmark -p {port} -l -c 4 -P 8 -t set,get -q >load &
        stackbeat record -p $pid --duration 1s -o redis.sbt
        attach_often $pid
        kill $!"#
    );
    let outcome = run(&site, User::Ordinary, &script);
    println!("{}", outcome.stdout);
    // The library's heap can grow by a unit or two, until it has blocks of every size.
    assert!(outcome.truth("grown_kib") <= 256.0, "{}", outcome.stdout);
    assert_reconciles(&site, "redis.sbt");
    assert_has_stack(&site.folder.folded("redis.sbt"), "aeMain");
}

#[test]
fn follow_takes_in_a_servers_workers_and_without_it_they_are_named() {
    let site = Site::new();
    let script = r#"
        preloaded standby bash -c 'work() { while :; do :; done; }; work & echo $$ >pid
            read <>go; work & wait' &
        wait_until test -s pid
        pid=$(cat pid)
        stackbeat record -q -p $pid --duration 10ms -o alone.sbt
        env --default-signal stackbeat record -p $pid --follow -o all.sbt &
        wait_until is_sampled $pid
        echo >go
        # The new worker's first moments are missed, and count in the kernel's figure.
        has_two_busy() {
            stackbeat info --json all.sbt | jq -e '(.threads | length >= 2) and .cpu_ns > 2e9'
        }
        wait_until has_two_busy
        kill -INT $!; wait $!
        for each in $pid $(pgrep -P $pid); do wait_until is_left_alone $each; done"#;
    let outcome = run(&site, User::Ordinary, &format!("mkfifo go{script}"));
    assert_holds(&outcome.stderr, "has 1 descendant, which is recorded only with --follow");
    assert_holds(&outcome.stderr, "of the 3 processes'");
    assert_eq!(site.folder.trace("all.sbt").processes.len(), 3);
    assert_reconciles(&site, "all.sbt");
}

#[test]
fn the_time_of_descendants_that_are_too_brief_to_follow_is_shown_as_missed() {
    let site = Site::new();
    let script = r#"
        preloaded standby bash -c 'echo $$ >pid; while :; do (for i in {1..3000}; do :; done); done' &
        wait_until test -s pid
        pid=$(cat pid)
        reaped_ticks() { cut -d' ' -f16 /proc/$pid/stat; }
        has_reaped() { (($(reaped_ticks) > $1)); }
        for how in --follow ""; do
            stackbeat record -q -p $pid $how -o "brief$how.sbt" &
            wait_until stackbeat info "brief$how.sbt"
            wait_until has_reaped $(($(reaped_ticks) + 40))
            kill $!; wait $!
        done"#;
    let said = run(&site, User::Ordinary, script).stderr;
    assert_holds(&said, "of CPU time that is not recorded; for brief ones");
    assert_holds(&said, "of CPU time that is not recorded; add --follow");
    assert_at_least(site.folder.trace("brief--follow.sbt").process_cpu_ns(), 200_000_000);
}

#[test]
fn the_usual_options_hold_and_labels_and_markers_come_along() {
    let site = allowing();
    let script = "start_allowing
        stackbeat record -p $pid --duration 500ms --clock both --rate 250 --arguments -o both.sbt
        stackbeat record -p $pid --duration 500ms --ring 1M --unwind copy --budget 50 -o app.ring
        stackbeat record -p $pid --duration 700ms --rotate 100ms -o folder
        exec 3>&-; wait $pid";
    let said = without_chance_losses(&run(&site, User::Ordinary, script).stderr);
    assert!(!said.contains("warning"), "{said}");
    let trace = site.folder.trace("both.sbt");
    assert_eq!((trace.session.interval_ns, trace.session.wall), (4_000_000, true));
    assert_eq!(
        trace.label_sets.values().next().unwrap().pairs,
        [("route".into(), "/orders".into())]
    );
    assert_eq!(trace.markers[0].1.name, b"request");
    let elapsed = weight_of(&site.folder.folded("both.sbt --clock wall"), "");
    assert!((400e3..2000e3).contains(&elapsed), "{elapsed}");
    for traces in ["both.sbt --clock cpu", "app.ring", "folder/*"] {
        assert_has_stack(&site.folder.folded(traces), "main;serve");
    }
    assert_at_least(site.folder.run("ls folder").stdout.lines().count(), 2);
}

support::isolated! {
    fn a_rust_program_allows_it_by_a_call() {
        stackbeat::standby().unwrap();
        let (folder, pid) = (support::Folder::new(), std::process::id());
        folder.run(&format!("stackbeat record -p {pid} --duration 200ms --clock wall"));
        assert_has_stack(&folder.folded("stackbeat.sbt"), "Folder::attempt");
        // Its own profile can follow at once.
        stackbeat::Profiler::builder().start().unwrap().stop().unwrap();
    }
}

#[test]
fn a_second_recorder_is_refused_and_a_killed_one_leaves_the_target_alone() {
    let site = allowing();
    let script = "start_allowing
        stackbeat record -q -p $pid -o first.sbt 3>&- &
        wait_until has_samples first.sbt
        if stackbeat record -p $pid --duration 1s -o second.sbt; then false; fi
        is_sampled $pid; test ! -e second.sbt
        kill -KILL $!
        wait_until is_left_alone $pid
        has_samples first.sbt
        stackbeat record -q -p $pid --duration 10ms";
    assert_holds(&run(&site, User::Ordinary, script).stderr, "is already being recorded");
}

#[test]
fn a_target_that_ends_or_stops_midway_is_named_and_its_samples_are_kept() {
    let site = allowing();
    for (action, limit, message) in [
        ("exec 3>&-", "100s", "ended after"),
        ("kill -KILL $pid", "100s", "ended after"),
        ("kill -STOP $pid; kill -TERM $!", "100s", "has stopped answering"),
    ] {
        let script = format!(
            "start_allowing; rm -f cut.sbt
            stackbeat record -p $pid --duration {limit} -o cut.sbt 3>&- &
            wait_until has_samples cut.sbt
            {action}
            wait $!"
        );
        assert_holds(&run(&site, User::Ordinary, &script).stderr, message);
        assert_holds(&site.folder.run("stackbeat report cut.sbt").stdout, message);
        assert!(!site.folder.trace("cut.sbt").damage.cut, "{action}");
    }
}

#[test]
fn a_stopped_recorder_holds_nothing_up_and_loses_nothing() {
    let site = allowing();
    let script = "start_allowing
        stackbeat record -q -p $pid -o paused.sbt 3>&- &
        wait_until has_samples paused.sbt
        kill -STOP $!
        sleep 0.5
        exec 3>&-; wait $pid
        kill -CONT $!; wait $!";
    run(&site, User::Ordinary, script);
    assert_reconciles(&site, "paused.sbt");
    assert_at_least(
        site.folder.trace("paused.sbt").end_ns - site.folder.trace("paused.sbt").session.start_ns,
        500_000_000,
    );
}

#[test]
fn only_the_processes_own_user_or_root_may_record_it() {
    if !is_root() {
        return println!("only root can act as two users");
    }
    let site = allowing();
    let script = r#"
        as() { setpriv --reuid=$1 --regid=$1 --clear-groups "${@:2}"; }
        mkfifo -m 666 input
        as 65534 bash -c 'echo $$ >pid; LD_LIBRARY_PATH=$LIB exec ./allowing' <>input >ready &
        wait_until test -s ready
        pid=$(cat pid)
        if as 65533 stackbeat record -p $pid --duration 10ms -o stranger.sbt; then false; fi
        test ! -e stranger.sbt
        # With the right to signal any process, a stranger gets as far as the library.
        thread=$(basename "$(dirname "$(grep -l stackbeat-wait /proc/$pid/task/*/comm)")")
        as 65533 --inh-caps +kill --ambient-caps +kill ./caller $pid $thread >stranger
        as 65534 ./caller $pid $thread >owner
        as 65534 stackbeat record -q -p $pid --duration 10ms -o own.sbt
        stackbeat record -q -p $pid --duration 10ms -o root.sbt
        if as 65533 cat own.sbt || as 65534 cat root.sbt; then false; fi
        cat stranger owner"#;
    site.folder.build("cc $TESTS/services/programs/caller.c -o caller");
    let outcome = run(&site, User::Own, script);
    assert_holds(&outcome.stderr, "belongs to another user");
    assert_eq!(outcome.stdout, "no answer\nanswer +\n");
}
