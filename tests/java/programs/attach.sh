# shellcheck shell=bash
# Starts one target at a time for `stackbeat record -p`. All that the target prints goes to `log`.

# Put before a command, this runs it as `nobody` if the test runs as root.
ordinary=()
# shellcheck disable=SC2034 # The tests' scripts use it.
((EUID != 0)) || ordinary=(setpriv --reuid=65534 --regid=65534 --clear-groups)
export JAVA_TOOL_OPTIONS='-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Xmx32m'
export CLASSPATH=.

# An ordinary user may not be able to reach the build. The command needs no other file.
install -D -m 755 -t bin "$LIB/stackbeat"
chmod 1777 .
chmod -R a+rX .
# Put before the command, this finds no tool of a JDK.
recorder=(env -i PATH=/nowhere "$PWD/bin/stackbeat")

fail() { echo "$*" >&2 && return 1; }

wait_until() { until "$@" &>/dev/null; do kill -0 "$job" && sleep 0.05 || return; done; }

# start COMMAND... sets `pid` to the command's, or to that of a JVM that is its child.
start() {
    : >log
    env --default-signal "$@" >log 2>&1 &
    job=$! pid=$!
    trap 'kill -KILL $pid $job 2>/dev/null || true; cat log >&2' EXIT
    wait_until grep -x ready log
    pid=$(pgrep -x java -P "$job" || echo "$job")
}

# The target must have come to no harm. A JVM deals with any earlier SIGQUIT before this SIGTERM.
finish() {
    local status=0
    kill -TERM "$pid"
    wait "$job" || status=$?
    trap - EXIT
    if ((status != 143)) || grep -q 'Full thread dump' log; then fail "status $status after: $(<log)"; fi
}

has_work() { stackbeat report --format folded "$1" | grep -F 'Unaware.main;Unaware.work'; }

# record_work [PREFIX]... records until the trace has the program's Java stack.
record_work() {
    rm -f work.sbt
    env --default-signal "$@" "${recorder[@]}" record -q -p "$pid" -o work.sbt &
    local job=$!
    wait_until has_work work.sbt
    kill -INT "$job"
    wait "$job"
}

# record_briefly [PREFIX]...
record_briefly() {
    rm -f brief.sbt
    "$@" "${recorder[@]}" record -q -p "$pid" --duration 10ms -o brief.sbt
    [[ -s brief.sbt ]]
}

# refused CAUSE [PID]
refused() {
    local message
    if message=$("${recorder[@]}" record -p "${2:-$pid}" --duration 10ms -o refused.sbt 2>&1); then
        fail "it was recorded, in spite of \"$1\""
    fi
    [[ $message == *"$1"* && ! -e refused.sbt ]] || fail "no \"$1\" in: $message"
}

# The paths under which the target has loaded our library.
copies() { awk '$3 == 0 && $6 ~ /\/libstackbeat.so$/ { print $6 }' "/proc/$pid/maps" | sort -u; }

has_one_copy_and_no_files() {
    local copy inner_pid
    copy=$(copies) inner_pid=$(awk '/^NSpid/ { print $NF }' "/proc/$pid/status")
    [[ $copy && $copy != *$'\n'* ]] || fail "copies of the library: $copy"
    for file in "${copy%/*}" "/tmp/.attach_pid$inner_pid"; do
        [[ ! -e /proc/$pid/root$file ]] || fail "$file is left"
    done
}

# interrupt_after COMMAND... calls the target until that succeeds. The recorder's error goes to `message`.
interrupt_after() {
    env --default-signal "${recorder[@]}" record -p "$pid" 2>message &
    local job=$!
    wait_until "$@"
    kill -INT "$job"
    wait "$job" || true
    grep 'interrupted while calling' message
}

# The JVM takes one command at a time, so a client that sends none stalls it until `resume_listener`.
stall_listener() {
    "$(dirname "$(readlink -f "$(command -v javac)")")/jcmd" "$pid" VM.version
    /usr/bin/python3 -uc 'import socket, sys, time
client = socket.socket(socket.AF_UNIX); client.connect(sys.argv[1])
print("stalled"); time.sleep(180)' "/tmp/.java_pid$pid" >stall 2>&1 &
    staller=$!
    wait_until grep stalled stall
}

resume_listener() { kill "$staller" && { wait "$staller" || true; }; }
