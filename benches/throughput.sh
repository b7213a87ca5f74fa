#!/usr/bin/env bash
# What profiling at 100 Hz costs the stress workloads. Run `cargo build --release` first.
#
#   throughput.sh [ROUNDS [SECONDS]]
#
# Each round runs a workload alone, recorded and embedded, in turns, so that a machine that changes
# speed affects all three. The figures are medians over the rounds, with the quartiles.
set -euo pipefail
cd "$(dirname "$0")/.."

rounds=${1:-41} seconds=${2:-0.25}
stackbeat=$PWD/target/release/stackbeat
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
make -s -C tests/workloads OUT="$work"
cd "$work"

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
