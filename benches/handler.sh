#!/usr/bin/env bash
# The cost of one sample beside gperftools', in a warm loop and on real timers. Each figure is the
# median of interleaved runs.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/install-packages.sh libgoogle-perftools-dev
make -s -C tests/workloads
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
stackbeat=target/release/stackbeat
runs=5

nanoseconds() { sed -n 's/.*median_ns=\([0-9]*\).*/\1/p'; }
median() { sort -n "$1" | sed -n "$(((runs + 1) / 2))p"; }

ours() {
    "$stackbeat" record --quiet -o "$scratch/trace" -- target/workloads/handler_cost_nofp "$@" | nanoseconds
    # A sample that is dropped or cut short is cheap, and must not count.
    "$stackbeat" info --json "$scratch/trace" | python3 -c '
import json, sys
trace = json.load(sys.stdin)
sys.exit(any(trace["lost"].values()) or trace["complete_stacks"] < 0.999 * trace["samples"])'
}

gperftools() {
    LD_PRELOAD=libprofiler.so.0 CPUPROFILE="$scratch/profile" CPUPROFILE_FREQUENCY=250 "$@" 2>/dev/null | nanoseconds
}

printf '%-11s %6s %12s %20s %26s\n' '' frames stackbeat 'gperftools, default' 'gperftools, frame pointers'
for repeats in 50 0; do
    for frames in 32 128; do
        rm -f "$scratch"/*.ns
        for ((run = 0; run < runs; run++)); do
            ours "$frames" 1 "$repeats" >>"$scratch/ours.ns"
            gperftools target/workloads/handler_cost_nofp "$frames" 1 "$repeats" >>"$scratch/default.ns"
            TCMALLOC_STACKTRACE_METHOD=generic_fp \
                gperftools target/workloads/handler_cost "$frames" 1 "$repeats" >>"$scratch/fp.ns"
        done
        awk -v repeats="$repeats" -v frames="$frames" -v ours="$(median "$scratch/ours.ns")" \
            -v tables="$(median "$scratch/default.ns")" -v fp="$(median "$scratch/fp.ns")" 'BEGIN {
            printf "%-11s %6d %9.2f us %9.2f us %6.1fx %15.2f us %6.2fx\n", repeats ? "warm loop" : "real timer",
                frames, ours / 1000, tables / 1000, tables / ours, fp / 1000, fp / ours }'
    done
done
