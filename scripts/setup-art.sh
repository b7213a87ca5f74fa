#!/usr/bin/env bash
# Installs what builds the live ARTs. Without --runtimes, also Debian's own ART library and the tools
# that the other tests of ART use.
set -euo pipefail
cd "$(dirname "$0")"

./install-packages.sh g++ make patch perl python3 unzip xz-utils zip
command -v javac >/dev/null || ./install-packages.sh default-jdk-headless
[[ ${1:-} == --runtimes ]] || ./install-packages.sh android-libart dexdump liblzma-dev libsmali-java
