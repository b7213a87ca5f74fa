#!/usr/bin/env bash
# The long stress tests. Run `cargo build --release` first.
#
#   soak.sh [SECONDS [PART...]]    the parts are record, embedded and tests; by default all
#
# `record` and `embedded` run four workloads for SECONDS (300) each. A run must end well, and its
# trace must show 10,000 signals for every second. `tests` runs the host and field tests at their full sizes.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=${1:-300}
parts=("${@:2}")
((${#parts[@]})) || parts=(record embedded tests)
options=(--rate 10000 --clock both --wall timers --precise)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
make -s -C tests/workloads OUT="$work"
cp target/release/stackbeat "$work"

soak() (
    front=$1 workload=$2 arguments=("$seconds")
    mkdir "$work/$front-$workload"
    cd "$work/$front-$workload"
    if [[ $front == record ]]; then
        profiled=(../stackbeat record --quiet -o trace.sbt "${options[@]}" --)
    else
        profiled=(env EMBED="${options[*]}")
        # Its children are not sampled here, and its own three threads take too few signals.
        [[ $workload != fork_exec ]] || arguments+=(16)
    fi
    if ! result=$(timeout -s KILL $((seconds + 60)) "${profiled[@]}" "../$workload" "${arguments[@]}"); then
        echo "FAILED $front $workload: it hung or died"
        exit 1
    fi
    # Each signal that reaches the handler becomes a sample or one of these counts.
    signals='.samples + (.lost | .slot_misses + .throttled_signals + .own_wakeups + .blocked_signals)'
    rate=$(($(../stackbeat info trace.sbt --json 2>/dev/null | jq "$signals") / seconds))
    rm trace.sbt
    echo "$front $workload: $result, $rate signals a second for $seconds s"
    if ((rate < 10000)); then
        echo "FAILED $front $workload: too few signals arrived; is the machine busy?"
        exit 1
    fi
)

status=0
for part in "${parts[@]}"; do
    case $part in
    record | embedded)
        for workload in dlopen_loop malloc_threads throw_loop fork_exec; do
            soak "$part" "$workload" || status=1
        done
        ;;
    tests) SOAK=1 cargo test --release --locked --workspace --no-fail-fast --test host --test field || status=1 ;;
    *)
        echo "There is no part '$part'. Choose from record, embedded and tests." >&2
        exit 2
        ;;
    esac
done
exit "$status"
