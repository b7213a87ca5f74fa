#!/usr/bin/env bash
# Installs the compilers and the programs that the host tests run.
set -euo pipefail

packages=(bc binutils bzip2 clang curl g++ gawk jq libclang-rt-dev lua5.4 make mount openssl perl python3 ruby
    sqlite3 tcl util-linux xz-utils zsh zstd)
# These often come from elsewhere.
for entry in git:git go:golang-go; do
    command -v "${entry%:*}" >/dev/null || packages+=("${entry#*:}")
done
"$(dirname "$0")/install-packages.sh" "${packages[@]}"
