# shellcheck shell=bash
# Drives Service.java from a test's script. The JVM's standard error goes to jvm.err.

# serve [JVM OPTION]...
# shellcheck disable=SC2086 # JVM_CHECKS may be empty.
serve() {
    rm -f commands answers
    mkfifo commands answers
    # Checked JNI can object to the signals that a background job ignores.
    env --default-signal=INT,QUIT LD_PRELOAD="${JVM_PRELOAD:-}" \
        java ${JVM_CHECKS--Xcheck:jni} -XX:+UseSerialGC -XX:TieredStopAtLevel=1 "$@" Service \
        <commands >answers 2>>jvm.err &
    jvm=$!
    trap '[[ -z $jvm ]] || kill -KILL "$jvm"; cat jvm.err >&2' EXIT
    exec 3>commands 4<answers
    tell hello
}

# Starts the JVM under the agent, with those options.
serve_with() { serve "-agentpath:$LIB/libstackbeat.so=$1"; }

ask() {
    local answer
    echo "$*" >&3
    read -r answer <&4
    echo "$answer"
}

# expect ANSWER COMMAND...
expect() {
    local answer
    answer=$("${@:2}")
    [[ $answer == "$1" ]] || { echo "${*:2}: \"$answer\", not \"$1\"" >&2 && false; }
}

tell() { expect ok ask "$@"; }

# Loads the agent with those options, and prints its return code.
load() {
    jcmd -J-XX:TieredStopAtLevel=1 "$jvm" JVMTI.agent_load "${AGENT:-$LIB/libstackbeat.so}" "\"$1\"" |
        sed -n 's/^return code: //p'
}

# Waits for the JVM to end, and fails unless it has that status.
await_exit() {
    local status=0
    wait "$jvm" || status=$?
    jvm=
    exec 3>&- 4<&-
    expect "$1" echo "$status"
}

# Lets main return.
finish() {
    exec 3>&-
    await_exit 0
}

# await ANSWER COMMAND...
await() { until [[ $("${@:2}") == "$1" ]]; do kill -0 "$jvm" && sleep 0.1 || return; done; }

# Counts the workers whose wait a trace shows with its Java frames.
count_idle() {
    stackbeat report "$1" --clock wall --state blocked --format folded --by-thread 2>/dev/null |
        grep 'Worker.idle' | cut -d';' -f1 | sort -u | wc -l
}

is_complete() { if stackbeat info "$1" 2>&1 | grep 'is cut' >/dev/null; then echo no; else echo yes; fi; }
