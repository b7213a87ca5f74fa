#!/usr/bin/env bash
# Puts Lua's sources, which the tests of timed calls build with hooks, into target/tools.
set -euo pipefail
cd "$(dirname "$0")/.."

[[ -d target/tools/lua-src ]] && exit 0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cat >"$scratch/Cargo.toml" <<'MANIFEST'
package = { name = "fetch", edition = "2024" }
lib.path = "none.rs"
dependencies.lua-src = "=551.1.1"
MANIFEST
cargo vendor --quiet --respect-source-config --manifest-path "$scratch/Cargo.toml" "$scratch/vendor" >/dev/null
mkdir -p target/tools
mv "$scratch/vendor/lua-src" target/tools/
