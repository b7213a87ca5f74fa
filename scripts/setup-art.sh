#!/usr/bin/env bash
# Installs ART's library, and the tools that build and read dex files.
set -euo pipefail

"$(dirname "$0")/install-packages.sh" android-libart dexdump liblzma-dev libsmali-java xz-utils zip
