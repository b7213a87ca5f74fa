#!/usr/bin/env bash
# Stackbeat's overhead in a JVM beside Flight Recorder's.
set -euo pipefail
cd "$(dirname "$0")/.."
export CLASSPATH=target/release/stackbeat.jar:target/java-bench
mkdir -p target/java-bench
javac -Xlint:all -Werror -d target/java-bench benches/Overhead.java
java Overhead
