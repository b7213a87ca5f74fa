#!/usr/bin/env bash
# Builds the command, its preload library and libstackbeat against glibc 2.28, and runs them on it.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup-old-glibc.sh

sources=$PWD folder=$PWD/target/old-glibc
root=$folder/system/root
target=$(rustc --print host-tuple)
built=$folder/$target/debug
loader=$(echo "$root"/lib64/ld-linux-*)

# Programs run on that glibc, and libraries on whichever their host has.
# The folders come first, or a compiler that is not made for a sysroot would find the system's libc.
cat >"$folder/cc" <<END
#!/bin/sh
case " \$* " in
*" -shared "*) ;;
*) set -- -Wl,-dynamic-linker,"$loader",--disable-new-dtags,-rpath,"$root/lib64" "\$@" ;;
esac
exec gcc --sysroot="$root" -B"$root/usr/lib64" -L"$root/usr/lib64" -L"$root/lib64" "\$@"
END
chmod +x "$folder/cc"

# Unoptimised, to be quick. The preload library is optimised either way.
env "CARGO_TARGET_$(tr a-z- A-Z_ <<<"$target")_LINKER=$folder/cc" CARGO_PROFILE_DEV_DEBUG=0 CARGO_INCREMENTAL=0 \
    cargo build --quiet --locked --target "$target" --target-dir "$folder" -p stackbeat-cli -p stackbeat-capi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
    echo "On glibc 2.28: $*" >&2
    exit 1
}

# compile SOURCE [ARGUMENT...] makes a program of the source's name.
compile() {
    "$folder/cc" -O2 -pthread -I"$sources"/{include,tests/workloads} "$sources/$1" "${@:2}" -ldl -o "$(basename "$1" .c)"
}

# profiles STACK COMMAND... expects trace.sbt.
profiles() {
    rm -f trace.sbt
    timeout -s KILL 60 "${@:2}" >/dev/null || fail "${*:2} ended with $?"
    "$built/stackbeat" report --format folded trace.sbt >stacks 2>/dev/null
    grep -q "$1" stacks || fail "the profile of ${*:2} lacks $1"
}

hosts=cli/tests/host/programs
embedding=("$sources/$hosts/embed.c" "-Wl,--wrap=pthread_create,-rpath,$built" -L"$built")
record=("$built/stackbeat" record --quiet -o trace.sbt)

compile tests/workloads/shares.c "${embedding[@]}" -lstackbeat
for program in "$built/stackbeat" ./shares; do
    LD_TRACE_LOADED_OBJECTS=1 "$program" | grep -F "$root/lib64/libc.so.6" >/dev/null || fail "$program runs on another"
done
whole='^_*clone;start_thread;.*share_50;work'
profiles "$whole" "${record[@]}" ./shares 0.5
profiles "$whole" "${record[@]}" --unwind copy sh -c './shares 0.5; exit'
profiles "$whole" "${record[@]}" --clock wall ./shares 0.5
profiles "$whole" env EMBED= ./shares 0.5
compile tests/workloads/shares.c "${embedding[@]}" -l:libstackbeat.a -lrt -lm
profiles "$whole" env EMBED= ./shares 0.5

# This one loads neither libpthread nor libdl by itself.
"$folder/cc" -Wl,--as-needed -I"$sources"/{include,tests/workloads} "$sources/$hosts/spawn_text.c" -o spawn_text
"${record[@]}" ./spawn_text || fail "posix_spawn is not the one that the program asked for"

if [[ $target == x86_64-* ]]; then
    compile "$hosts/counter_off.c" "${embedding[@]}" -lstackbeat
    profiles 'main;without_counter' env EMBED= ./counter_off early
    profiles 'main;without_counter' "${record[@]}" ./counter_off late
fi
echo "The command, its preload library and libstackbeat build and run on glibc 2.28."
