#!/usr/bin/env bash
# The tests compile their own Java with warnings as errors. This covers the benchmark.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo build --release --locked
java/build.sh
javac -Xlint:all -Werror -cp target/release/stackbeat.jar -d target/java-bench benches/*.java
