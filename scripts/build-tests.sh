#!/usr/bin/env bash
# Installs what the tests need, and meanwhile builds them, the libraries and the command.
set -euo pipefail
cd "$(dirname "$0")/.."

# In one call, since the tests' dependencies turn on features, and a plain build would be done over.
build=(cargo build --release --locked --workspace --lib --bins --tests --examples)

scripts/setup.sh
"${build[@]}" >/dev/null 2>&1 &
head_start=$!
trap 'kill "$head_start" 2>/dev/null' EXIT
scripts/setup.sh --tests
trap - EXIT
# An install can replace the linker under it, so only the second build's errors count.
echo "Building the tests" >&2
wait "$head_start" || true
"${build[@]}"
java/build.sh
