#!/usr/bin/env bash
# Checks the format, lints and types of the page, and of the scripts that read the exports.
# With --fix, formats them first.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup-readers.sh
PATH="$PWD/target/tools/node_modules/.bin:$PWD/target/tools/python/bin:$PATH"
export RUFF_NO_CACHE=true
cd cli

if [[ ${1:-} == --fix ]]; then
    biome check --write
    ruff format tests/readers
fi
biome ci --error-on-warnings
tsc --project src/page
ruff format --check tests/readers
ruff check tests/readers
