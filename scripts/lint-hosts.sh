#!/usr/bin/env bash
# Lints the host tests' Go and Rust programs, which no workspace holds.
set -euo pipefail
cd "$(dirname "$0")/../cli/tests/host/programs"

rustfmt --edition 2024 --check panics.rs
cd cgo
gofmt -d . | diff /dev/null -
CGO_LDFLAGS=-Wl,--unresolved-symbols=ignore-in-object-files go vet .
