#!/usr/bin/env bash
# Installs what `make demo` needs or, with --tests, what `make test` needs.
set -euo pipefail
cd "$(dirname "$0")"

./install-packages.sh gcc libc6-dev python3
if ! command -v cargo >/dev/null; then
    echo "Stackbeat needs Rust: install it with rustup, from https://rustup.rs" >&2
    exit 1
fi
[[ ${1:-} == --tests ]] || exit 0

./install-packages.sh binutils g++ gawk git libc6-dbg libssl3 openssl perl shellcheck sqlite3 xz-utils
command -v javac >/dev/null || ./install-packages.sh default-jdk-headless
for component in clippy fmt; do
    cargo "$component" --version >/dev/null 2>&1 || rustup component add "${component/fmt/rustfmt}"
done
for part in ./setup-*.sh; do
    "$part"
done
