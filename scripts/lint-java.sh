#!/usr/bin/env bash
# The jar's build and the tests compile their Java with warnings as errors. This covers the benchmarks.
set -euo pipefail
cd "$(dirname "$0")/.."
javac -Xlint:all -Werror -sourcepath java/src -d target/java-lint benches/*.java java/benchmark/*.java
