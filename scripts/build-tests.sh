#!/usr/bin/env bash
# Installs what the tests need, and meanwhile builds them, the libraries, the command and the live ARTs.
set -euo pipefail
cd "$(dirname "$0")/.."

# In one call, since the tests' dependencies turn on features, and a plain build would be done over.
build=(cargo build --release --locked --workspace --lib --bins --tests --examples)

build_arts() {
    [[ $(uname -m) != x86_64 ]] || { android/art/runtime.sh 14 && android/art/runtime.sh 11; } >/dev/null
}

scripts/setup.sh
"${build[@]}" >/dev/null 2>&1 &
head_starts=($!)
trap 'kill "${head_starts[@]}" 2>/dev/null' EXIT
scripts/setup-art.sh --runtimes
build_arts 2>/dev/null &
head_starts+=($!)
scripts/setup.sh --tests
trap - EXIT
# An install can replace the linker under them, so only the second build's errors count.
echo "Building the tests and the live ARTs" >&2
wait "${head_starts[@]}" || true
"${build[@]}"
build_arts
java/build.sh
