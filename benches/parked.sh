#!/usr/bin/env bash
# The CPU time of wall sampling at 1,000 Hz while 500 threads are parked: quiet mode beside timers.
# Each figure is that of the program and the recorder together, as a part of one CPU.
set -euo pipefail
cd "$(dirname "$0")/.."
rounds=${ROUNDS:-5} seconds=3
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

program="
import threading, time
gate = threading.Event()
for _ in range(500): threading.Thread(target=gate.wait).start()
time.sleep($seconds)
gate.set()"

# Prints the CPU time of a command and its children over the time that it took.
cpu_percent() {
    local TIMEFORMAT=%P
    { time "$@" 2>&3; } 3>&2 2>&1
}

for ((round = 0; round < rounds; round++)); do
    cpu_percent /usr/bin/python3 -c "$program" >>"$folder/unprofiled"
    for mode in quiet timers; do
        cpu_percent target/release/stackbeat record -q -o "$folder/trace" --clock wall --wall $mode \
            -- /usr/bin/python3 -c "$program" >>"$folder/$mode"
    done
done
for mode in unprofiled quiet timers; do
    sort -g "$folder/$mode" | awk -v mode=$mode '{ all[NR] = $1 }
        END { printf "500 parked threads, %s: %s%% (%s to %s)\n", mode, all[int((NR + 1) / 2)], all[1], all[NR] }'
done
