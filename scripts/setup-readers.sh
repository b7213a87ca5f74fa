#!/usr/bin/env bash
# Installs what the tests of the reports need: other people's readers, a browser and linkers.
# Debian's packages go to the system, and the rest to target/tools. A second run does nothing.
set -euo pipefail
cd "$(dirname "$0")/.."

declare -A package_of=(
    [addr2line]=binutils
    [callgrind_annotate]=valgrind
    ["${CHROMIUM:-chromium}"]=chromium
    [g++]=g++
    [go]=golang-go
    [ld.lld]=lld
    [llvm-addr2line]=llvm
    [script]=bsdutils
    [xz]=xz-utils
)
missing=()
for program in "${!package_of[@]}"; do
    command -v "$program" >/dev/null || missing+=("${package_of[$program]}")
done
python3 -m pip --version >/dev/null 2>&1 || missing+=(python3-pip)

scripts/install-packages.sh "${missing[@]}"

tools=target/tools
lists=(cli/tests/readers/{package.json,package-lock.json,requirements.txt})
if ! cat "${lists[@]}" | cmp -s - "$tools/installed"; then
    mkdir -p "$tools"
    cp "${lists[@]}" "$tools"
    npm ci --prefix "$tools" --ignore-scripts --loglevel=error
    rm -rf "$tools/python"
    PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check \
        --target "$tools/python" -r "$tools/requirements.txt"
    cat "${lists[@]}" >"$tools/installed"
fi
