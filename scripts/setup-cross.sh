#!/usr/bin/env bash
# Installs the compilers for arm64, its emulator, and the parts of Android that Debian has.
# android/toolchain.sh sees to Rust.
set -euo pipefail

packages=(android-libart unzip zip zipalign)
[[ $(uname -m) == aarch64 ]] || packages+=(g++-aarch64-linux-gnu qemu-user-static)
"$(dirname "$0")/install-packages.sh" "${packages[@]}"
