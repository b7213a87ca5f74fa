#!/usr/bin/env bash
# The cost of an instrumented call beside uftrace's, as the median of interleaved runs of one binary,
# and the size of a trace of 100 million calls.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/install-packages.sh uftrace
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
stackbeat=target/release/stackbeat
runs=5
calls=4000000
gcc -O2 -g -Wall -Wextra -Werror -finstrument-functions benches/calls.c -o "$scratch/calls"

median() { sort -n "$scratch/$1.ns" | sed -n "$(((runs + 1) / 2))p"; }

ours() {
    "$stackbeat" record --quiet --instrument -o "$scratch/trace" -- "$scratch/calls" "$1"
    # A call that is dropped is cheap, and must not count. The one more is that of main.
    "$stackbeat" info --json "$scratch/trace" |
        python3 -c 'import json, sys; sys.exit(json.load(sys.stdin)["calls"] != int(sys.argv[1]) + 1)' "$1"
}

for ((run = 0; run < runs; run++)); do
    "$scratch/calls" "$calls" >>"$scratch/bare.ns"
    ours "$calls" >>"$scratch/ours.ns"
    uftrace record --no-libcall --no-event -d "$scratch/uftrace" "$scratch/calls" "$calls" >>"$scratch/uftrace.ns"
done
awk -v bare="$(median bare)" -v ours="$(median ours)" -v theirs="$(median uftrace)" 'BEGIN {
    printf "one call: %.1f ns with empty hooks, %.1f ns under stackbeat, %.1f ns under uftrace (ratio %.2f)\n",
        bare, ours, theirs, ours / theirs }'

ours 100000000 >/dev/null
echo "100 million calls: a trace of $(wc -c <"$scratch/trace") bytes"
echo "$((calls / 1000000)) million calls under uftrace: $(du -sb "$scratch/uftrace" | cut -f1) bytes"
