#!/usr/bin/env bash
# Times `stackbeat report` against `perf report` on like recordings of one C++ program.
# Needs leave to profile (kernel.perf_event_paranoid of 2 or less).
# The recordings take about three minutes and are kept in target/bench-report for the next run.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
stackbeat=$root/target/release/stackbeat
[[ -x $stackbeat ]] || cargo build --release
scripts/install-packages.sh g++ linux-perf time
mkdir -p target/bench-report
cd target/bench-report

samples_in() { "$stackbeat" info "$1" --json 2>/dev/null | grep -Po '"samples": \K\d+'; }

if [[ ! -e recorded ]]; then
    g++ -O2 -g -fno-omit-frame-pointer -pthread "$root/cli/tests/programs/indexer.cpp" -o indexer
    # Wall timers reach rates above the kernel's tick, and the program never sleeps.
    record() { "$stackbeat" record --quiet --clock wall --wall timers --rate 10000 -o "$1" -- ./indexer "$2"; }
    record tiny.sbt 0.1
    record small.sbt 10
    record large.sbt 100
    perf record --quiet --no-buildid-cache -e cpu-clock:u -F 10000 -g -o perf.data ./indexer 100
    mkdir -p many
    for number in {1..1000}; do cp tiny.sbt "many/$number.sbt"; done
    touch recorded
fi

# Prints a row with the best time of three, and leaves that time in `best`.
measure() {
    local label=$1 samples=$2 kilobytes
    shift 2
    rm -f times
    for _ in 1 2 3; do /usr/bin/time -ao times -f '%e %M' "$@" >/dev/null 2>&1; done
    read -r best kilobytes < <(sort -n times)
    printf '%-37s %9d samples %7.2f s %6d MB\n' "$label" "$samples" "$best" $((kilobytes * 1024 / 1000000))
}
ratio() { awk "BEGIN { printf \"%.1f\", ($1) / ($2) }"; }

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
