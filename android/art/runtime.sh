#!/usr/bin/env bash
# runtime.sh 11|14|shared prints the folder of that ART, or of what both share. It builds what is missing.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=android/art/cache.sh
source android/art/cache.sh

part=${1:-}
if [[ ! $part =~ ^(11|14|shared)$ ]]; then
    echo "There is no ART '$part': choose 11 or 14." >&2
    exit 2
fi
if [[ $(uname -m) != x86_64 ]]; then
    echo "The live ART needs an x86_64 machine." >&2
    exit 1
fi

recipe=$PWD/android/art/runtime
hash=$(find android/art/{debian.sh,runtime} -type f | LC_ALL=C sort | xargs cat | stamp)
runtimes=${STACKBEAT_ART_RUNTIMES:-$cache/art-$hash}
mkdir -p "$runtimes"
runtimes=$(realpath "$runtimes")
once "$runtimes/shared" "$recipe/build-shared.sh"
[[ $part == shared ]] || once "$runtimes/$part" "$recipe/build-art.sh" "$part"
echo "$runtimes/$part"
