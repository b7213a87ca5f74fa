#!/usr/bin/env bash
# The jar's build and the tests compile their Java with warnings as errors. This covers the benchmarks,
# and compiles all that runs on Android with nothing but Android's own API.
set -euo pipefail
cd "$(dirname "$0")/.."
rm -rf target/java-lint
javac -Xlint:all -Werror -sourcepath java/src -d target/java-lint/jvm benches/*.java java/benchmark/*.java

# Debian's is for API 23, so unlike a newer SDK's it refuses what the oldest devices lack.
android_jar=$(ANDROID_HOME=/nonexistent android/art/android-jar.sh)
mapfile -t sources < <(git ls-files {java/src,java/benchmark,android/{aar,sample,device}}'/*.java')
javac -source 8 -target 8 -Xlint:all,-options -Werror -bootclasspath "$android_jar" -d target/java-lint/android \
    android/art/LambdaMetafactory.java "${sources[@]}"
