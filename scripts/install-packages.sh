#!/usr/bin/env bash
# Installs those of the named Debian packages that are missing, which needs root or sudo.
set -euo pipefail

missing=()
for package in "$@"; do
    [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *'ok installed'* ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

if ! command -v apt-get >/dev/null; then
    echo "This is not a Debian system. Make sure that it has the equivalents of: ${missing[*]}" >&2
    exit 0
fi

give_up() {
    printf '%s Run this as root, and then try again:\n    apt-get update && apt-get install %s\n' "$1" "${missing[*]}" >&2
    exit 1
}

echo "Installing with apt-get, which needs root: ${missing[*]}" >&2
apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
if ((EUID != 0)); then
    command -v sudo >/dev/null || give_up "You are not root, and there is no sudo."
    sudo true || give_up "sudo refused."
    apt=(sudo "${apt[@]}")
fi
install() { "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null; }
# The lists of packages are slow to fetch, and most often an earlier step has fetched them.
install 2>/dev/null || { "${apt[@]}" update && install; } || give_up "apt-get failed."
