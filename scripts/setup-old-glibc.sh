#!/usr/bin/env bash
# Installs the oldest glibc that we support into target/old-glibc/system, with a libgcc that runs on it.
# A second run does nothing.
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=$PWD/target/old-glibc/system
[[ ! -e $prefix/installed ]] || exit 0
installer=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "The tests get glibc 2.28 from conda-forge: install micromamba, mamba or conda" >&2
    exit 1
}
machine=$(uname -m)
rm -rf "$prefix"
"$installer" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "sysroot_linux-${machine/x86_64/64}=2.28" 'libgcc=14' >/dev/null
ln -s "$machine-conda-linux-gnu/sysroot" "$prefix/root"
cp "$prefix/lib/libgcc_s.so.1" "$prefix/root/lib64"
touch "$prefix/installed"
