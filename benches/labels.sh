#!/usr/bin/env bash
# The cost of switching between two known sets of labels while sampling is on, beside Go's profiler
# labels. Each figure is the median of interleaved runs. Run `cargo build --release` first.
set -euo pipefail
cd "$(dirname "$0")/.."
command -v go >/dev/null || scripts/install-packages.sh golang-go
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
release=$PWD/target/release
runs=5

rustc -O --edition 2024 -D warnings --extern stackbeat="$release/libstackbeat.rlib" -L "$release/deps" \
    benches/labels/switch.rs -o "$scratch/rust"
gcc -O2 -Wall -Wextra -Werror -Iinclude -Itests/workloads benches/labels/switch.c \
    -L"$release" -Wl,-rpath,"$release" -lstackbeat -o "$scratch/c"
go build -o "$scratch/go" benches/labels/switch.go

# Each program prints the nanoseconds of a switch, and of setting a value that is new.
for ((run = 0; run < runs; run++)); do
    for language in rust c go; do
        "$scratch/$language" >>"$scratch/$language.ns"
    done
done
median() { cut -d' ' -f"$2" "$scratch/$1.ns" | sort -n | sed -n "$(((runs + 1) / 2))p"; }

printf '%-6s %22s %22s\n' '' 'known set, and to Go' 'new value, and to Go'
for language in rust c go; do
    echo "$language $(median $language 1) $(median go 1) $(median $language 2) $(median go 2)"
done | awk '{ printf "%-6s %11.1f ns %6.2fx %11.0f ns %6.2fx\n", $1, $2, $2 / $3, $4, $4 / $5 }'
