#!/usr/bin/env bash
# run.sh [PART...] runs the benchmarks that are not in the table, by default all. It needs `make java`.
#
#   accuracy      the figures of accuracy that only a quiet machine gives
#   calls         an instrumented call beside uftrace's, and the size of a trace of 100 million calls
#   java          the overhead in a JVM beside Flight Recorder's
#   labels        switching labels while sampling is on, beside Go's profiler labels
#   large         the memory of reports on a trace of 3 million distinct stacks, and their time with many threads
#   parked        wall sampling at 1,000 Hz while 500 threads are parked: quiet mode beside timers
#   report        `stackbeat report` beside `perf report`. It needs kernel.perf_event_paranoid of 2 or less
#   servers       the top ten functions of PostgreSQL, nginx and Node.js beside perf's, with the same need. Install
#                 the first two yourself, since Debian starts them as services
#   throughput    what profiling at 100 Hz costs the stress workloads
#
# Rivals run in turns, so that a machine that changes speed affects all. A figure is the median of
# the rounds, whose number ROUNDS sets.
source "$(dirname "$0")/../scripts/common.sh"

release=$project/target/release
stackbeat=$release/stackbeat
rounds=${ROUNDS:-5}

# median FILE [COLUMN]
median() { cut -d ' ' -f "${2:-1}" "$1" | sort -g | sed -n "$(((rounds + 1) / 2))p"; }

part_accuracy() {
    setup tests
    cd "$project"
    cargo bench --locked --workspace --bench accuracy
}

record_calls() {
    "$stackbeat" record --quiet --instrument -o trace -- ./calls "$1"
    # A call that is dropped is cheap, and must not count. The one more is that of main.
    "$stackbeat" info --json trace |
        python3 -c 'import json, sys; sys.exit(json.load(sys.stdin)["calls"] != int(sys.argv[1]) + 1)' "$1"
}

part_calls() {
    setup debian uftrace
    calls=4000000
    gcc -O2 -g -Wall -Wextra -Werror -finstrument-functions "$project/benches/calls.c" -o calls
    for ((round = 0; round < rounds; round++)); do
        ./calls "$calls" >>bare.ns
        record_calls "$calls" >>ours.ns
        uftrace record --no-libcall --no-event -d uftrace ./calls "$calls" >>uftrace.ns
    done
    awk -v bare="$(median bare.ns)" -v ours="$(median ours.ns)" -v theirs="$(median uftrace.ns)" 'BEGIN {
        printf "one call: %.1f ns with empty hooks, %.1f ns under stackbeat, %.1f ns under uftrace (ratio %.2f)\n",
            bare, ours, theirs, ours / theirs }'

    record_calls 100000000 >/dev/null
    echo "100 million calls: a trace of $(wc -c <trace) bytes"
    echo "$((calls / 1000000)) million calls under uftrace: $(du -sb uftrace | cut -f1) bytes"
}

part_java() {
    export CLASSPATH=$release/stackbeat.jar:$PWD
    javac -Xlint:all -Werror -d . "$project/benches/Overhead.java"
    java Overhead
}

part_labels() {
    setup debian go:golang-go
    sources=$project/benches/labels
    rustc -O --edition 2024 -D warnings --extern stackbeat="$release/libstackbeat.rlib" -L "$release/deps" \
        "$sources/switch.rs" -o rust
    gcc -O2 -Wall -Wextra -Werror -I"$project"/{include,tests/workloads} "$sources/switch.c" \
        -L"$release" -Wl,-rpath,"$release" -lstackbeat -o c
    go build -o go "$sources/switch.go"

    # Each program prints the nanoseconds of a switch, and of setting a value that is new.
    for ((round = 0; round < rounds; round++)); do
        for language in rust c go; do "./$language" >>"$language.ns"; done
    done
    printf '%-6s %22s %22s\n' '' 'known set, and to Go' 'new value, and to Go'
    for language in rust c go; do
        echo "$language $(median $language.ns 1) $(median go.ns 1) $(median $language.ns 2) $(median go.ns 2)"
    done | awk '{ printf "%-6s %11.1f ns %6.2fx %11.0f ns %6.2fx\n", $1, $2, $2 / $3, $4, $4 / $5 }'
}

# Prints the CPU time of a command and its children over the time that it took.
cpu_percent() {
    local TIMEFORMAT=%P
    { time "$@" 2>&3; } 3>&2 2>&1
}

# Each figure is that of the program and the recorder together, as a part of one CPU.
part_parked() {
    program=(/usr/bin/python3 -c '
import threading, time
gate = threading.Event()
for _ in range(500): threading.Thread(target=gate.wait).start()
time.sleep(3)
gate.set()')
    for ((round = 0; round < rounds; round++)); do
        cpu_percent "${program[@]}" >>unprofiled.percent
        for mode in quiet timers; do
            cpu_percent "$stackbeat" record -q -o trace --clock wall --wall "$mode" -- "${program[@]}" >>"$mode.percent"
        done
    done
    for mode in unprofiled quiet timers; do
        mapfile -t all < <(sort -g "$mode.percent")
        echo "500 parked threads, $mode: $(median "$mode.percent")% (${all[0]} to ${all[-1]})"
    done
}

samples_in() { "$stackbeat" info "$1" --json 2>/dev/null | grep -Po '"samples": \K\d+'; }
ratio() { awk "BEGIN { printf \"%.1f\", ($1) / ($2) }"; }

record_indexer() {
    g++ -O2 -g -fno-omit-frame-pointer -pthread "$project/cli/tests/programs/indexer.cpp" -o indexer
    # Wall timers reach rates above the kernel's tick, and the program never sleeps.
    for size in tiny:0.1 small:10 large:100; do
        "$stackbeat" record --quiet --clock wall --wall timers --rate 10000 -o "${size%:*}.sbt" -- ./indexer "${size#*:}"
    done
    perf record --quiet --no-buildid-cache -e cpu-clock:u -F 10000 -g -o perf.data ./indexer 100
    mkdir many
    for number in {1..1000}; do cp tiny.sbt "many/$number.sbt"; done
}

# Prints a row with the best time of three, and leaves that time in `best`.
measure() {
    local label=$1 samples=$2 kilobytes
    shift 2
    rm -f times
    for _ in 1 2 3; do /usr/bin/time -ao times -f '%e %M' "$@" >/dev/null 2>&1; done
    read -r best kilobytes < <(sort -n times)
    printf '%-37s %9d samples %7.2f s %6d MB\n' "$label" "$samples" "$best" $((kilobytes * 1024 / 1000000))
}

part_report() {
    setup debian g++ linux-perf time
    # The recordings take about three minutes, so they are kept for the next run.
    once "$project/target/bench-report" record_indexer
    cd "$project/target/bench-report"
    large=$(samples_in large.sbt)
    small=$(samples_in small.sbt)
    perf_samples=$(perf report -i perf.data --stats | awk '/SAMPLE events/ && !seen++ { print $3 }')

    # The same table as ours, of self and total time, and perf's fastest way to it: no call graphs
    # and no inlined frames, which ours has.
    measure "perf report" "$perf_samples" perf report -i perf.data --stdio -g none --no-inline
    perf_time=$best
    measure "stackbeat report" "$large" "$stackbeat" report large.sbt
    large_time=$best
    measure "stackbeat report, a tenth" "$small" "$stackbeat" report small.sbt
    small_time=$best
    measure "stackbeat report, 1,000 traces" $((1000 * $(samples_in tiny.sbt))) "$stackbeat" report many/*.sbt
    for format in folded html pprof perfetto firefox speedscope callgrind; do
        measure "stackbeat report --format $format" "$large" "$stackbeat" report large.sbt --format "$format"
    done

    echo "Per sample, $(ratio "$perf_time / $perf_samples" "$large_time / $large") times as fast as perf report."
    echo "$(ratio "$large" "$small") times the samples take $(ratio "$large_time" "$small_time") times as long."
}

# Prints the peak memory of a command, also as a multiple of the size of many.sbt.
measure_memory() {
    /usr/bin/time -o times -f '%e %M' "$stackbeat" "$@" >/dev/null 2>&1
    awk -v size="$(wc -c <many.sbt)" -v label="$*" '{
        printf "%-37s %6.1f s %6d MB, %.1f times the %d MB of one trace\n", label, $1, $2 * 1024 / 1e6, $2 * 1024 / size, size / 1e6 }' times
}

part_large() {
    setup debian time
    "$project/benches/many_stacks.py" 3300000 1 many.sbt
    for format in top tree folded pprof perfetto firefox speedscope callgrind; do
        measure_memory report many.sbt --format "$format"
    done
    measure_memory diff many.sbt many.sbt
    for threads in 40000 160000; do
        "$project/benches/many_stacks.py" "$threads" "$threads" threads.sbt
        measure "--thread-parts, a thread for each of" "$threads" "$stackbeat" report threads.sbt --format folded --thread-parts
    done
}

part_servers() {
    setup debian linux-perf wrk binutils libc6-dbg go:golang-go
    # PostgreSQL refuses to run as root, and another user must reach the files.
    local as_user=()
    ((EUID != 0)) || as_user=(setpriv --reuid=65534 --regid=65534 --clear-groups)
    cp "$stackbeat" "$(command -v node)" "$project"/benches/servers/* .
    chmod a+rwx . ..
    HOME=$PWD "${as_user[@]}" /usr/bin/python3 compare.py
}

# Prints steps a second. Only fork_exec's steps are so long that it overruns its time.
speed() {
    local start=$EPOCHREALTIME steps
    steps=$("$@" "$seconds" | sed -E 's/ok steps=([0-9]+).*/\1/')
    if [[ $workload == fork_exec ]]; then
        awk "BEGIN { print $steps / ($EPOCHREALTIME - $start) }"
    else
        awk "BEGIN { print $steps / $seconds }"
    fi
}

# Summarises an awk expression over the rounds.
summary() {
    awk "{ alone = \$1; recorded = \$2; embedded = \$3; print $1 }" rounds | sort -g |
        awk -v unit="$2" '{ value[NR] = $1 } END {
            printf "%.1f%s (%.1f to %.1f)", value[int((NR + 1) / 2)], unit, value[int((NR + 3) / 4)], value[int((3 * NR + 3) / 4)]
        }'
}

# The figures come with their quartiles. ROUND_SECONDS is how long a workload runs each time.
part_throughput() {
    rounds=${ROUNDS:-41} seconds=${ROUND_SECONDS:-0.25}
    make -s -C "$project/tests/workloads" OUT="$PWD"
    for workload in dlopen_loop malloc_threads throw_loop fork_exec; do
        for ((round = 0; round < rounds; round++)); do
            for ((turn = round; turn < round + 3; turn++)); do
                case $((turn % 3)) in
                0) alone=$(speed "./$workload") ;;
                1) recorded=$(speed "$stackbeat" record --quiet --rate 100 -- "./$workload") ;;
                2) embedded=$(speed env EMBED='--rate 100' "./$workload") ;;
                esac
            done
            echo "$alone $recorded $embedded"
        done >rounds
        if [[ $workload == fork_exec ]]; then
            # Each of its two threads runs one process at a time.
            echo "$workload: a process takes $(summary '2e6 / alone' ' µs');" \
                "record adds $(summary '2e6 / recorded - 2e6 / alone' ' µs')," \
                "embedding adds $(summary '2e6 / embedded - 2e6 / alone' ' µs')"
        else
            echo "$workload: keeps $(summary '100 * recorded / alone' %) of its throughput under record," \
                "$(summary '100 * embedded / alone' %) embedded"
        fi
    done
}

make_scratch
(($#)) || set -- accuracy calls java labels large parked report servers throughput
for part in "$@"; do
    mkdir "$scratch/$part"
    cd "$scratch/$part"
    run_part "$part"
done
