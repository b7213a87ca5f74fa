#!/usr/bin/env bash
# Lints the table's sources. With --fix, formats them first.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup-readers.sh
PATH="$PWD/target/tools/python/bin:$PATH"
export RUFF_NO_CACHE=true
cd benches/table

if [[ ${1:-} == --fix ]]; then
    ruff format
    rustfmt --edition 2024 pprof-rs/lib.rs
fi
ruff format --check
ruff check
rustfmt --edition 2024 --check pprof-rs/lib.rs
cc -fsyntax-only -Wall -Wextra -Werror -I../../include -I../../tests/workloads ./*.c
