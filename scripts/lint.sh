#!/usr/bin/env bash
# Runs the formatters' checks and the linters. C, C++ and Java are compiled with warnings as errors
# by the tests that use them.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo fmt --all --check
cargo fmt --manifest-path checks/Cargo.toml --all --check
cargo clippy --locked --release --workspace --all-targets -- -D warnings
cargo clippy --locked --release --manifest-path checks/Cargo.toml --target-dir target/checks -- -D warnings
RUSTDOCFLAGS='-D warnings' cargo doc --locked --release --no-deps -p stackbeat -p stackbeat-format
git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck
for part in scripts/lint-*.sh; do
    "$part"
done
