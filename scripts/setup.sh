#!/usr/bin/env bash
# Installs what `make demo` needs or, with --tests, what `make test` needs.
set -euo pipefail
cd "$(dirname "$0")"

if ! command -v cargo >/dev/null; then
    echo "Stackbeat needs Rust: install it with rustup, from https://rustup.rs" >&2
    exit 1
fi
# cargo needs the certificates to fetch crates.
./install-packages.sh ca-certificates gcc libc6-dev python3
[[ ${1:-} == --tests ]] || exit 0

# Before the long installs, since Debian 12 has too old a Node.js and this is left to the user.
if (($(node -p 'parseInt(process.versions.node)' 2>/dev/null || echo 0) < 20)) || ! command -v npm >/dev/null; then
    echo "The tests need Node.js 20 or later, with npm: install it from https://nodejs.org/en/download" >&2
    exit 1
fi
# Likewise Rust for Android and Arm, which the tests would miss only near their end.
(
    cd ..
    # shellcheck source=android/toolchain.sh
    source android/toolchain.sh
    use_rust_with "${android_targets[@]}" aarch64-unknown-linux-gnu armv7-unknown-linux-gnueabihf src
)
./install-packages.sh binutils g++ gawk git libc6-dbg libssl3 openssl perl shellcheck sqlite3 xz-utils
command -v javac >/dev/null || ./install-packages.sh default-jdk-headless
for component in clippy fmt; do
    cargo "$component" --version >/dev/null 2>&1 || rustup component add "${component/fmt/rustfmt}"
done
for part in ./setup-*.sh; do
    "$part"
done
