#!/usr/bin/env bash
# Installs the compilers for arm64 and 32-bit Arm, their emulators, and the parts of Android that Debian has.
# android/toolchain.sh sees to Rust.
set -euo pipefail

packages=(android-libart clang g++-arm-linux-gnueabihf lld qemu-user-static unzip zip zipalign)
[[ $(uname -m) == aarch64 ]] || packages+=(g++-aarch64-linux-gnu)
"$(dirname "$0")/install-packages.sh" "${packages[@]}"
