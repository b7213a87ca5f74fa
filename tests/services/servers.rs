//! Debian's servers, started as their manuals say, and under load.

use crate::site::{Site, User, free_port, is_root};
use crate::traces::without_chance_losses;

/// `load_until_busy PID COMMAND...` repeats the load until the server and its children have used a second.
const LOAD: &str = r#"
    ticks() { local pid; for pid in $1 $(pgrep -P $1); do cat /proc/$pid/stat || true; done 2>/dev/null |
        sed 's/.*) //' | awk '{ sum += $12 + $13 + $14 + $15 } END { print sum }'; }
    load_until_busy() { until (($(ticks $1) >= 100)); do "${@:2}"; done; }
"#;

/// A site with a database cluster that listens on loopback alone, and the variables that clients need.
fn postgres_site() -> (Site, String) {
    let (site, port) = (Site::new(), free_port());
    site.run(
        User::Ordinary,
        &format!(
            r#"initdb --no-sync --auth=trust --username=tester --locale=C data
            printf '%s\n' "listen_addresses = '127.0.0.1'" 'port = {port}' "unix_socket_directories = ''" \
                'fsync = off' 'dynamic_shared_memory_type = mmap' 'shared_buffers = 16MB' >>data/postgresql.conf"#
        ),
    );
    let prelude = format!(
        "{LOAD} export PGHOST=127.0.0.1 PGPORT={port} PGUSER=tester PGDATABASE=postgres
        load_postgres() {{
            wait_until pg_isready
            pgbench --initialize --quiet
            load_until_busy $(head -1 data/postmaster.pid) pgbench --client=2 --transactions=2000
        }}\n"
    );
    (site, prelude)
}

#[test]
fn postgres_is_followed_through_pg_ctl() {
    let (site, prelude) = postgres_site();
    let script = "stackbeat record -o trace.sbt --follow -- pg_ctl start -D data -l log 2>said &
        load_postgres; pg_ctl stop -D data; wait $!; cat said";
    let said = site.run(User::Ordinary, &(prelude + script)).stdout;
    assert!(!said.contains("not sampled") && !said.contains("still running"), "{said}");
    site.assert_shows_server(";PostgresMain;", ";standard_ExecutorRun;");
}

#[test]
fn postgres_is_followed_through_runuser() {
    if !is_root() {
        return eprintln!("only root can change user");
    }
    let (site, prelude) = postgres_site();
    let script = "stackbeat record -o trace.sbt -- runuser -u nobody -- postgres -D data 2>said &
        load_postgres; kill -INT $(head -1 data/postmaster.pid); wait $!; cat said";
    let said = site.run(User::Own, &(prelude + script)).stdout;
    assert!(!said.contains("not sampled") && !said.contains("preloaded"), "{said}");
    site.assert_shows_server(";PostgresMain;", ";standard_ExecutorRun;");
}

#[test]
fn nginx_is_followed_as_a_daemon_and_stops_when_the_recorder_is_told_to() {
    let (site, port) = (Site::new(), free_port());
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let folders = folders.map(|name| format!("{name}_temp_path {name};")).concat();
    site.folder.write(
        "nginx.conf",
        format!(
            "pid nginx.pid; worker_processes 2; events {{}}
            http {{ access_log off; {folders} gzip on; gzip_types *; gzip_http_version 1.0;
                server {{ listen 127.0.0.1:{port}; root .; }} }}"
        ),
    );
    let script = format!(
        r#"{LOAD} seq 5000 >page
        stackbeat record -o trace.sbt --follow -- nginx -p "$PWD" -c nginx.conf -e log 2>said &
        wait_until curl --noproxy '*' --fail http://127.0.0.1:{port}/page
        master=$(<nginx.pid)
        load_until_busy $master ab -q -n 500 -c 4 -H 'Accept-Encoding: gzip' http://127.0.0.1:{port}/page >load
        kill $!; wait $!
        has_ended $master 2>/dev/null
        grep 'Failed requests' load | sort -u; cat said"#
    );
    let said = without_chance_losses(&site.run(User::Ordinary, &script).stdout);
    let lines = Vec::from_iter(said.lines());
    assert!(lines.len() == 2 && lines[0].ends_with(" 0") && lines[1].contains("wrote"), "{said}");
    site.assert_shows_server(";ngx_process_events_and_timers;", ";deflate;");
}
