#!/usr/bin/env bash
# Builds the four stress workloads into a folder. Each embeds the profiler if $EMBED is set.
set -euo pipefail
out=$(realpath "${1:?usage: build-workloads.sh FOLDER}")
cd "$(dirname "$0")/.."

flags=(-O2 -g -Wall -Wextra -Werror -pthread -Iinclude -Itests/workloads)
cc "${flags[@]}" -shared -fPIC tests/workloads/plugin.c -o "$out/plugin.so"
cc "${flags[@]}" -c cli/tests/host/programs/embed.c -o "$out/embed.o"
cp target/release/libstackbeat.so "$out"
for source in dlopen_loop.c malloc_threads.c fork_exec.c throw_loop.cpp; do
    if [[ $source == *.c ]]; then compiler=cc; else compiler=c++; fi
    "$compiler" "${flags[@]}" -DPLUGIN="\"$out/plugin.so\"" "tests/workloads/$source" "$out/embed.o" \
        -Wl,--wrap=pthread_create,-rpath,"$out" -L"$out" -lstackbeat -o "$out/${source%.*}"
done
