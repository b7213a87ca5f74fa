#!/usr/bin/env bash
# Builds Rust's library from its sources and adds it to the Rust on the path, for a target that
# conda-forge has no package of. Those who have rustup add the target with that.
set -euo pipefail
target=${1:?usage: build-std.sh TARGET}
home=$(rustc --print sysroot)/lib/rustlib/$target
work=$(mktemp -d "$home-XXXXXX")
trap 'rm -rf "$work"' EXIT

mkdir -p "$work/src" "$work/built/lib"
touch "$work/src/lib.rs"
printf '[package]\nname = "empty"\nedition = "2024"\n[workspace]\n' >"$work/Cargo.toml"
# Optimising for size, and leaving out backtraces, takes the least time.
# Link-time optimisation needs the bitcode.
RUSTC_BOOTSTRAP=1 CARGO_PROFILE_RELEASE_OPT_LEVEL=s RUSTFLAGS='-Cembed-bitcode=yes -Cforce-unwind-tables=yes' \
    cargo build --quiet --release --manifest-path "$work/Cargo.toml" --target-dir "$work/target" \
    --target "$target" -Zbuild-std=std,test -Zbuild-std-features=panic-unwind
rm "$work/target/$target"/release/deps/libempty-*
mv "$work/target/$target"/release/deps/*.rlib "$work/built/lib"
# In one step, since the folder's presence says that it is whole.
mv --no-target-directory "$work/built" "$home"
