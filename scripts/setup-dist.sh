#!/usr/bin/env bash
# Installs the build tools that the distribution's files are for.
set -euo pipefail
for entry in cmake:cmake pkg-config:pkgconf; do
    command -v "${entry%:*}" >/dev/null || "$(dirname "$0")/install-packages.sh" "${entry#*:}"
done
